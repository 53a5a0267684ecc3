import json
import shutil

import pytest

from tests.artifacts.helpers import LFS_POINTER, write
from workbench.artifacts import models
from workbench.errors import BadInput
from workbench.runtimes.registry import read_model
from workbench.simulator.builders import context_binary, elf, write_gguf
from workbench.simulator.kit import write_powerserve_model

FILES = {
    "model.json",
    "vocab.gguf",
    "ggml/weights.gguf",
    "qnn/config.json",
    "qnn/practice_0.bin",
    "qnn/kv/layer_0_key_0.raw",
    "qnn/kv/layer_0_value_0.raw",
}


def open_model(path):
    return models.open_model(path, read_model)


@pytest.fixture
def folder(tmp_path):
    return write_powerserve_model(tmp_path / "model", context_binary(arch=75))


def faults(folder):
    return [str(problem) for problem in open_model(folder).problems]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_model_is_the_files_that_its_config_names(folder):
    write(folder / "qnn/left-over.bin", context_binary(arch=68))
    write(folder / "qnn/lmhead.bin", context_binary(arch=75))
    edit(folder / "qnn/config.json", embeddings=[{"model_path": "./lmhead.bin"}] * 2)
    model = open_model(folder)
    assert set(model.files) == FILES | {"qnn/lmhead.bin"}
    assert [context.hexagon_arch for context in model.contexts] == ["v75", "v75"]
    assert (model.problems, model.recoded, model.npu_tokens, model.runs_on_cpu) == ((), {}, 1916, True)


def test_all_faults_are_reported_at_once(folder):
    write(folder / "ggml/weights.gguf", LFS_POINTER)
    write(folder / "qnn/practice_0.bin", context_binary(arch=75)[:5000])
    (folder / "vocab.gguf").unlink()
    shutil.rmtree(folder / "qnn/kv")
    assert faults(folder) == [
        "vocab.gguf is missing",
        "ggml/weights.gguf is a Git LFS pointer, not the 513 MB file itself",
        "qnn/practice_0.bin is a QNN context binary that is cut off: it lacks the last 3.2 kB of 8.2 kB",
        "qnn/kv/layer_0_key_0.raw is missing (so is 1 more)",
    ]
    assert open_model(folder).contexts[0].hexagon_arch == "v75"


def test_a_model_without_qnn_files_is_for_the_cpu(folder):
    shutil.rmtree(folder / "qnn")
    model = open_model(folder)
    assert (model.has_qnn, model.problems) == (False, ())


def test_weights_that_hold_only_embeddings_do_not_run_on_the_cpu(folder):
    write_gguf(folder / "ggml/weights.gguf", tensors={"token_embd.weight": ("Q8_0", (32, 2))})
    assert not open_model(folder).runs_on_cpu


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_saved_on_windows_is_read_and_recoded_for_the_device(folder, encoding):
    config = folder / "qnn/config.json"
    content = config.read_text().replace("\n", "\r\n")
    config.write_bytes(content.encode(encoding))
    model = open_model(folder)
    assert (set(model.files), model.problems) == (FILES, ())
    assert model.recoded == {"qnn/config.json": content.encode()}


def test_whole_numbers_may_have_a_point_as_they_may_for_powerserve(folder):
    for path in (folder / "model.json", folder / "qnn/config.json"):
        path.write_text(json.dumps(json.loads(path.read_text(), parse_int=float)))
    model = open_model(folder)
    assert (set(model.files), model.problems) == (FILES, ())


def test_an_architecture_that_only_a_fork_could_know_is_no_certain_fault(folder):
    edit(folder / "model.json", model_arch="Llama")
    (problem,) = open_model(folder).problems
    assert not problem.certain and "Did you mean llama?" in problem.fix


def test_names_in_another_case_are_found_under_the_names_that_powerserve_asks_for(folder):
    (folder / "model.json").rename(folder / "Model.JSON")
    (folder / "qnn").rename(folder / "QNN")
    assert set(open_model(folder).files) == FILES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n"graphs": [,]}', "line 2"),
        ("{}", "missing required field `graphs`"),
        ('{"graphs": [{"model_path": 3}]}', "graphs[0].model_path"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["syntax", "absent key", "wrong type", "deep"],
)
def test_bad_json_names_the_file_and_the_place(folder, content, cause):
    (folder / "qnn/config.json").write_text(content)
    (fault,) = faults(folder)
    assert fault.startswith("qnn/config.json is not the JSON") and cause in fault


@pytest.mark.parametrize("path", ["../../secret.bin", "/secret.bin"])
def test_a_config_cannot_name_a_file_outside_its_folder(folder, path):
    write(folder.parent / "secret.bin", context_binary())
    edit(folder / "qnn/config.json", embeddings=[{"model_path": path}])
    model = open_model(folder)
    assert set(model.files) == FILES
    assert [problem.what for problem in model.problems] == ["missing"]


@pytest.mark.parametrize(
    ("name", "hints"),
    [
        ("Llama-3.2-1B-PowerServe-QNN29-8G3", [("v75", "SM8650", (2, 29))]),
        ("qwen-powerserve-8gen4", [("v79", "SM8750", None)]),
        ("llama-sa8295", [("v68", "SA8295", None)]),
        ("llama-8G32-q8g4", []),
    ],
)
def test_the_folder_name_is_a_hint(folder, name, hints):
    model = open_model(folder.rename(folder.with_name(name)))
    assert [(hint.hexagon_arch, hint.soc, hint.sdk) for hint in model.hints] == hints


def test_one_bundled_skel_is_a_hint_and_two_are_none(folder):
    write(folder / "qnn/libQnnHtpV73Skel.so", elf("v73", exports=["qnn_skel_handle_invoke"]))
    assert [hint.hexagon_arch for hint in open_model(folder).hints] == ["v73"]
    write(folder / "qnn/libQnnHtpV68Skel.so", elf("v68", exports=["qnn_skel_handle_invoke"]))
    assert open_model(folder).hints == ()


def test_a_work_folder(folder):
    workspace = {"model_main": "model", "model_draft": "absent", "hparams_config": "hparams.json"}
    write(folder.parent / "workspace.json", json.dumps(workspace).encode())
    write(folder.parent / "hparams.json", b'{"n_threads": 2}')
    work = open_model(folder.parent)
    assert (set(work.main.files), work.draft, work.hparams) == (FILES, None, {"n_threads": 2})
    assert [str(problem) for problem in work.problems] == ["absent is named in workspace.json, but missing"]


def test_a_folder_of_models_is_refused_with_the_name_of_one(folder):
    with pytest.raises(BadInput, match="is not a model") as refusal:
        open_model(folder.parent)
    assert refusal.value.remedy == "Name the model in it, such as model."


def test_the_model_json_of_another_program_is_not_powerserves(tmp_path):
    write(tmp_path / "model.json", b'{"format": "layers-model"}')
    with pytest.raises(BadInput, match="is not a model"):
        open_model(tmp_path)
