import shutil

import pytest

from tests.planning import table
from tests.planning.boards import faults, plan_for
from tests.planning.table import CASES
from workbench.simulator.kit import make_kit


@pytest.fixture
def kit(tmp_path):
    return make_kit(tmp_path / "kit")


@pytest.mark.parametrize(
    "name",
    [
        "all_of_a_newcomers_faults_at_once",
        "an_empty_dsp_path_and_no_libcxx_behind_it",
        "a_phones_build_on_v68",
        "a_backend_that_the_package_lacks",
        "a_dsp_without_an_npu",
        "colon_for_semicolon",
        "more_vtcm_than_the_chip_has",
        "no_ggml_skel_for_this_arch",
        "stub_and_skel_from_two_sdks",
        "tensor_types_that_the_npu_lacks",
    ],
)
def test_one_key_for_each_fault_leads_to_a_clean_plan(name, kit):
    case = CASES[name]
    shutil.copytree(kit / "models/practice-8295", kit / "a-neighbour")
    plan = plan_for(case.chip, case.make(kit))
    for _ in case.faults:
        if faults(plan):
            plan = plan_for(case.chip, plan.findings[0].remedy.setup)
    assert faults(plan) == []


def test_what_would_not_help_is_not_offered(kit):
    shutil.rmtree(kit.hexagon_tools / "Tools/target")
    (found,) = plan_for("sa8295", table.no_libcxx(kit)).findings
    assert found.remedy is None
