"""doctor on real adbd: a setup, a folder that was staged by hand, and any FastRPC program."""

import json
import shlex
import shutil

import pytest

from tests.planning import table
from tests.planning.boards import faults, placed
from tests.planning.table import ARM, CASES, LIBCXX, V68
from tests.rig.profiles import PROFILES
from workbench.doctor.check import check, check_program
from workbench.errors import BadInput
from workbench.job import Job
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.session import Session
from workbench.setups.location import OnDevice
from workbench.simulator.builders import elf, write_gguf
from workbench.simulator.kit import BIONIC, make_kit

PROJ = "/data/local/tmp/proj"


@pytest.fixture
def kit(tmp_path):
    return make_kit(tmp_path / "kit")


@pytest.fixture
def doctor(cli):
    """The causes of the errors, and of the warnings as "cause?", which the exit code has to agree with."""

    def run(*words):
        result = cli("doctor", "--json", *words)
        run.findings = json.loads(result.stdout)["findings"]
        assert result.exit_code == any(each["severity"] == "error" for each in run.findings)
        faults = (each for each in run.findings if each["severity"] != "note")
        return sorted(each["cause"] + "?" * (each["severity"] == "warning") for each in faults)

    return run


def by_hand(tmp, kit, model="8295"):
    """A right PowerServe folder for the SA8295."""
    work = tmp / "proj"
    shutil.copytree(kit / "powerserve-sa8295/out", work / "bin")
    for program in (work / "bin").iterdir():
        program.chmod(0o755)
    shutil.copytree(kit / f"models/practice-{model}", work / "model")
    for folder in (kit.sdk / V68, kit.sdk / ARM, kit.hexagon_tools / LIBCXX.format("v68")):
        shutil.copytree(folder, work / "qnn_libs", dirs_exist_ok=True)
    (work / "workspace.json").write_text('{"model_main": "model"}')
    return work


@pytest.mark.parametrize("chip", sorted({case.chip for case in CASES.values()}))
def test_the_table_holds_and_nothing_is_written(chip, rig, tmp_path):
    cases = {name: case for name, case in CASES.items() if case.chip == chip}
    special = [name for name, case in cases.items() if case.files]
    started = rig(chip, *(PROFILES[chip].plus(files=cases[name].files) for name in special))
    found = {}
    for name, case in cases.items():
        device = Session(serials=[started.serials[special.index(name) + 1 if case.files else 0]]).device()
        plan = check(device, case.make(make_kit(tmp_path / name)), Job())
        # The huge models may not fit this host's disk either.
        found[name] = [cause for cause in faults(plan) if cause != "disk-full"]
    assert found == {name: case.faults for name, case in cases.items()}
    assert list(started.tmp().iterdir()) == []


def test_a_full_disk(rig, kit, doctor):
    rig(PROFILES["sm8750"].plus(disk_bytes=8 << 20))
    flags = ("--runtime", kit / "llama.cpp", "--model")
    assert doctor(*flags, kit.gguf) == []
    assert doctor(*flags, table.model_of(kit, 1)) == ["disk-full"]


def test_a_model_on_the_device_is_checked_and_left_where_it_is(rig, kit):
    started = rig("sm8750")
    model = write_gguf(started.tmp() / "my models/large.gguf", layers=8, width=4096)
    setup = table.llama(kit, model=OnDevice("/data/local/tmp/my models/large.gguf"))
    plan = check(Session().device(), setup, Job())
    assert (faults(plan), plan.model) == ([], "/data/local/tmp/my models/large.gguf")
    assert not any(path.endswith(".gguf") for path in placed(plan))
    assert started.received() < 1_000_000 < 500_000_000 < model.stat().st_size

    with model.open("r+b") as file:
        file.truncate(10**6)
    assert faults(check(Session().device(), setup, Job())) == ["model-file-invalid"]


def test_real_llama_cpp_has_all_that_it_needs(rig, doctor, llama_package, old_llama_package, smol_model):
    rig("linux-board")
    for package in (llama_package, old_llama_package):
        assert doctor("--runtime", package, "--model", smol_model) == []


def test_a_folder_staged_by_hand_goes_wrong_in_each_way(rig, kit, doctor):
    work = by_hand(rig("sa8295").tmp(), kit)
    libs = work / "qnn_libs"
    assert doctor("--on-device", PROJ) == []
    assert doctor("--on-device", PROJ, "--env", f"DSP_LIBRARY_PATH={PROJ}/qnn_libs:/vendor/dsp") == ["skel-not-found"]

    (libs / "cdsp").mkdir()
    shutil.copy(kit.old_sdk / V68 / "libQnnHtpV68Skel.so", libs / "cdsp")
    shutil.copy(kit / "decoys/arm64/libc++.so.1", libs)
    shutil.copy(kit.sdk / V68 / "libQnnSystem.so", libs)
    (work / "bin/powerserve-run").chmod(0o644)
    (work / "hparams.json").write_text('{"sampler": {"temperature": 0}}')
    (work / "workspace.json").write_text('{"model_main": "model", "hparams_config": "hparams.json"}')
    table.cut_short(work / "model/qnn/practice_0.bin")
    assert doctor("--on-device", PROJ) == [
        *("dsp-dependency-missing", "model-file-invalid", "not-executable", "powerserve-config"),
        *("stub-skel-mismatch", "wrong-abi"),
    ]


