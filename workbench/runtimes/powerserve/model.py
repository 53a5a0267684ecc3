"""Checks that PowerServe can load a model folder."""

import re
from collections.abc import Iterator, Mapping

from workbench.artifacts.kinds import Problem
from workbench.artifacts.source import Source
from workbench.findings import Finding, Severity
from workbench.planning.wording import listed
from workbench.runtimes.powerserve.folders import PowerServeModel

_LLM_KEYS = (
    *("embed_dim", "ffn_dim", "n_layers", "n_attn_heads", "n_attn_kv_heads", "n_ctx", "vocab_size"),
    *("kv_dim", "head_size", "norm_eps", "rope_config"),
)


def files_for(model: PowerServeModel, on_npu: bool) -> Mapping[str, Source]:
    return {path: file for path, file in model.files.items() if on_npu or not path.startswith("qnn/")}


def check(model: PowerServeModel, on_npu: bool, convert: str | None) -> Iterator[Finding]:
    """Find what is wrong with the folder's files. `convert` is the command that makes the model for this chip."""
    name, where = model.folder.name, (model.folder.path,)
    problems = [problem for problem in model.problems if on_npu or not problem.file.startswith("qnn/")]
    # gguf_export.py removes bin/ when it ends well.
    if "vocab.gguf" in model.files and not model.weights and model.folder.child("bin").files(depth=2):
        fix = "Run it again, after the `git checkout` below, which cures its TypeError on Llama models."
        yield Finding(
            "model-file-invalid", Severity.ERROR, f"gguf_export.py did not finish {name}", where, fix, convert
        )
        return
    yield from (finding_for(problem, name, model.folder.path) for problem in problems)
    if model.architecture and (absent := [key for key in _LLM_KEYS if key not in model.llm_config]):
        title = f"{name}/model.json lacks {listed(absent)} in its llm_config"
        yield Finding("powerserve-config", Severity.ERROR, title, where, "Restore the file, or export the model again.")
    if on_npu and not model.has_qnn:
        title = f"{name} was not converted for the NPU: it has no qnn/config.json"
        fix = "Run it on the CPU. Or convert it, in PowerServe's source folder, with HF_MODEL set to its weights."
        yield Finding("model-file-invalid", Severity.ERROR, title, where, fix, convert)
    if not on_npu and model.weights and not model.runs_on_cpu:
        title = f"{name} has only its embedding table as GGUF, so it cannot run on the CPU"
        yield Finding("model-file-invalid", Severity.ERROR, title, where, "Use the NPU, or export the full weights.")
    elif not on_npu and model.weights and list(model.weights.tensor_types) == ["F32"]:
        title = f"The weights of {name} are all F32, on which PowerServe's CPU backend has crashed"
        yield Finding("model-file-invalid", Severity.WARNING, title, where, "Export it with -t q8_0.")


def finding_for(problem: Problem, folder_name: str, folder_path: str) -> Finding:
    is_settings = problem.file.endswith(("hparams.json", "workspace.json"))
    is_config = is_settings or bool(re.search("JSON|architecture", problem.what))
    doubt = Severity.NOTE if problem.what.startswith("unreadable") else Severity.WARNING
    return Finding(
        "powerserve-config" if is_config else "model-file-invalid",
        Severity.ERROR if problem.certain else doubt,
        f"{folder_name}/{problem}",
        (folder_path,),
        problem.fix,
    )
