import json
import math
import random

import pytest

from tests.bench.runs import bench, outcome
from workbench.bench import history
from workbench.bench.stats import USUAL_DRIFT, drift_between, margin


def compared(cli, *names):
    result = cli("compare", *names, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def verdicts(noise, drift, slowdown, allowed=USUAL_DRIFT):
    """Of 400 made-up pairs of benches, the shares that read slower and faster."""
    rng, slower, faster = random.Random(1), 0, 0
    for _ in range(400):
        centres = rng.gauss(0, drift), rng.gauss(math.log(1 - slowdown), drift)
        before, after = (sorted(math.exp(rng.gauss(centre, noise)) for _ in range(5)) for centre in centres)
        ratio, factor = after[2] / before[2], margin(before, after, allowed)
        slower, faster = slower + (ratio * factor < 1), faster + (ratio / factor > 1)
    return slower / 400, faster / 400


@pytest.mark.parametrize(("noise", "drift"), [(0.005, 0.03), (0.03, 0.03), (0.1, 0.05), (0.3, 0.15)])
def test_equal_setups_differ_in_under_one_trial_of_twenty(noise, drift):
    assert sum(verdicts(noise, drift, slowdown=0)) < 0.05


def test_a_fifth_slower_is_caught_between_benches_and_less_by_turns():
    assert verdicts(0.03, 0.02, slowdown=0.2)[0] > 0.95
    assert verdicts(0.01, 0, slowdown=0.05, allowed=None)[0] > 0.95
    assert sum(verdicts(0.01, 0, slowdown=0, allowed=None)) < 0.05


def test_the_interval_is_students():
    # Each side has a variance of 0.01 in logarithms, so there are 4 degrees of freedom, whose t is 2.776.
    runs = [math.exp(-0.1), 1, math.exp(0.1)]
    assert math.log(margin(runs, runs, None)) == pytest.approx(2.776 * math.sqrt(2 * 0.01 * math.pi / 6), rel=0.002)


def test_labels_give_a_ratio_a_verdict_and_what_differed(cli):
    history.keep(
        bench(20, label="before", start_temperature=35, first_token_seconds=1.0, peak_memory=10**9),
        bench(16, label="after", start_temperature=52, first_token_seconds=0.5, peak_memory=2 * 10**9, lib="b",
              args=("-fa", "on")),
    )  # fmt: skip
    result = compared(cli, "before", "AFTER")
    decode = result["decode_tps"]
    assert (decode["ratio"], decode["verdict"]) == (0.8, "slower")
    assert 0.7 < decode["low"] < 0.8 < decode["high"] < 0.9
    others = [result[figure]["verdict"] for figure in ("prefill_tps", "first_token_seconds", "peak_memory")]
    assert others == ["no difference", "faster", "larger"]
    assert result["differences"] == {
        "Options": "none → -fa on",
        "Files": "lib/libggml.so",
        "At the start": "35 °C → 52 °C",
    }
    assert compared(cli, "after", "before")["decode_tps"]["verdict"] == "faster"
    assert all(text in cli("compare", "before", "after").stdout for text in ("0.80×", "✗ slower", "lib/libggml.so"))
    assert "| Decode, tokens/s | 20.0 | 16.0 | 0.80× (" in cli("compare", "before", "after", "--markdown").stdout


def test_one_stalled_run_does_not_hide_a_slowdown(cli):
    history.keep(bench(20, label="a", noise=(1, 1.01, 0.5, 0.99, 1)), bench(16, label="b"))
    assert compared(cli, "a", "b")["decode_tps"]["verdict"] == "slower"


def test_too_few_runs_is_an_answer(cli):
    history.keep(bench(20, label="a", noise=(1, 1)), bench(10, label="b"))
    decode = compared(cli, "a", "b")["decode_tps"]
    assert (decode["verdict"], decode["ratio"], decode["low"]) == ("too few runs", 0.5, None)
    assert "at least 3 runs" in cli("compare", "a", "b").stdout


def test_by_default_the_last_two_builds_of_a_setup_are_compared(cli):
    assert "no bench to compare" in cli("compare").stderr
    history.keep(bench(5, lib="0"))
    assert "only one bench" in cli("compare").stderr
    history.keep(bench(10), bench(11, threads=2), bench(19, lib="b"), bench(7, model="other"), bench(20, lib="b"))
    history.record(outcome(99, lib="c"))
    assert compared(cli)["decode_tps"]["ratio"] == compared(cli, "llama-1b")["decode_tps"]["ratio"] == 2


def test_by_default_a_sweep_is_compared_with_the_sweep_before_it(cli):
    for build, speed in (("a", 10), ("b", 20)):
        history.keep(bench(50, backend="npu", lib=build.upper(), batch=build), bench(speed, lib=build, batch=build))
    assert compared(cli)["decode_tps"]["ratio"] == 2


def test_the_slowdown_that_could_hide_is_the_end_of_the_interval(cli):
    history.keep(bench(20, label="a"), bench(19, label="b"))
    low = compared(cli, "a", "b")["decode_tps"]["low"]
    assert f"slowdown of up to {1 - low:.0%} could hide" in " ".join(cli("compare", "a", "b").stdout.split())


def test_a_device_that_drifts_gets_wider_intervals(cli):
    history.keep(bench(20, label="a", lib="b"), bench(17, label="b", lib="c"))
    assert compared(cli, "a", "b")["decode_tps"]["verdict"] == "slower"
    history.keep(*(bench(speed) for speed in (20, 17, 21, 18, 22)))
    assert compared(cli, "a", "b")["decode_tps"]["verdict"] == "no difference"
    assert drift_between([(20, 20)] * 9) == USUAL_DRIFT


def test_two_sweeps_are_compared_combination_by_combination(cli):
    history.keep(*(bench(10 * threads, label="a", batch="1", threads=threads) for threads in (1, 2)))
    history.keep(*(bench(20, label="b", batch="2", threads=threads) for threads in (2, 1, 4)))
    found = [(each["after"]["threads"], each["decode_tps"]["ratio"]) for each in compared(cli, "a", "b")]
    assert found == [(2, 1), (1, 2)]


def test_an_unknown_name_is_refused_with_the_nearest(cli):
    history.keep(bench(label="before"))
    result = cli("compare", "befor", "before")
    assert (result.exit_code, "Did you mean before?" in result.stderr) == (2, True)
    assert cli("compare", "x" * 5000, "missing.json").exit_code == 2


def test_a_label_stays_text(cli):
    history.keep(bench(label="[red]a|<b>"), bench(label="b"))
    assert "[red]a|<b>" in cli("compare", "[red]a|<b>", "b").stdout
    assert r"\[red\]a\|\<b\>" in cli("compare", "[red]a|<b>", "b", "--markdown").stdout
