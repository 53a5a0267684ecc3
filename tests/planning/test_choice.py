"""Which files are chosen, and where they go."""

import shutil
from dataclasses import replace

import pytest

from tests.planning import table
from tests.planning.boards import faults, finding, placed, plan_for
from tests.planning.table import ARM, LIBCXX, V68, llama, powerserve, sa8295
from tests.rig.profiles import ROOT
from workbench.planning.builder import setup_folder
from workbench.planning.plan import DevicePath
from workbench.setups.setup import Backend
from workbench.simulator.builders import context_binary, elf
from workbench.simulator.kit import BIONIC, OLD_SDK, make_kit, write_powerserve_model


@pytest.fixture
def kit(tmp_path):
    return make_kit(tmp_path / "kit")


def qnn_libs(plan):
    return {path.removeprefix("qnn_libs/"): origin for path, origin in placed(plan).items() if "qnn_libs/" in path}


def test_the_newest_set_of_this_arch_and_nothing_else(kit):
    tools = kit.hexagon_tools / LIBCXX.format("v68")
    folders = dict.fromkeys(("libQnnHtp.so", "libQnnSystem.so", "libQnnHtpV68Stub.so"), kit.sdk / ARM)
    folders |= dict.fromkeys(("libQnnHtpV68Skel.so", "libQnnHtpV68.so"), kit.sdk / V68)
    folders |= dict.fromkeys(("libc++.so.1", "libc++abi.so.1"), tools)
    plan = plan_for("sa8295", table.every_sdk_and_decoy_at_once(kit))
    assert qnn_libs(plan) == {name: (folder / name).as_posix() for name, folder in folders.items()}


def test_a_whole_older_set_beats_a_newer_one_with_a_gap(kit):
    (kit.sdk / V68 / "libQnnHtpV68Skel.so").unlink()
    model = write_powerserve_model(kit / "older", context_binary(build_id=OLD_SDK))
    plan = plan_for("sa8295", sa8295(kit, model=model, libs=(kit / "qairt", kit.hexagon_tools)))
    assert faults(plan) == []
    assert all("2.40" in origin for name, origin in qnn_libs(plan).items() if name.startswith("libQnn"))


def test_files_count_by_their_contents_in_an_archive_too(kit, tmp_path):
    (kit.sdk / V68 / "libQnnHtpV68Skel.so").rename(kit.sdk / "copy of skel.so")
    archive = tmp_path / shutil.make_archive(tmp_path / "sdk", "zip", kit.sdk)
    plan = plan_for("sa8295", sa8295(kit, libs=(archive, kit.hexagon_tools)))
    assert faults(plan) == []
    assert qnn_libs(plan)["libQnnHtpV68Skel.so"].endswith("sdk.zip!/copy of skel.so")


def test_the_usual_places_fill_gaps_but_do_not_outrank_the_setup(kit, monkeypatch):
    monkeypatch.setenv("QNN_SDK_ROOT", str(kit.sdk))
    monkeypatch.setenv("HEXAGON_TOOLS_ROOT", str(kit.hexagon_tools))
    model = write_powerserve_model(kit / "older", context_binary(build_id=OLD_SDK))
    chosen = qnn_libs(plan_for("sa8295", sa8295(kit, model=model, libs=(kit.old_sdk,))))
    assert "2.40" in chosen["libQnnHtp.so"]
    assert "v68/G0/pic" in chosen["libc++.so.1"]
    assert "2.47" in qnn_libs(plan_for("sa8295", sa8295(kit, libs=(kit.old_sdk,))))["libQnnHtp.so"]


def test_the_devices_libcxx_is_left_where_it_is(kit):
    plan = plan_for("sm8750", powerserve(kit, "8G4", libs=(kit.sdk, kit.hexagon_tools)))
    assert sorted(qnn_libs(plan)) == [
        *("libQnnHexagonSkel_dspApp.so", "libQnnHtp.so", "libQnnHtpV79.so", "libQnnHtpV79Skel.so"),
        *("libQnnHtpV79Stub.so", "libQnnSystem.so"),
    ]
    assert plan.findings == ()


def test_a_device_libcxx_that_lacks_symbols_is_replaced_as_a_pair(kit):
    poor = {"/vendor/dsp/cdsp/libc++.so.1": elf("v79", soname="libc++.so.1")}
    assert faults(plan_for("sm8750", powerserve(kit, "8G4"), poor)) == ["dsp-dependency-missing"]
    plan = plan_for("sm8750", powerserve(kit, "8G4", libs=(kit.sdk, kit.hexagon_tools)), poor)
    assert faults(plan) == []
    assert all("v79/G0/pic" in qnn_libs(plan)[name] for name in ("libc++.so.1", "libc++abi.so.1"))


@pytest.mark.parametrize("folder", ["/data/local/tmp/qxa.qa_adsplib", "/vendor/lib/rfsa/adsp"])
def test_a_libcxx_that_old_fastrpc_would_miss_is_linked_in(folder, kit):
    files = {
        f"{folder}/{file.name}": file.read_bytes() for file in (kit.hexagon_tools / LIBCXX.format("v68")).iterdir()
    }
    plan = plan_for("sa8295", sa8295(kit, libs=(kit.sdk,)), files)
    assert plan.findings == ()
    assert {file.content.path for file in plan.files if isinstance(file.content, DevicePath)} == set(files)


