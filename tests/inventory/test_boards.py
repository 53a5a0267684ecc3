"""Linux boards: FastRPC's configuration, and what stands between a user and the NPU."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rig import arm
from workbench.bringup.routes import key_of, routes_for
from workbench.findings import Severity
from workbench.inventory.basics import read_basics
from workbench.inventory.boards import dsp_folders, how_to_install, npu_problems
from workbench.inventory.facts import Fact, Facts
from workbench.inventory.survey import FactCache, read_facts
from workbench.inventory.verdicts import Status, qnn_verdict

CONF = "/usr/share/qcom/conf.d"
MODEL = "Qualcomm Technologies, Inc. Robotics RB3gen2"
OTHER = "  Other board:\n    DSP_LIBRARY_PATH: other/dsp\n"


@pytest.mark.parametrize(
    "entry",
    [
        f"  {MODEL}:\n    DSP_LIBRARY_PATH: a/dsp\n",
        f'  "{MODEL}":\n    DSP_LIBRARY_PATH: "a/dsp/"\n',
        f"  '{MODEL}':  # ours\r\n\r\n# DSP_LIBRARY_PATH: old\r\n    NOTE: x\r\n    DSP_LIBRARY_PATH: /a/dsp # new\r\n",
        f'  "{MODEL}": {{DSP_LIBRARY_PATH: a/dsp}}\n',
    ],
)
def test_the_boards_folder_is_read_however_the_yaml_is_written(entry):
    assert dsp_folders({f"{CONF}/a.yaml": f"machines:\n{OTHER}{entry}{OTHER}"}, MODEL) == ("/usr/share/qcom/a/dsp",)


@pytest.mark.parametrize("entry", [f"  {MODEL}:\n    NOTE: x\n", f"  {MODEL} v2:\n    DSP_LIBRARY_PATH: a\n", ""])
def test_another_boards_folder_is_never_taken(entry):
    assert dsp_folders({f"{CONF}/a.yaml": f"machines:\n{entry}{OTHER}"}, MODEL) == ()


def test_the_last_file_wins():
    configs = {f"{CONF}/{name}.yaml": f"machines:\n  B:\n    DSP_LIBRARY_PATH: {name}\n" for name in ("z", "a")}
    assert dsp_folders(configs, "B") == ("/usr/share/qcom/z",)


@given(st.lists(st.sampled_from(["  B:", "\n", " ", "#", "DSP_LIBRARY_PATH:", "'", ";", "..", "x", "\r", "\0"])))
def test_any_text_gives_only_absolute_folders(pieces):
    assert all(folder.startswith("/") for folder in dsp_folders({f"{CONF}/a.yaml": "".join(pieces)}, "B"))


def test_a_working_debian_board_has_no_problem(rig):
    inventory = read_facts(rig(arm.board()).devices[0])
    facts = inventory.facts
    assert (facts.soc.value, facts.distribution.value, facts.dsp_folders.value) == (
        "SA8775P",
        "debian",
        (arm.DSP_FOLDER,),
    )
    assert facts.htp_arch.source == "fastrpc_shell_unsigned_3 header"
    assert facts.hexagon_libcxx.value == (f"{arm.DSP_FOLDER}/cdsp/libc++.so.1",)
    assert (list(npu_problems(facts)), qnn_verdict(inventory.facts).status) == ([], Status.WORKS)


def test_a_board_is_found_at_the_end_of_a_long_file(rig):
    config = arm.CONFIG.replace("machines:\n", "machines:\n" + OTHER * 500)
    board = arm.board().plus(files={"/usr/share/hexagon-dsp/conf.d/rig.yaml": config})
    assert read_facts(rig(board).devices[0]).facts.dsp_folders.value == (arm.DSP_FOLDER,)


def without(profile, *parts):
    files = {path: data for path, data in profile.files.items() if not any(part in path for part in parts)}
    return replace(profile, files=files)


OFFLINE = {"/sys/class/remoteproc/remoteproc1/name": "cdsp\n", "/sys/class/remoteproc/remoteproc1/state": "offline\n"}
SECURE = "/dev/fastrpc-cdsp-secure"
BOARDS = {
    "offline": (lambda board: without(board, "/dev/fastrpc").plus(files=OFFLINE), "dsp-boot-failed", Severity.ERROR),
    "audio node only": (
        lambda board: without(board, "/dev/fastrpc").plus(files={"/dev/fastrpc-adsp": ""}),
        "fastrpc-driver-missing",
        Severity.ERROR,
    ),
    "node denied": (lambda board: board.plus(denied=("/dev/fastrpc-cdsp",)), "fastrpc-access-denied", Severity.ERROR),
    "secure node denied": (lambda board: board.plus(files={SECURE: ""}, denied=(SECURE,)), None, None),
    "heap denied": (
        lambda board: board.plus(denied=("/dev/dma_heap/system",)),
        "fastrpc-access-denied",
        Severity.WARNING,
    ),
    "no heap": (lambda board: without(board, "dma_heap"), "fastrpc-driver-missing", Severity.WARNING),
    "no DSP files": (lambda board: without(board, "hexagon-dsp"), "pd-creation-failed", Severity.WARNING),
}


@pytest.mark.parametrize(("change", "cause", "severity"), BOARDS.values(), ids=BOARDS)
def test_each_fault_of_a_board_is_named(change, cause, severity, rig):
    problems = npu_problems(read_facts(rig(change(arm.board())).devices[0]).facts)
    assert [(each.cause, each.severity) for each in problems] == ([(cause, severity)] if cause else [])


def test_what_was_measured_is_forgotten_once_the_user_may_open_the_node(rig):
    board = rig(arm.board().plus(denied=("/dev/fastrpc-cdsp",)))
    (device,) = board.devices
    FactCache(device.serial, read_basics(device)).keep({"the probe": Facts()})
    assert FactCache(device.serial, read_basics(device)).readings()
    (board.root() / "dev/fastrpc-cdsp").chmod(0o644)
    assert not FactCache(device.serial, read_basics(device)).readings()


def test_a_v68_board_is_not_promised_a_ready_build_for_its_npu():
    routes = {key_of(route): route for route in routes_for(facts(os="linux", abi="arm64-v8a", htp_arch="v68"))}
    assert next(iter(routes)) == "llama.cpp-cpu"
    assert routes["llama.cpp-npu"].cost.startswith("Hours")


def facts(**values):
    return Facts(**{name: Fact(value, "the test") for name, value in values.items()})


@pytest.mark.parametrize(("group", "command"), [("render", 'sudo usermod -aG render "$USER"'), ("root", None)])
def test_the_group_to_join_is_the_nodes_own_but_never_root(group, command):
    nodes = ("/dev/fastrpc-cdsp",)
    (problem,) = npu_problems(facts(os="linux", fastrpc=nodes, denied_nodes=nodes, node_group=group))
    assert problem.command == command


@pytest.mark.parametrize(
    ("distribution", "model", "package"),
    [("debian", "A", "libfastrpc1"), ("ubuntu", "A", "qcom-fastrpc1"), ("ubuntu", "Radxa Dragon Q6A", "libcdsprpc1")],
)
def test_the_fix_names_that_systems_package(distribution, model, package):
    assert package in how_to_install("library", facts(distribution=distribution, model=model))
