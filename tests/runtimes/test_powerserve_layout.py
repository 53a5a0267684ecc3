import json
import shutil
from dataclasses import replace

import pytest

from tests.planning import table
from tests.planning.boards import faults, finding, placed, plan_for
from tests.planning.table import ARM, V68, sa8295
from workbench.findings import Severity
from workbench.setups.setup import Backend
from workbench.simulator.builders import context_binary, write_gguf
from workbench.simulator.kit import make_kit, write_powerserve_model


@pytest.fixture
def kit(tmp_path):
    return make_kit(tmp_path / "kit")


def generated(plan, name):
    return json.loads(next(file.content for file in plan.files if file.destination == f"{plan.folder}/{name}"))


def work_folder(kit, **hparams):
    """As `powerserve create` leaves it, with every arch's files."""
    work = kit / "proj"
    shutil.copytree(kit / "powerserve-sa8295/out", work / "bin")
    shutil.copytree(kit / "models/practice-8295", work / "main")
    shutil.copytree(kit.sdk / ARM, work / "qnn_libs")
    for file in kit.sdk.glob("lib/hexagon-*/unsigned/libQnnHtpV*"):
        shutil.copy(file, work / "qnn_libs")
    (work / "workspace.json").write_text('{"hparams_config": "hparams.json", "model_main": "main"}')
    (work / "hparams.json").write_text(json.dumps(hparams))
    return sa8295(kit, runtime=work, model=work, libs=(kit.hexagon_tools,))


def test_a_work_folder_is_built_from_a_build_and_a_model(kit):
    plan = plan_for("sa8295", sa8295(kit, threads=3, top_p=0.5, seed=7))
    assert generated(plan, "workspace.json")["model_main"] == "practice-8295"
    assert generated(plan, "hparams.json") == {"n_threads": 3, "sampler": {"top_p": 0.5, "seed": 7}}
    assert {"bin/powerserve-run", "practice-8295/qnn/kv/layer_0_key_0.raw"} <= set(placed(plan))
    assert (plan.model, plan.dsp_folder) == (f"{plan.folder}/practice-8295", f"{plan.folder}/qnn_libs")
    assert plan.env["LD_LIBRARY_PATH"].endswith("/qnn_libs:/system/lib64:/vendor/lib64")


def test_an_existing_work_folder_keeps_its_settings_and_loses_other_archs(kit):
    setup = work_folder(kit, batch_size=64, sampler={"top_k": 5, "penalty_repeat": 1.1})
    plan = plan_for("sa8295", replace(setup, top_k=9))
    assert faults(plan) == []
    assert generated(plan, "hparams.json") == {"batch_size": 64, "sampler": {"top_k": 9, "penalty_repeat": 1.1}}
    assert not any("V7" in path or "Prepare" in path for path in placed(plan))


def test_temperature_0_becomes_greedy_sampling_wherever_it_comes_from(kit):
    for setup in (sa8295(kit, temperature=0, top_k=40), work_folder(kit, sampler={"temperature": 0})):
        plan = plan_for("sa8295", setup)
        assert (faults(plan), generated(plan, "hparams.json")["sampler"]) == ([], {"temperature": 1, "top_k": 1})


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("hparams.json", '{"n_threads": "4"}'),
        ("hparams.json", '{"sampler": {"top_k": 0}}'),
        ("workspace.json", "{oops"),
        ("workspace.json", "{}"),
        ("main/model.json", '{"model_arch": "llama", "model_id": "a", "llm_config": {}}'),
        ("main/qnn/config.json", '{"graphs": []}'),
    ],
)
def test_json_that_powerserve_aborts_on(file, text, kit):
    setup = work_folder(kit)
    (setup.runtime / file).write_text(text)
    assert set(faults(plan_for("sa8295", setup))) == {"powerserve-config"}


def test_json_saved_by_powershell_is_staged_as_utf8(kit):
    file = kit / "models/practice-8295/model.json"
    original = json.loads(file.read_text())
    file.write_text(json.dumps(original), encoding="utf-16")
    assert generated(plan_for("sa8295", sa8295(kit)), "practice-8295/model.json") == original


def test_the_libraries_that_the_converter_left_in_the_model_serve(kit):
    for folder in (V68, ARM):
        shutil.copytree(kit.sdk / folder, kit / "models/practice-8295/qnn", dirs_exist_ok=True)
    assert faults(plan_for("sa8295", sa8295(kit, libs=(kit.hexagon_tools,)))) == []


@pytest.mark.parametrize(("runtime", "backend"), [("powerserve-cpu", Backend.AUTO), ("powerserve-arm32", Backend.CPU)])
def test_on_the_cpu_nothing_of_qnn_is_staged_or_checked(runtime, backend, kit):
    table.cut_short(kit / "models/practice-8295/qnn/practice_0.bin")
    plan = plan_for("kona", sa8295(kit, runtime=kit / runtime, backend=backend))
    assert (plan.backend, plan.findings) == (Backend.CPU, ())
    assert not any("qnn" in path for path in placed(plan))


def test_weights_that_hold_only_the_embeddings_run_only_on_the_npu(kit):
    write_gguf(kit / "models/practice-8295/ggml/weights.gguf", tensors={"token_embd.weight": ("Q8_0", (256, 256))})
    assert faults(plan_for("sa8295", sa8295(kit))) == []
    assert faults(plan_for("sa8295", sa8295(kit, backend=Backend.CPU))) == ["model-file-invalid"]


def test_a_draft_model_needs_the_npu_and_an_id_of_its_own(kit):
    setup = sa8295(kit, draft_model=write_powerserve_model(kit / "small+draft", context_binary()))
    plan = plan_for("sa8295", setup)
    assert (faults(plan), plan.draft_model) == ([], f"{plan.folder}/small-draft")
    assert generated(plan, "workspace.json")["model_draft"] == "small-draft"
    assert faults(plan_for("sa8295", replace(setup, backend=Backend.CPU))) == ["powerserve-config"]

    twin = plan_for("sa8295", replace(setup, draft_model=setup.model))
    assert (faults(twin), twin.draft_model) == (["powerserve-config"], f"{twin.model}-draft")


def test_build_options_come_with_the_cmake_line_and_are_a_note_without_the_cache(kit):
    wrong = finding(plan_for("sa8295", sa8295(kit, runtime=kit / "powerserve")), "powerserve-build-options")
    assert wrong.title == "PowerServe was built with HTPRPCPOLL, HMXPWRCFG and USE_DUMMY, which must be off on v68"
    for flag in ("ANDROID_ABI=arm64-v8a", "WITH_QNN=ON", "HTPRPCPOLL=OFF", "HMXPWRCFG=OFF", "USE_DUMMY=OFF"):
        assert flag in wrong.command

    (kit / "powerserve/CMakeCache.txt").unlink()
    (note,) = plan_for("sa8295", sa8295(kit, runtime=kit / "powerserve")).findings
    assert (note.cause, note.severity, note.command) == (wrong.cause, Severity.NOTE, wrong.command)


def test_a_model_for_another_chip_comes_with_the_converter_command(kit):
    model = write_powerserve_model(kit / "Llama-3.2-1B-PowerServe-QNN29-8G3", context_binary(arch=75, soc_model=57))
    found = finding(plan_for("sa8295", sa8295(kit, model=model)), "context-binary-incompatible")
    assert found.title == "The model was compiled for v75 (SM8650); this chip is v68"
    assert "--model-name llama3_2_1b --artifact-name llama3_2_1b" in found.command
    assert "--soc 8295" in found.command and "gguf_export.py" in found.command
