import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.bench.runs import bench, outcome
from tests.rig.rig import wait_until
from workbench.bench import history
from workbench.bench.records import summarise
from workbench.findings import Finding, Severity

VERSION_1 = (
    '{"version":1,"time":"2026-05-01T10:00:00Z","kind":"bench","device":"Téléphone","soc":"SM8750",'
    '"system_build":"vendor/15","setup":"demo","runtime":"llama.cpp","build":"9222 (3c585b3)","model":"llama-1b",'
    '"model_bytes":770000000,"tensor_type":"Q4_0","backend":"npu","npu_share":0.7,"gpu_share":0.0,"cpu_share":0.3,'
    '"threads":6,"cpu_mask":"0xfc","options":"-fa on",'
    '"repeats":5,"prompt_tokens":141,"generated_tokens":128,"prefill_tps":170.5,'
    '"decode_tps":50.25,"decode_stdev":0.4,"bandwidth":38000000000,"temperature":61.0,"throttled":false,'
    '"warnings":["cpu-fallback"]}\n'
)
WRITER = (
    "from tests.bench.runs import *; from workbench.bench.history import record\nfor _ in range({}): record(outcome())"
)


def keep(text, encoding="utf-8"):
    history.path().parent.mkdir(exist_ok=True)
    history.path().write_bytes(text.encode(encoding))


def writer(count):
    return subprocess.Popen([sys.executable, "-c", WRITER.format(count)], cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens_whole_however_it_was_saved(cli, encoding):
    keep(VERSION_1.replace("\n", "\r\n"), encoding)
    assert history.record(outcome())
    first, second = json.loads(cli("history", "--json").stdout)
    assert first.items() >= json.loads(VERSION_1).items()
    assert (first["fingerprint"], len(second["fingerprint"])) == (None, 16)
    assert second.keys() == first.keys()


def test_repeats_become_one_run_with_no_prompt_or_answer():
    history.keep(summarise([outcome(10), outcome(30, throttled=True, temperature=70), outcome(11)], "bench"))
    (run,) = history.load().runs
    assert (run.decode_tps, run.repeats, run.throttled, run.temperature) == (11, 3, True, 70)
    assert (run.device, run.build, run.model, run.threads) == ("Phone", "9222", "llama-1b", 4)
    assert "secret" not in history.path().read_text()


def test_threads_are_unknown_when_the_runtimes_own_arguments_set_them():
    history.record(outcome(args=("-t", "1")))
    assert history.load().runs[0].threads is None


def test_runs_with_other_arguments_are_kept_apart_and_without_their_text():
    for args in (("-ctk", "q8_0"), ("-ctk", "q4_0"), ("-sys", "a secret", "--api-key=secret", "-t", "2")):
        history.record(outcome(args=args))
    runs = history.load().runs
    assert [run.options for run in runs] == ["-ctk q8_0", "-ctk q4_0", "-sys … --api-key=… -t 2"]
    assert len(history.pooled(runs)) == 3


def test_only_runs_of_equal_files_settings_and_workloads_are_pooled(cli):
    history.keep(bench(29.8), bench(29.8))
    for each in (outcome(4.4, prompt_tokens=1900), outcome(15, lib="b"), outcome(16, generated_tokens=2000)):
        for _ in range(3):
            history.record(each)
    for pattern, speed in (("ffn=CPU", 8), ("attn=CPU", 9), ("ffn=CPU", 8)):
        history.record(outcome(speed, args=("-ot", pattern)))
    rows = [line.split()[-2:] for line in cli("history").stdout.splitlines() if "━" in line]
    assert rows == [["29.8", "10"], ["16.0", "3"], ["15.0", "3"], ["9.0", "1"], ["8.0", "2"], ["4.4", "3"]]


def test_a_setup_is_shown_over_time_with_what_changed(cli):
    history.keep(bench(10, label="first"), bench(11), bench(20, lib="b"), bench(25, lib="b", threads=6))
    rows = [line for line in cli("history", "--over-time").stdout.splitlines() if "━" in line]
    assert "first" in rows[0]
    assert [row.partition("→ ")[2][:10] for row in rows] == ["", "", "build 9222", "CPU, 6 thr"]


def test_simulated_failed_and_unmeasured_runs_are_not_kept():
    failed = outcome(findings=(Finding("cpu-fallback", Severity.ERROR, "It ran on the CPU"),))
    assert not any(map(history.record, (outcome(simulated=True), failed, outcome(None))))
    assert not history.path().exists()


def test_a_newer_format_is_refused_and_kept(cli):
    keep('{"version": 2, "speeds": []}\n')
    history.record(outcome())
    result = cli("history")
    assert (result.exit_code, "newer Workbench" in result.stderr) == (1, True)
    assert history.path().read_text().startswith('{"version": 2, "speeds": []}\n')


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, len(VERSION_1) - 3), st.text(st.characters(codec="utf-8", exclude_characters="\n}")))
def test_a_broken_line_costs_only_itself(length, junk):
    keep(VERSION_1 + VERSION_1[:length] + junk)
    history.record(outcome())
    assert (len(history.load().runs), history.load().unreadable) == (2, [2])


def test_two_writers_and_a_kill_lose_nothing():
    for process in [writer(20), writer(20)]:
        assert process.wait() == 0
    assert len(history.load().runs) == 40
    with writer(100_000) as killed:
        wait_until(lambda: len(history.load().runs) > 45)
        killed.kill()
    assert history.record(outcome(77))
    assert (history.load().runs[-1].decode_tps, history.load().unreadable) == (77, [])


def test_a_full_disk_leaves_the_history_whole(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    keep(VERSION_1)
    monkeypatch.setattr(os, "fsync", full)
    assert not history.record(outcome())
    assert history.path().read_bytes() == VERSION_1.encode()


def test_foreign_text_stays_text(cli):
    history.record(outcome(device='=cmd|"/c calc"!A1,\x1b[31m\nx', model="[bold]m", build=" @SUM(1)"))
    (row,) = csv.DictReader(io.StringIO(cli("history", "--csv").stdout))
    assert (row["device"], row["build"], row["decode_tps"]) == ('\'=cmd|"/c calc"!A1,\nx', "' @SUM(1)", "20.0")
    assert '[bold]m · =cmd|"/c calc"!A1, x' in cli("history").stdout


def test_the_chart_compares_medians_and_sets_faulty_runs_apart(cli):
    garbled = (Finding("garbled-output", Severity.WARNING, "Gibberish"),)
    for each in (outcome(10), outcome(11), outcome(30), outcome(44, backend="npu"), outcome(88, findings=garbled)):
        history.record(each)
    faulty, npu, cpu = (line for line in cli("history").stdout.splitlines() if "━" in line)
    assert "! garbled" in faulty
    assert (npu.split()[0], npu.split()[-2:], cpu.split()[-2:]) == ("NPU,", ["44.0", "1"], ["11.0", "3"])
    assert faulty.count("━") > npu.count("━") > cpu.count("━")


def test_words_and_last_narrow_it(cli):
    assert "No runs yet" in cli("history").stdout
    for each in (outcome(1), outcome(2, device="Board"), outcome(3, device="Board", backend="npu")):
        history.record(each)

    def speeds(*words):
        return [run["decode_tps"] for run in json.loads(cli("history", "--json", *words).stdout)]

    assert (speeds("BOARD"), speeds("board", "cpu"), speeds("--last", 2), speeds("tablet")) == ([2, 3], [2], [2, 3], [])
