from dataclasses import replace

import pytest

from tests.planning import table
from tests.planning.boards import faults, finding, plan_for
from tests.planning.table import CASES, llama, powerserve, sa8295
from workbench.diagnosis.catalogue import causes
from workbench.findings import Severity
from workbench.setups.setup import Backend
from workbench.simulator.builders import context_binary, elf
from workbench.simulator.kit import BIONIC, make_kit, write_powerserve_model


@pytest.fixture
def kit(tmp_path):
    return make_kit(tmp_path / "kit")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_situation_gets_its_own_finding_and_no_other(case, kit):
    plan = plan_for(case.chip, case.make(kit), case.files)
    assert faults(plan) == case.faults
    assert all(each.cause in causes() for each in plan.findings)
    assert all(each.fix for each in plan.findings if each.severity is not Severity.NOTE)


def test_a_decoy_is_named_with_where_to_get_the_right_file(kit):
    found = finding(plan_for("sa8295", table.only_arm_and_x86_libcxx(kit)), "dsp-dependency-missing")
    assert found.title == "libc++.so.1 is built for ARM64 Android; the DSP needs Hexagon v68"
    assert any(str(kit / "decoys/arm64/libc++.so.1") in line for line in found.evidence)
    assert "Tools/target/hexagon/lib/v68/G0/pic" in found.fix


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [
        ("colon_for_semicolon", "skel-not-found", "ADSP_LIBRARY_PATH is split by ':'"),
        ("an_empty_dsp_path_and_no_libcxx_behind_it", "skel-not-found", "DSP_LIBRARY_PATH hides ADSP_LIBRARY_PATH"),
        ("no_ggml_skel_for_this_arch", "skel-not-found", "the setup has it only for v73, v75, v79, v81"),
        ("libcxx_that_lacks_a_symbol", "dsp-dependency-missing", "unresolved: _ZNSt3__15mutex4lockEv"),
        ("firmware_that_lacks_a_symbol", "dsp-dependency-missing", "needs 1 symbol that the DSP's firmware lacks"),
        ("only_a_stale_vendor_skel", "stub-skel-mismatch", "device:/vendor/lib/rfsa/adsp/libQnnHtpV79Skel.so"),
        ("libraries_from_two_builds_of_llama", "host-library-missing", "libllama.so imports ggml_new_op"),
        ("a_library_of_the_package_cut_short", "library-damaged", "cut off"),
        ("an_old_model_whose_folder_names_another_chip", "context-binary-incompatible", "hint: the folder's name"),
        ("a_model_from_a_newer_sdk", "context-binary-incompatible", "needs QNN 2.51 or newer; the libraries are 2.47"),
    ],
)
def test_the_finding_says_what_is_wrong(name, cause, words, kit):
    case = CASES[name]
    found = finding(plan_for(case.chip, case.make(kit), case.files), cause)
    assert words in "\n".join([found.title, *found.evidence])


def test_the_tree_shows_where_the_fault_is(kit):
    plan = plan_for("sa8295", table.no_libcxxabi(kit))
    dsp = [(node.name, node.detail, node.problem) for node in plan.tree[-1].walk()]
    assert dsp == [
        ("libQnnHtpV68Skel.so", "2.47.0", None),
        ("libc++.so.1", "v68", None),
        ("libc++abi.so.1", "missing", Severity.ERROR),
    ]


def test_the_tree_says_what_a_decoy_is(kit):
    plan = plan_for("sa8295", table.only_arm_and_x86_libcxx(kit))
    assert [need.detail for need in plan.tree[-1].needs] == ["ARM64 Android"] * 2


def test_what_cannot_be_read_is_a_note(kit):
    plan = plan_for("sm8635", powerserve(kit, "8G2"), denied=["/vendor/lib64"])
    notes = {each.cause: each.evidence[0] for each in plan.findings}
    assert faults(plan) == []
    assert notes["dsp-dependency-missing"].startswith("the shell may not read /vendor/dsp")
    assert notes["host-library-missing"] == "the shell may not read /vendor/lib64"
    assert "vtcm-too-large" in notes


