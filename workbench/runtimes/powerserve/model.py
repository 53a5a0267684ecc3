"""Can PowerServe load this model folder, and how would it be converted for this chip?"""

import re
from collections.abc import Iterator, Mapping

from workbench.artifacts.kinds import Problem
from workbench.artifacts.source import Source
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Facts
from workbench.planning.wording import listed
from workbench.runtimes.powerserve.folders import PowerServeModel

_LLM_KEYS = (
    *("embed_dim", "ffn_dim", "n_layers", "n_attn_heads", "n_attn_kv_heads", "n_ctx", "vocab_size"),
    *("kv_dim", "head_size", "norm_eps", "rope_config"),
)
_CONVERTER_CHIPS = {39: "8295", 57: "8650", 69: "8750"}
"""By QNN's soc_model: the chips in tools/qnn_converter/soc_config.py."""
_CONVERTER_MODELS = {
    # As a folder's name has it, without punctuation: the converter's name, and chunks that stay under 2 GB.
    "llama321b": ("llama3_2_1b", 1),
    "llama318b": ("llama3_1_8b", 4),
    "llama27b": ("llama2_7b", 4),
    "mistral7b": ("mistral_7b", 4),
    "qwen27b": ("qwen2_7b", 4),
    "qwen257b": ("qwen2.5_7b", 4),
    "qwen2505b": ("qwen2.5_0.5b", 1),
    "smallthinker3b": ("smallthinker_3b", 2),
    "smallthinker05b": ("smallthinker_0.5b", 1),
}


def files_for(model: PowerServeModel, on_npu: bool) -> Mapping[str, Source]:
    return {path: file for path, file in model.files.items() if on_npu or not path.startswith("qnn/")}


def check(model: PowerServeModel, on_npu: bool) -> Iterator[Finding]:
    name, where = model.folder.name, (model.folder.path,)
    problems = [problem for problem in model.problems if on_npu or not problem.file.startswith("qnn/")]
    yield from (finding_for(problem, name, model.folder.path) for problem in problems)
    if model.architecture and (absent := [key for key in _LLM_KEYS if key not in model.llm_config]):
        title = f"{name}/model.json lacks {listed(absent)} in its llm_config"
        yield Finding("powerserve-config", Severity.ERROR, title, where, "Restore the file, or export the model again.")
    if on_npu and not model.has_qnn:
        title = f"{name} was not converted for the NPU: it has no qnn/config.json"
        yield Finding("model-file-invalid", Severity.ERROR, title, where, "Convert it, or run it on the CPU.")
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


def converter_command(model: PowerServeModel | None, facts: Facts) -> str | None:
    """To run in PowerServe's source, with the SDK's envsetup.sh sourced. None for a chip that it lacks."""
    soc = _CONVERTER_CHIPS.get(facts.soc_model.value or 0)
    if not soc:
        return None
    names = " ".join([model.folder.name, *(context.source.name for context in model.contexts)]) if model else ""
    clues = re.sub(r"[^a-z0-9 ]", "", names.lower())
    name, chunks = next((known for key, known in _CONVERTER_MODELS.items() if key in clues), ("MODEL_NAME", 1))
    family = "qwen" if model and model.architecture == "qwen2" else "llama"
    return (
        f"cd tools/qnn_converter && python converter.py --model-folder HF_MODEL_DIR --model-name {name}"
        f" --artifact-name {name} --system-prompt-file ./prompt/system_prompt_{family}.txt"
        f" --prompt-file ./prompt/lab_intro_{family}.md --batch-sizes 1 128 --n-model-chunks {chunks} --soc {soc}"
    )
