"""`doctor` and `inspect` on a folder that is meant for some other runtime."""

import json
import shutil
import zipfile

import pytest

from tests.artifacts.pte import pte
from workbench.simulator.builders import elf
from workbench.simulator.kit import practice_kit

STUB, SKEL = "libQnnHtpV79Stub.so", "libQnnHtpV79Skel.so"


@pytest.fixture
def folder(tmp_path):
    folder, sdk = tmp_path / "app", practice_kit().sdk / "lib"
    folder.mkdir()
    for name in ("libQnnHtp.so", "libQnnSystem.so", STUB):
        shutil.copy(sdk / "aarch64-android" / name, folder)
    shutil.copy(sdk / "hexagon-v79/unsigned" / SKEL, folder)
    (folder / "model.pte").write_bytes(pte(arch=79, soc_model=69))
    return folder


@pytest.fixture(params=[("--soc", "sm8750"), ("--simulate", "-s", "simulated-phone")], ids=["chip", "device"])
def errors(cli, request):
    def check(*words):
        result = cli("doctor", *words, *request.param, "--json")
        causes = [each["cause"] for each in json.loads(result.stdout)["findings"] if each["severity"] == "error"]
        assert result.exit_code == int(bool(causes))
        return causes

    return check


def test_a_sound_folder_passes_however_it_is_named(errors, folder):
    assert errors(folder) == errors("--runtime", folder) == errors("--libs", folder) == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.pte", pte(arch=75, soc_model=57), "context-binary-incompatible"),
        ("model.pte", pte(arch=79, soc_model=69)[:-9], "model-file-invalid"),
        (SKEL, None, "skel-not-found"),
        (STUB, None, "stub-load-failed"),
        ("libc++.so.1", elf(soname="libc++.so.1"), "dsp-dependency-missing"),
        (
            SKEL,
            elf("v79", soname=SKEL, exports=["qnn_skel_handle_invoke"], strings=["v2.1.0.123456789012"]),
            "stub-skel-mismatch",
        ),
    ],
    ids=["other chip", "cut off", "no skel", "no stub", "ARM libc++", "other build"],
)
def test_each_fault_is_named_and_no_sdk_stands_in(errors, folder, monkeypatch, name, content, cause):
    monkeypatch.setenv("QNN_SDK_ROOT", str(practice_kit().sdk))
    (folder / name).write_bytes(content) if content else (folder / name).unlink()
    assert errors(folder) == [cause]


def test_an_apk_is_checked_by_its_arm64_libraries_and_its_assets(errors, folder):
    with zipfile.ZipFile("app.apk", "w") as apk:
        apk.writestr("lib/x86_64/libQnnHtp.so", elf("x86_64", soname="libQnnHtp.so"))
        for path in folder.glob("*.so"):
            apk.write(path, f"lib/arm64-v8a/{path.name}")
        apk.writestr("assets/model.pte", pte(arch=75, soc_model=57))
    assert errors("app.apk") == ["context-binary-incompatible"]


def test_a_folder_on_the_device_has_its_pte_checked(rig, cli, folder):
    (folder / "model.pte").write_bytes(pte(arch=75, soc_model=57))
    shutil.copytree(folder, rig("sm8750").tmp() / "app")
    result = cli("doctor", "--on-device", "app", "--json")
    assert json.loads(result.stdout)["findings"][0]["cause"] == "context-binary-incompatible"


def test_inspect_says_what_disagrees_with_no_chip_at_all(cli, folder):
    assert not any(each["problems"] for each in json.loads(cli("inspect", folder, "--json").stdout))
    (folder / SKEL).unlink()
    (folder / "model.pte").write_bytes(pte(arch=75, soc_model=57))
    shown = cli("inspect", folder).stdout
    assert "calls a v79 skel, and there is none here" in shown
    assert "model.pte is for v75, but the libraries are for v79" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [(("app", "--soc", "SM0001"), "not in the SoC table"), ((".", "--soc", "SM8750"), "holds nothing for the NPU")],
)
def test_bad_input(cli, folder, tmp_path, monkeypatch, words, message):
    (tmp_path / "empty/app").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "empty")
    result = cli("doctor", *words)
    assert result.exit_code == 2 and message in result.stderr


def test_a_bundle_has_its_config_checked_against_the_newest_sdk(errors):
    bundle, sdks = practice_kit() / "models/practice-genie-8G4", practice_kit() / "qairt"
    assert errors(bundle, "--libs", sdks) == []
    (bundle / "htp_backend_ext_config.json").write_text('{"devices": [{"soc_model": <TODO>}]}')
    assert errors(bundle, "--libs", sdks) == ["genie-config"]


def test_each_program_is_listed_once_and_android_serial_is_no_obstacle(cli, folder, monkeypatch):
    monkeypatch.setenv("ANDROID_SERIAL", "1A2B3C")
    (folder / "runner").write_bytes((practice_kit() / "fastrpc-sample/conv3x3").read_bytes())
    tree = json.loads(cli("doctor", folder, "--soc", "SM8750", "--json").stdout)["tree"]
    assert [node["name"] for node in tree].count("runner") == 1
    assert cli("-s", "1A2B3C", "doctor", folder, "--soc", "SM8750").exit_code == 2
