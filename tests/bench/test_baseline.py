import io
import json
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rich.console import Console

from tests.bench.runs import bench
from workbench.bench import export, views
from workbench.bench.baseline import judge
from workbench.bench.measure import Measurement
from workbench.bench.saved_results import LARGEST_FILE, read_results
from workbench.bench.wording import gate_text
from workbench.bench.workload import Workload
from workbench.errors import BadInput
from workbench.setups.setup import Setup

BENCH = ("--simulate", "bench", "phone", "-n", 8, "-r", 3)
RELEASED = {"simulated": False, "findings": [], "backend": "cpu", "prefill_tps": 100, "decode_tps": 30.0}
RELEASED["runs"] = [{"prefill_tps": 100, "decode_tps": 30, "prompt_tokens": 141, "generated_tokens": 128}] * 5


def gate(before, after, percent=10):
    (found,) = judge(before, [Measurement(Setup(), Workload(), record=after)], percent).values()
    return found


@pytest.mark.parametrize(
    ("after", "percent", "regressions"),
    [
        (bench(16), 10, ("decode_tps",)),
        (bench(16), 25, ()),
        (bench(18.6), 10, ()),
        (bench(18.4), 3, ("decode_tps",)),
        (bench(30, prefill_tps=70), 10, ("prefill_tps",)),
        (bench(16, noise=(1,)), 10, ("decode_tps",)),
    ],
)
def test_a_regression_is_beyond_both_noise_and_tolerance(after, percent, regressions):
    assert gate([bench(20)], after, percent).regressions == regressions


def test_a_fall_within_the_noise_passes_with_a_warning():
    found = gate([bench(20)], bench(16, noise=(0.6, 0.8, 1, 1.2, 1.4)))
    assert (found.passed, "too noisy" in export.gate_markdown(found, 10)) == (True, True)


def test_what_cannot_be_judged_does_not_pass():
    assert "another workload" in gate([bench()], bench(prompt_tokens=1900)).obstacle
    assert "another device" in gate([bench()], bench(device="Board")).obstacle
    assert not gate([bench(threads=1), bench(threads=2)], bench(threads=4)).passed


def test_the_released_versions_output_is_a_baseline():
    Path("old.json").write_text(json.dumps(RELEASED))
    assert [gate(read_results("old.json"), bench(speed)).passed for speed in (30, 20)] == [True, False]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_bench_exits_1_on_a_regression(cli, as_if_real, encoding):
    result = json.loads(cli(*BENCH, "--json").stdout)

    def against(factor):
        text = json.dumps(result | {"decode_tps": result["decode_tps"] * factor}, indent=2)
        Path("base.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        done = cli(*BENCH, "--baseline", "base.json", "--json")
        return done.exit_code, json.loads(done.stdout)["baseline"]["regressions"], "Regression" in done.stderr

    assert (against(1), against(2)) == ((0, [], False), (1, ["decode_tps"], True))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "is empty"),
        ("Prefill 100 tokens/s", "not the output"),
        ('{"decode_tps": 5, "time": "0001-01-01T00:00:00+14:00"}', "time"),
        ("[]", "no decode_tps"),
        ('{"decode_tps": -1}', "decode_tps"),
        ('{"decode_tps": 5, "simulated": true}', "simulated"),
        ("[" * 100_000, "not the output"),
        (" " * (LARGEST_FILE + 1), "larger than"),
    ],
    ids=range(8),
)
def test_a_bad_baseline_is_refused_before_any_device_is_needed(cli, text, reason):
    Path("base.json").write_text(text)
    result = cli("--simulate", "-s", "absent", "bench", "phone", "--baseline", "base.json")
    assert (result.exit_code, reason in result.stderr) == (2, True)


def test_a_simulated_device_is_not_judged(cli):
    Path("old.json").write_text(json.dumps(RELEASED))
    assert cli(*BENCH, "--baseline", "old.json").exit_code == 2


GOOD = msgspec.to_builtins(bench())
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8)
VALUES = SCALARS | st.lists(SCALARS | st.dictionaries(st.sampled_from(list(GOOD["runs"][0])), SCALARS), max_size=4)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(list(GOOD)), VALUES, max_size=2))
def test_any_edit_of_a_baseline_is_judged_or_refused(edits):
    Path("base.json").write_text(json.dumps(GOOD | edits))
    with suppress(BadInput):
        found = gate(read_results("base.json"), bench())
        Console(file=io.StringIO()).print(views.gate_view(found, 10))
        assert export.gate_markdown(found, 10).startswith("**✗") != found.passed


def test_a_regression_speaks_of_noise_only_if_it_is_known():
    assert "the noise" in gate_text(gate([bench(20)], bench(16)), 10)
    assert "the noise" not in gate_text(gate([bench(20)], bench(16, noise=(1,))), 10)