def test_libcxx_beside_the_program_loads_with_a_note(rig, kit, doctor):
    work = by_hand(rig("sa8295").tmp(), kit)
    for file in (work / "qnn_libs").glob("libc++*"):
        file.rename(work / "bin" / file.name)
    assert doctor("--on-device", PROJ) == []
    assert any(f"only when started from {PROJ}/bin" in each["title"] for each in doctor.findings)


def test_a_script_says_where_powerserve_starts_and_which_libraries_it_takes(rig, kit, doctor):
    work = by_hand(rig("sa8295").tmp(), kit)
    shutil.copytree(work / "qnn_libs", work / "other")
    for file in (work / "qnn_libs").glob("libc++*"):
        file.rename(work / file.name)
    for script, expected in (
        ("bin/powerserve-run -d .", []),
        ("cd bin && ./powerserve-run -d ..", ["dsp-dependency-missing"]),
        ("cd bin && ./powerserve-run -d .. --lib-folder ../other", []),
    ):
        (work / "run.sh").write_text(script)
        assert doctor("--on-device", PROJ) == expected

    for program in (work / "bin").iterdir():
        table.cut_short(program)
    assert doctor("--on-device", PROJ) == ["program-damaged"] * 2


def test_a_large_folder_is_listed_whole_once_another_name_is_sought(rig):
    rig("sa8295")
    view = DeviceView(Session().device(), Job())
    view.look_into(["/system/lib64"], large=["/system/lib64"], names=["libc.so", "absent.so"])
    assert view.names("/system/lib64") == ["libc.so"]
    assert [view.has(f"/system/lib64/{name}") for name in ("libc.so", "absent.so", "libm.so")] == [True, False, True]


def test_the_corrected_copy_that_is_offered_is_right_and_leaves_the_original(rig, kit, cli, doctor):
    work = by_hand(rig("sa8295").tmp(), kit)
    shutil.copytree(kit / "decoys/arm64", work / "qnn_libs", dirs_exist_ok=True)
    shown = cli("doctor", "--on-device", PROJ, "--libs", kit.hexagon_tools).stdout
    (offer,) = [line for line in shown.splitlines() if line.strip().startswith("workbench stage")]
    staged = json.loads(cli(*shlex.split(offer)[1:], "--json").stdout)
    assert staged["sent_bytes"] < 20_000
    assert doctor("--on-device", staged["folder"]) == []
    assert doctor("--on-device", PROJ) == ["dsp-dependency-missing"]


def test_llama_cpp_by_hand_goes_by_its_script_or_the_given_variables(rig, kit, doctor):
    folder = rig("sm8750").tmp() / "proj"
    shutil.copytree(kit / "llama.cpp", folder)
    for program in (folder / "bin").iterdir():
        program.chmod(0o755)
    assert doctor("--on-device", PROJ) == []

    (folder / "run.sh").write_text("export LD_LIBRARY_PATH=$PWD/lib\nexport ADSP_LIBRARY_PATH=./lib:/vendor/dsp\n")
    assert doctor("--on-device", PROJ) == ["skel-not-found"]
    assert doctor("--on-device", PROJ, "--env", "ADSP_LIBRARY_PATH=lib;/vendor/dsp") == []

    (folder / "run.sh").write_text("LD_LIBRARY_PATH=lib bin/llama-cli")
    assert doctor("--on-device", PROJ) == ["skel-not-found?"]
    (folder / "run.sh").write_text(". ./env.sh; LD_LIBRARY_PATH=lib bin/llama-cli")
    assert doctor("--on-device", PROJ) == []
    assert "Could not tell that run.sh sets ADSP_LIBRARY_PATH" in [each["title"] for each in doctor.findings]

    (folder / "run.sh").write_text("LD_LIBRARY_PATH=lib ADSP_LIBRARY_PATH=/nowhere bin/llama-cli --device none")
    assert doctor("--on-device", PROJ) == []

    table.cut_short(write_gguf(folder / "model.gguf"))
    assert doctor("--on-device", "proj/", "--env", "ADSP_LIBRARY_PATH=lib") == ["model-file-invalid"]