def test_an_older_archs_libcxx_serves_with_a_note_but_never_hides_the_firmwares(kit):
    older = kit.hexagon_tools / LIBCXX.format("v66")
    plan = plan_for("sa8295", sa8295(kit, libs=(kit.sdk, older)))
    assert faults(plan) == []
    assert "an older DSP" in finding(plan, "dsp-dependency-missing").title
    assert "libc++.so.1" not in qnn_libs(plan_for("sm8635", powerserve(kit, "8G2", libs=(kit.sdk, older))))


def test_the_vendors_whole_set_serves_when_there_is_no_other(kit):
    files = {f"/vendor/lib64/{file.name}": file.read_bytes() for file in (kit.sdk / ARM).iterdir()}
    files["/vendor/lib/rfsa/adsp/libQnnHtpV79Skel.so"] = table.skel("v79", table.NEW_SDK)
    plan = plan_for("sm8750", powerserve(kit, "8G4", libs=()), files)
    assert faults(plan) == []
    assert qnn_libs(plan)["libQnnHtp.so"] == "device:/vendor/lib64/libQnnHtp.so"


def test_arm_and_dsp_namesakes_do_not_collide(kit):
    shutil.copy(kit / "decoys/arm64/libc++.so.1", kit / "llama.cpp-qnn/lib")
    files = placed(plan_for("sa8295", llama(kit, "llama.cpp-qnn", libs=(kit.sdk, kit.hexagon_tools))))
    assert "llama.cpp-qnn" in files["lib/libc++.so.1"]
    assert "v68/G0/pic" in files["dsp/libc++.so.1"]


def test_a_needed_library_comes_from_libs_but_a_link_stub_never_does(kit, tmp_path):
    (kit / "llama.cpp/lib/libllama.so").write_bytes(elf(soname="libllama.so", needs=["libc++_shared.so", *BIONIC]))
    assert "NDK" in finding(plan_for("sm8750", llama(kit)), "host-library-missing").fix
    (ndk := tmp_path / "ndk").mkdir()
    for name in ("libc++_shared.so", "libc.so", "libcdsprpc.so"):
        (ndk / name).write_bytes(elf(soname=name))
    plan = plan_for("sm8750", llama(kit, libs=(ndk,)))
    assert faults(plan) == []
    assert [path for path, origin in placed(plan).items() if "/ndk/" in origin] == ["lib/libc++_shared.so"]


def test_both_dsp_variables_lead_to_the_staged_folder_first(kit):
    plan = plan_for("sm8750", llama(kit, env={"GGML_HEXAGON_VERBOSE": "1"}))
    assert plan.env["ADSP_LIBRARY_PATH"] == plan.env["DSP_LIBRARY_PATH"]
    assert plan.env["ADSP_LIBRARY_PATH"].startswith(f"{plan.folder}/dsp;/vendor/")
    assert plan.env["LD_LIBRARY_PATH"] == f"{plan.folder}/lib"
    assert plan.env["GGML_HEXAGON_VERBOSE"] == "1"


def test_each_setup_has_a_folder_of_its_own(kit):
    setup = llama(kit)
    others = [
        replace(setup, runtime=kit / "llama.cpp-gpu"),
        replace(setup, model=kit / "elsewhere" / kit.gguf.name),
        replace(setup, libs=(kit.sdk,)),
        replace(setup, backend=Backend.CPU),
        replace(setup, env={"A": "1"}),
        replace(setup, name="模型"),
        replace(setup, name="模块"),
        replace(setup, model=kit / "a;b:c $(d).gguf"),
    ]
    folders = {setup_folder(each, ROOT) for each in [setup, *others]}
    assert len(folders) == 1 + len(others)
    assert not any(set(folder) & set(";: $") for folder in folders)
    assert setup_folder(replace(setup, threads=2, temperature=0), ROOT) == setup_folder(setup, ROOT)
    assert setup_folder(replace(setup, name="demo"), ROOT) == f"{ROOT}/setups/demo"


UNKNOWN_CHIP = {"soc": None, "soc_model": None, "htp_arch": None}


def test_on_an_unknown_chip_a_guess_is_said_and_the_setup_can_settle_it(kit):
    plan = plan_for("sa8295", sa8295(kit), **UNKNOWN_CHIP)
    assert faults(plan) == []
    assert finding(plan, "skel-not-found").title == "The NPU's arch is unknown, so the model's own, v68, is assumed"
    assert plan.facts.htp_arch.value is None

    assert len([path for path in placed(plan_for("sm8750", llama(kit), **UNKNOWN_CHIP)) if "htp" in path]) == 4
    told = plan_for("sm8750", llama(kit, htp_arch="v79"), **UNKNOWN_CHIP)
    assert ([path for path in placed(told) if "htp" in path], told.findings) == (["dsp/libggml-htp-v79.so"], ())

    fork = plan_for("sm8750", llama(kit, "llama.cpp-qnn", libs=(kit.sdk,)), **UNKNOWN_CHIP)
    assert faults(fork) == ["skel-not-found"]
