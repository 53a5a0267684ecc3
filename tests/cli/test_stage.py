import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.planning.plans import on_device
from workbench.simulator.builders import write_gguf
from workbench.simulator.kit import make_kit


@pytest.fixture
def kit(tmp_path):
    return make_kit(tmp_path)


@pytest.fixture
def stage(cli, kit):
    def run(*flags, model="practice-8295"):
        setup = ["--runtime", kit / "powerserve-sa8295", "--model", kit / f"models/{model}"]
        result = cli("stage", *setup, "--libs", kit.sdk, "--libs", kit.hexagon_tools, "--json", *flags)
        return result.exit_code, json.loads(result.stdout)

    return run


def states(result):
    return {file["state"] for file in result["files"]}


def test_every_file_is_listed_whether_or_not_it_is_sent(rig, stage):
    bench = rig("sa8295")
    code, dry = stage("--dry-run")
    assert (code, dry["sent_bytes"], states(dry), list(bench.tmp().iterdir())) == (0, 0, {"pending"}, [])

    code, first = stage()
    assert (code, first["sent_bytes"], states(first)) == (0, dry["pending_bytes"], {"sent"})
    assert "ADSP_LIBRARY_PATH" in first["env"]
    for file in first["files"]:
        assert Path(file["source"]).is_absolute()
        assert on_device(bench, file["destination"]).read_bytes() == Path(file["source"]).read_bytes()

    code, again = stage()
    assert (code, again["sent_bytes"], states(again)) == (0, 0, {"unchanged"})
    assert len(again["files"]) == len(first["files"])
    assert on_device(bench, f"{again['folder']}/run.sh").exists()
    assert [file["source"] for file in dry["files"]] == [file["source"] for file in again["files"]]


def test_an_error_stops_it_unless_forced(rig, stage):
    bench = rig("sa8295")
    code, result = stage(model="practice-8G3")
    assert (code, result["findings"][0]["cause"]) == (1, "context-binary-incompatible")
    assert list(bench.tmp().iterdir()) == []
    code, result = stage("--force", model="practice-8G3")
    assert (code, states(result)) == (0, {"sent"})


def test_several_devices_each_get_their_own_result(rig, stage):
    bench = rig("sa8295", "sm8750", "sa8295")
    assert stage()[0] == 2
    code, results = stage("--all")
    sent = {result["serial"]: bool(result["sent_bytes"]) for result in results}
    assert (code, [sent[serial] for serial in bench.serials]) == (1, [True, False, True])

    bench.unplug(2, after_bytes=100)
    code, (kept, lost) = stage("-s", bench.serials[0], "-s", bench.serials[2])
    assert (code, states(kept)) == (3, {"unchanged"})
    assert "Lost the connection" in lost["error"]["title"]


def test_all_means_all_whatever_the_environment_names(rig, stage, monkeypatch):
    monkeypatch.setenv("ANDROID_SERIAL", rig("sa8295", "sa8295").serials[0])
    assert len(stage("--all", "--dry-run")[1]) == 2


def test_clean_keeps_a_stored_model_that_a_setup_names_and_knows_a_setup_by_its_name(rig, cli, kit, tmp_path):
    bench, model = rig("sm8750"), tmp_path / "big.gguf"
    write_gguf(model, tensors={"blk.0.ffn_up.weight": ("Q4_0", (1024, 1024))})
    runtime = f"runtime = '{kit / 'llama.cpp'}'"
    Path("workbench.toml").write_text(f"[setups.'modèle']\n{runtime}\nmodel = '{model}'", encoding="utf-8")
    assert cli("stage", "modèle").exit_code == 0
    (stored,) = bench.tmp().glob("workbench/store/*")
    on_the_device = f"device:data/local/tmp/workbench/store/{stored.name}"
    assert cli("stage", "--runtime", kit / "llama.cpp", "--model", on_the_device).exit_code == 0
    assert cli("clean", "modèle", "--unused").exit_code == 0
    assert stored.exists() and len(list(bench.tmp().glob("workbench/setups/*"))) == 1


def test_clean_frees_only_when_asked(cli):
    def clean(*words):
        return cli("--simulate", "-s", "simulated-phone", "clean", *words)

    assert "✓ Staged phone (SIMULATED)" in cli("--simulate", "stage", "phone").stdout
    assert cli("--simulate", "run", "phone", "-p", "Hi").exit_code == 0
    shown = clean().stdout
    assert ("Nothing was removed" in shown, "prompts" in shown, " \n" in shown) == (True, False, False)
    used = json.loads(clean("--json").stdout)["used_bytes"]
    assert (clean("phnoe").exit_code, used > 0) == (2, True)
    result = json.loads(clean("--all", "--json").stdout)
    assert (result["freed_bytes"], result["used_bytes"]) == (used, 0)


def test_staging_loads_neither_http_nor_the_diagnosis_engine():
    program = "import sys, workbench.cli.stage, workbench.device.adb.hub; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"http.client", "workbench.diagnosis.engine", "workbench.logs.capture"} & set(loaded)
