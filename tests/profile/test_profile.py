import json
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.profile import logs
from workbench.errors import BadInput
from workbench.profile import npu_ops
from workbench.profile.profile import parse, to_json


@pytest.fixture
def profile(cli):
    def read(text, *flags, encoding="utf-8"):
        Path("run.log").write_bytes(text.encode(encoding))
        result = cli("profile", "--log", "run.log", "--json", *flags)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return read


def test_ops_come_costliest_first_and_a_batch_is_not_counted_again(profile):
    assert profile(logs.answer())["ops"] == [
        {"op": "MUL_MAT", "count": 28, "total_us": 4 * 450},
        {"op": "RMS_NORM+MUL", "count": 8, "total_us": 4 * 10},
    ]


def test_the_one_token_end_of_a_prefill_is_still_prefill(profile):
    phases = profile(logs.answer())["phases"]
    assert {name: (each["passes"], each["tokens"], each["total_us"]) for name, each in phases.items()} == {
        "prefill": (1, 30, 460),
        "decode": (3, 3, 3 * 460),
    }


def test_passes_are_told_apart_when_the_output_layer_is_on_the_cpu(profile):
    lines = [line for line in logs.answer().splitlines(True) if "result_output" not in line]
    assert profile("".join(lines))["phases"]["decode"]["passes"] == 3


def test_time_by_layer_and_by_unit(profile):
    prefill = profile(logs.answer())["phases"]["prefill"]
    assert {row["layer"]: row["total_us"] for row in prefill["layers"]} == {0: 215, 1: 215, None: 30}
    assert {row["unit"]: row["total_us"] for row in prefill["units"]} == {"HMX": 420, "HVX": 30, None: 10}


def test_two_sessions_share_one_pass(profile):
    lines = [line.replace("HTP0", "HTP1") if "-1|" in line else line for line in logs.answer().splitlines(True)]
    assert profile("".join(lines))["phases"]["decode"]["tokens"] == 3


@pytest.mark.parametrize(
    "line",
    [
        "ggml-hex: HTP0 profile-op MUL_MAT|w x a -> b|8:8 x 8:2 -> 8:2|f16 x f32 -> f32|2:16|usec 7 cycles 70",
        "ggml-hex: HTP0 profile-op MUL_MAT: w x a -> b : 8:8 x 8:2 -> 8:2 : f16 x f32 -> f32 : 2:16 : "
        "op-usec 7 op-cycles 70 op-pkts 9 (7.7) call-usec 9",
        logs.op("MUL_MAT", "w x a -> b", "8:8 x 8:2 -> 8:2", 7).rstrip() + " pmu [1,2,3,4,5,6,7,8]",
    ],
)
def test_older_and_longer_lines(profile, line):
    assert profile(line)["phases"]["prefill"]["ops"] == [{"op": "MUL_MAT", "count": 1, "total_us": 7}]


def test_a_log_that_powershell_saved(profile):
    assert profile("My run\r\n" + logs.answer().replace("\n", "\r\n"), encoding="utf-16") == profile(logs.answer())


def test_a_line_that_was_cut_is_counted_and_left_out(profile):
    record = profile(logs.answer() + logs.op("ADD", "a x b -> c", "8:1", 9)[:-40])
    assert (record["unreadable_lines"], len(record["ops"])) == (1, 2)


def test_a_comparison_is_for_each_token(profile):
    Path("before.log").write_text(logs.answer(decoded=10))
    changes = profile(logs.answer(decoded=3, matmul_us=50), "--against", "before.log")["changes"]
    assert {"phase": "decode", "op": "MUL_MAT", "before_us": 450, "after_us": 250} in changes
    assert {"phase": "decode", "op": "RMS_NORM+MUL", "before_us": 10, "after_us": 10} in changes


def test_a_trace_has_each_op_inside_its_batch_although_the_counter_wraps(profile):
    profile(logs.answer(decoded=1), "--trace", "trace.json")
    slices = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    batch, *ops = slices[:10]
    assert [each["ts"] for each in ops[:3]] == [0, 6, 107]
    assert all(first["ts"] + first["dur"] <= second["ts"] for first, second in pairwise(ops))
    assert ops[-1]["ts"] + ops[-1]["dur"] <= batch["dur"] == slices[10]["ts"]


def test_a_trace_never_replaces_the_log(cli):
    Path("run.log").write_text(logs.answer())
    assert cli("profile", "--log", "run.log", "--trace", "run.log").exit_code == 2
    assert Path("run.log").read_text() == logs.answer()


def test_the_tables_show_a_logs_text_as_text(cli):
    shown = cli("profile", "--log", "-", stdin=logs.op("MUL_MAT", "w -> b", "[red]\x1b[31m8:8 -> 8:2", 1500)).stdout
    assert "[red]8:8" in shown and "1.5 ms" in shown


def test_a_log_without_a_profile_says_how_to_make_one(cli):
    result = cli("profile", "--log", "-", stdin="hello\n")
    assert result.exit_code == 2 and "GGML_HEXAGON_PROFILE=1" in result.stderr


def test_a_profile_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(npu_ops, "MOST_OPS", 20)
    with pytest.raises(BadInput, match="limit"):
        parse([logs.answer().encode()], "log")


_SCHEDULER = (
    b"## SPLIT #0: CPU # 0 inputs\nnode #  0 (  GET_ROWS):                 embd (   2K) [  CPU         ]\n"
    b"## SPLIT #1: HTP0 # 1 inputs: [embd (   2K)]\n"
)


@given(st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 30), st.binary(max_size=30)), max_size=8))
def test_a_damaged_log_gives_totals_that_add_up(damages):
    data = bytearray(_SCHEDULER + logs.answer(decoded=1).encode())
    for place, length, junk in damages:
        data[place : place + length] = junk
    record = to_json(parse([bytes(data)], "log"))
    assert sum(row["total_us"] for row in record["ops"]) == sum(each["total_us"] for each in record["phases"].values())


def test_a_simulated_device_is_refused_before_anything_is_fetched(cli):
    result = cli("--simulate", "profile", "--yes")
    assert (result.exit_code, "no times to profile" in result.stderr) == (2, True)
    assert json.loads(cli("--simulate", "downloads", "--json").stdout) == []