def test_llama_cpp_by_hand_is_judged_on_the_model_that_it_launches(rig, kit, doctor):
    folder = rig("sm8750").tmp() / "proj"
    shutil.copytree(kit / "llama.cpp", folder)
    for program in (folder / "bin").iterdir():
        program.chmod(0o755)
    write_gguf(folder / "m.gguf")
    (folder / "._m.gguf").write_bytes(b"\0\5\26\7")
    assert doctor("--on-device", PROJ) == []
    table.cut_short(write_gguf(folder / "a.gguf"))
    assert doctor("--on-device", PROJ) == ["model-file-invalid?"]

    launch = "export ADSP_LIBRARY_PATH=$PWD/lib\nLD_LIBRARY_PATH=lib bin/llama-cli -m"
    for script, expected in (
        (f"{launch} m.gguf", []),
        (f"{launch} a.gguf", ["model-file-invalid"]),
        (f"{launch} /data/local/tmp/absent.gguf", ["model-file-invalid"]),
        (f"{launch} m.gguf\r\n", ["not-executable?"]),
    ):
        (folder / "run.sh").write_bytes(script.encode())
        assert doctor("--on-device", PROJ) == expected

    (folder / "lib").rename(folder / "libs")
    (folder / "run.sh").write_text("LD_LIBRARY_PATH=libs\nbin/llama-cli -m m.gguf --device none")
    assert doctor("--on-device", PROJ) == ["host-library-missing?"]


def test_powerserve_by_hand_is_judged_on_its_flags(rig, kit, doctor):
    work = by_hand(rig("sa8295").tmp(), kit)
    shutil.copytree(kit / "models/practice-8G3", work / "other")
    (work / "qnn_libs").rename(work / "good")
    for flags, expected in (
        ("--lib-folder=good", []),
        ("--lib-folder good -m other", ["context-binary-incompatible"]),
        ("--lib-folder good -m absent", []),
        ("--no-qnn", []),
    ):
        (work / "run.sh").write_text(f"bin/powerserve-run -d . {flags}")
        assert doctor("--on-device", PROJ) == expected
    (work / "run.sh").write_text("bin/powerserve-run -d .")
    assert "stub-load-failed" in doctor("--on-device", PROJ)

    (work / "run.sh").unlink()
    (work / "qnn_libs").mkdir()
    (work / "good").rename(work / "qnn_libs/qnn_libs")
    assert doctor("--on-device", PROJ) == ["stub-load-failed?"]


def test_what_only_staging_would_repair_is_a_fault_in_place(rig, kit, doctor):
    work = by_hand(rig("sa8295").tmp(), kit)
    config = work / "model/model.json"
    text = config.read_text()
    config.write_text(text, "utf-8-sig")
    assert doctor("--on-device", PROJ) == []
    config.write_text(text, "utf-16")
    (work / "model/vocab.gguf").rename(work / "model/Vocab.gguf")
    assert doctor("--on-device", PROJ) == ["model-file-invalid", "powerserve-config"]
    assert all(each["remedy"] for each in doctor.findings if each["severity"] == "error")


@pytest.mark.parametrize("package", ["llama.cpp", "llama.cpp-qnn"])
def test_what_workbench_staged_passes_the_audit(package, rig, kit, cli, doctor):
    rig("sm8750")
    staged = cli("stage", "--json", "--runtime", kit / package, "--model", kit.gguf, "--libs", kit.sdk)
    assert doctor("--on-device", json.loads(staged.stdout)["folder"]) == []


def test_a_flat_folder_of_qnn_libraries_is_audited_without_a_runtime(rig, kit, doctor):
    folder = rig("sa8295").tmp() / "proj"
    for source in (ARM, V68):
        shutil.copytree(kit.sdk / source, folder, dirs_exist_ok=True)
    shutil.copy(kit / "models/practice-8G3/qnn/practice_0.bin", folder)
    assert doctor("--on-device", PROJ) == ["context-binary-incompatible", "dsp-dependency-missing", "wrong-abi"]


def test_a_folder_that_is_not_there_or_empty_is_bad_input(rig, cli):
    (rig("sa8295").tmp() / "empty").mkdir()
    for name, words in (("absent", "not found"), ("empty", "holds no programs")):
        result = cli("doctor", "--on-device", f"/data/local/tmp/{name}")
        assert (result.exit_code, words in result.stderr) == (2, True)


def test_any_program_gets_the_skels_and_libraries_that_it_names(rig, kit):
    rig("sa8295")
    device, sample = Session().device(), kit / "fastrpc-sample"
    (sample / "libother_skel.so").write_bytes(elf("v68", exports=["other_skel_handle_invoke"]))
    plan = check_program(device, sample / "conv3x3", [], Job())
    assert (faults(plan), sorted(placed(plan))) == ([], ["bin/conv3x3", "dsp/libconv3x3_skel.so"])

    (sample / "libconv3x3_skel.so").write_bytes(elf("v79", exports=["conv3x3_skel_handle_invoke"]))
    assert faults(check_program(device, sample / "conv3x3", [], Job())) == ["skel-not-found"]

    (kit / "infer").write_bytes(elf(needs=BIONIC, strings=["libQnnHtp.so", "libQnnSystem.so"], program=True))
    plan = check_program(device, kit / "infer", [kit / "qairt", kit.hexagon_tools], Job())
    assert faults(plan) == []
    assert {"lib/libQnnSystem.so", "dsp/libQnnHtpV68Skel.so", "dsp/libc++.so.1"} <= set(placed(plan))

    with pytest.raises(BadInput, match="is a library"):
        check_program(device, sample / "libother_skel.so", [], Job())
