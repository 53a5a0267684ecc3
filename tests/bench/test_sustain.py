import json
from dataclasses import replace

import pytest

from tests.rig.profiles import PROFILES
from workbench.bench import energy, history, sustain
from workbench.bench.energy import PowerMeter, Unmeasurable, read_watts
from workbench.bench.records import Moment
from workbench.bench.sustain import peak_and_sustained
from workbench.job import Job

SUSTAIN = ("--simulate", "bench", "phone", "-n", 8, "--minutes", 0.005)


def test_the_peak_is_no_single_answer_and_the_sustained_speed_is_the_last_thirds():
    speeds = (30, 30, 45, 30, 28, 24, 21, 20, 20)
    assert peak_and_sustained([Moment(seconds=n, decode_tps=s) for n, s in enumerate(speeds, 1)]) == (30, 20)


def test_the_timeline_is_saved_and_shown_again(cli, as_if_real):
    result = json.loads(cli(*SUSTAIN, "--json").stdout)
    assert result["peak_decode_tps"] >= result["decode_tps"] > 0
    assert (result["joules_per_token"], bool(result["no_energy_because"]), result["prefill_tps"]) == (None, True, None)
    last = result["timeline"][-1]
    assert all(last[name] for name in ("decode_tps", "temperature", "cpu_mhz", "memory"))
    assert last["seconds"] >= 0.29
    assert all(word in cli("history", "--timeline").stdout for word in ("Sustained", "the peak", "CPU clock", "█"))
    assert len(cli("history", "--timeline", "--csv").stdout.splitlines()) == 1 + len(result["timeline"])


def test_energy_is_the_added_power_over_the_tokens(cli, as_if_real, monkeypatch):
    monkeypatch.setattr(sustain.PowerMeter, "added_watts", lambda meter: 4.0)
    result = json.loads(cli(*SUSTAIN, "--json").stdout)
    joules = result["joules_per_token"] * result["repeats"] * result["generated_tokens"]
    assert joules == pytest.approx(4 * result["timeline"][-1]["seconds"], rel=0.01)


def test_a_simulated_device_has_no_timeline(cli):
    result = json.loads(cli(*SUSTAIN, "--json").stdout)
    assert (result["simulated"], result["decode_tps"], result["timeline"]) == (True, None, [])
    assert not history.path().exists()


def test_idle_power_is_taken_off(monkeypatch):
    readings = iter([1.0] * 10 + [5.0] * 5)

    def read(device):
        if watts := next(readings, None):
            return watts
        finished.set()
        raise energy.WorkbenchError("gone")

    finished, meter = energy.threading.Event(), PowerMeter(None)
    monkeypatch.setattr(energy, "read_watts", read)
    monkeypatch.setattr(Job, "sleep", lambda job, seconds: None)
    meter.measure_idle(Job())
    monkeypatch.setattr(energy, "_SAMPLE_SECONDS", 0)
    with meter.measuring():
        finished.wait()
    assert meter.added_watts() == 4


def test_the_gauge_is_read_only_on_battery_and_in_known_units(rig):
    def phone(powered, current):
        gauge = {"current_now": current, "voltage_now": "4000000\n"} if current else {}
        usual = PROFILES["sm8750"]
        return replace(
            usual,
            files=usual.files | {f"/sys/class/power_supply/battery/{name}": text for name, text in gauge.items()},
            commands=usual.commands | {"dumpsys battery": f"  AC powered: false\n  USB powered: {powered}\n"},
        )

    phones = phone("false", "-1500000\n"), phone("true", "900000\n"), phone("false", "1500\n"), phone("false", None)
    on_battery, *others = rig(*phones).devices
    assert read_watts(on_battery) == 6
    for device, reason in zip(others, ("charging", "microamps", "may not read"), strict=True):
        with pytest.raises(Unmeasurable, match=reason):
            read_watts(device)