def test_a_folder_that_cannot_be_read_does_not_excuse_a_missing_skel(kit):
    (kit / "llama.cpp/lib/libggml-htp-v73.so").unlink()
    assert faults(plan_for("sm8635", llama(kit))) == ["skel-not-found"]


def test_firmware_symbols_are_not_judged_without_the_firmware(kit):
    setup = table.firmware_that_lacks_a_symbol(kit)
    assert faults(plan_for("sm8750", setup, {"/vendor/dsp/cdsp/fastrpc_shell_unsigned_3": None})) == []


def test_a_symbol_that_the_system_has_is_not_missing(kit):
    libc = {"/system/lib64/libc.so": elf(soname="libc.so", exports=["ggml_new_op"])}
    assert faults(plan_for("sm8750", table.libraries_from_two_builds_of_llama(kit), libc)) == []


def test_a_device_without_fastrpc_cannot_load_the_stub(kit):
    plan = plan_for("sa8295", sa8295(kit), {"/vendor/lib64/libcdsprpc.so": None})
    assert finding(plan, "stub-load-failed").title == "libcdsprpc.so is missing"


def test_an_old_model_that_says_nothing_of_its_arch_is_a_note(kit):
    model = write_powerserve_model(kit / "old", context_binary(info_version=1))
    plan = plan_for("sa8295", sa8295(kit, model=model))
    assert finding(plan, "context-binary-incompatible").severity is Severity.NOTE


def test_a_run_path_is_followed(kit):
    program = elf(needs=["libllama.so", *BIONIC], runpath="$ORIGIN/../lib", program=True)
    for file in (kit / "llama.cpp/bin").iterdir():
        file.write_bytes(program)
    plan = plan_for("sm8750", llama(kit, backend=Backend.CPU, env={"LD_LIBRARY_PATH": ""}))
    # It leads to libllama.so, but is not handed down to what that needs.
    assert finding(plan, "host-library-missing").title == "libggml.so is missing"


def test_only_android_gives_up_at_a_library_for_another_machine(kit):
    wrong = {"/data/local/tmp/x/libllama.so": elf("linux-x86_64", soname="libllama.so")}
    setup = llama(kit, backend=Backend.CPU, env={"LD_LIBRARY_PATH": "/data/local/tmp/x:lib"})
    assert faults(plan_for("sm8750", setup, wrong)) == ["wrong-abi"]

    for file in (kit / "llama.cpp/bin").iterdir():
        file.write_bytes(elf("linux-arm64", needs=["libllama.so"], program=True))
    (kit / "llama.cpp/lib/libllama.so").write_bytes(elf("linux-arm64", soname="libllama.so"))
    assert faults(plan_for("sm8750", setup, wrong, os="linux")) == []


def test_an_arch_that_contradicts_the_device_is_a_warning(kit):
    plan = plan_for("sm8750", llama(kit, htp_arch="v75"))
    assert faults(plan) == ["htp-arch-overridden?"]
    assert finding(plan, "htp-arch-overridden").remedy.setup == replace(plan.setup, htp_arch=None)


@pytest.mark.parametrize(("has", "expected"), [("2.31", ["wrong-abi"]), ("2.35", [])])
def test_a_linux_board_needs_a_glibc_as_new_as_the_programs(has, expected, kit):
    for file in (kit / "llama.cpp/bin").iterdir():
        file.write_bytes(elf("linux-arm64", needs=["libc.so.6"], weak_imports=["GLIBC_2.34"], program=True))
    libc = elf("linux-arm64", soname="libc.so.6", exports=["GLIBC_2.17", f"GLIBC_{has}"])
    files = {"/usr/lib/aarch64-linux-gnu/libc.so.6": libc}
    assert faults(plan_for("sm8750", llama(kit, backend=Backend.CPU), files, os="linux")) == expected
