from dataclasses import replace

import pytest

from tests.bench.runs import outcome
from workbench.artifacts.identify import identify
from workbench.artifacts.source import HostFile
from workbench.bench.measure import Measurement
from workbench.bench.records import bytes_per_token, model_of, summarise
from workbench.bench.stats import Spread, spread
from workbench.bench.workload import Workload
from workbench.inventory.facts import Fact, Facts
from workbench.setups.setup import Setup
from workbench.simulator.builders import write_gguf

TABLE, LAYER = ("F16", (32, 100)), ("F16", (32, 32))


@pytest.mark.parametrize(
    ("tensors", "expected"),
    [
        ({"token_embd.weight": TABLE, "blk.0.ffn_up.weight": LAYER}, 6400 + 2048),
        ({"token_embd.weight": TABLE, "output.weight": TABLE, "blk.0.ffn_up.weight": LAYER}, 6400 + 2048),
        ({"token_embd.weight": TABLE, "blk.0.ffn_up_exps.weight": LAYER}, None),
    ],
)
def test_a_token_reads_each_weight_once_but_for_lookups_and_experts(tmp_path, tensors, expected):
    plan = replace(outcome().plan, artifact=identify(HostFile(write_gguf(tmp_path / "m.gguf", tensors=tensors))))
    assert bytes_per_token(plan) == expected
    assert summarise([replace(outcome(10), plan=plan)], "bench").bandwidth == (expected and 10 * expected)
    assert bytes_per_token(replace(plan, draft_model="/draft.gguf")) is None


def test_spread():
    assert spread((12, 10, None, 14)) == Spread(12, 10, 14, 2)
    assert spread([12]).stdev is None


@pytest.mark.parametrize(
    ("speeds", "lost"),
    [((20, 20, 18, 15, 15), 0.25), ((20, 14, 19, 15, 15), None), ((20, 20, 19, 19), None), ((20, 10), None)],
)
def test_only_a_steady_fall_counts_as_slowing_down(speeds, lost):
    assert Measurement(Setup(), Workload(), record=summarise(list(map(outcome, speeds)), "bench")).slowdown == lost


@pytest.mark.parametrize(
    ("known", "name"),
    [
        ({"model": "Rubik Pi 3", "soc": "QCS6490"}, "Rubik Pi 3"),
        ({"soc": "QCS6490", "os_version": "Debian 13"}, "QCS6490"),
        ({"marketing_name": "AMD EPYC", "os_version": "Debian 13"}, "AMD EPYC"),
        ({"os_version": "Debian 13"}, "Debian 13"),
    ],
)
def test_a_board_with_no_model_name_goes_by_its_chip(known, name):
    assert model_of(Facts(**{key: Fact(value, "test") for key, value in known.items()})) == name
