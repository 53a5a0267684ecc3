"""How a model is made for PowerServe, and the next command from each state on the way.

Hugging Face weights → converter.py → QNN context binaries → gguf_export.py --qnn-path → a model folder.
The commands follow PowerServe's source at 0ec6d64, and run in its source folder.
"""

import re
from dataclasses import dataclass
from shlex import quote
from typing import ClassVar

from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import ContextBinary, ModelFolder, Problem
from workbench.artifacts.source import Folder
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Facts
from workbench.runtimes.runtime import Instructions

_CHIPS = {39: "8295", 57: "8650", 69: "8750"}
"""By QNN's soc_model: the chips in tools/qnn_converter/soc_config.py."""
_MODELS = {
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
_ASK_FOR_WEIGHTS = '"${HF_MODEL:?set it to the full path of the folder of safetensors weights}"'
_ASK_FOR_NAME = '"${MODEL_NAME:?set it to a name in tools/qnn_converter/model_params.py}"'
_WHERE = "Run the commands in PowerServe's source folder, on x86-64 Linux."


@dataclass(frozen=True, kw_only=True)
class ConverterFolder(ModelFolder):
    """What converter.py leaves: its output, or with no contexts, the build folder of a run that did not end."""

    kind: ClassVar[str] = "powerserve-converter-folder"
    noun: ClassVar[str] = "PowerServe conversion"

    def summary(self) -> list[str]:
        return ["the NPU's half of a model" if self.contexts else "unfinished"]


def read_converter_folder(folder: Folder) -> ConverterFolder | None:
    files = folder.files()
    if any(name.startswith("config_batch_") for name in files):
        return ConverterFolder(folder=folder, problems=(Problem("model.json", "missing: this is the build folder"),))
    if "config.json" not in files or not any(name.endswith(".raw") for name in folder.child("kv").files()):
        return None
    binaries = (identify(file) for name, file in files.items() if name.endswith(".bin"))
    contexts = tuple(found for found in binaries if isinstance(found, ContextBinary))
    problem = Problem("model.json", "missing", "PowerServe's tools/gguf_export.py --qnn-path makes the rest.")
    return ConverterFolder(folder=folder, files=files, contexts=contexts, problems=(problem,)) if contexts else None


def can_convert_for(facts: Facts) -> bool:
    return facts.soc_model.value in _CHIPS


def from_nothing(facts: Facts) -> Instructions:
    """Give the steps that fetch and convert a small model, which needs no account."""
    if not can_convert_for(facts):
        return Instructions("PowerServe's converter knows only SA8295, SM8650 and SM8750. Choose another route.")
    repository, folder = "Qwen/Qwen2.5-0.5B-Instruct", "Qwen2.5-0.5B-Instruct"
    text = (
        f"A model takes two steps: converter.py compiles it for the NPU, which can take hours, and gguf_export.py "
        f"adds the rest. {_WHERE} They need the unpacked QAIRT SDK in QNN_SDK_ROOT, set up as its own guide says. "
        f"These convert {folder}, which needs no account. A Llama needs one at Hugging Face."
    )
    download = f"git lfs install && git clone https://huggingface.co/{repository}"
    return Instructions(text, (download, f'HF_MODEL="$PWD/{folder}"', *commands(facts, folder, '"$HF_MODEL"')))


def commands(facts: Facts, clues: str, weights: str = _ASK_FOR_WEIGHTS, converted: str | None = None) -> list[str]:
    """List the commands that make a model. `clues` are names that may tell which; `converted` skips a step."""
    words = re.sub(r"[^a-z0-9 ]", "", clues.lower())
    known, chunks = next((model for key, model in _MODELS.items() if key in words), (None, 1))
    label, soc = known or "model", _CHIPS.get(facts.soc_model.value or 0, "npu")
    is_qwen = bool(known and known.startswith(("qwen", "smallthinker")))
    family = "qwen" if is_qwen else "llama"
    # The two scripts need different versions of protobuf, so each has its own environment.
    convert = [
        "python3 -m venv venv-qnn && . venv-qnn/bin/activate && pip install -r tools/qnn_converter/requirements.txt",
        '. "${QNN_SDK_ROOT:?set it to the unpacked QAIRT SDK}/bin/envsetup.sh"',
        f"(cd tools/qnn_converter && python converter.py --model-folder {weights} --model-name {known or _ASK_FOR_NAME}"
        f" --artifact-name {label.replace('.', '_')} --system-prompt-file ./prompt/system_prompt_{family}.txt"
        f" --prompt-file ./prompt/lab_intro_{family}.md --batch-sizes 1 128 --n-model-chunks {chunks}"
        f" --output-folder ../../{label}-qnn --soc {soc})",
    ]
    # At 0ec6d64 this script raises a TypeError for Llama and Mistral. Its earlier version does not.
    mend = [] if is_qwen else ["git checkout b50d240 -- tools/convert_hf_to_gguf/convert_hf_to_gguf.py"]
    export = [
        "python3 -m venv venv-gguf && . venv-gguf/bin/activate && pip install -r requirements.txt",
        *mend,
        f"python tools/gguf_export.py -m {weights} --qnn-path {quote(converted or f'{label}-qnn')}"
        f" --model-id {label} -o {label}-{soc}",
        f"workbench bringup --model {label}-{soc}",
    ]
    return export if converted else [*convert, *export]


def command_for(model: ModelFolder, facts: Facts) -> str | None:
    """Give the commands that make the same model for this chip. None if the converter does not know the chip."""
    return "\n".join(commands(facts, _names(model))) if can_convert_for(facts) else None


def next_step(folder: Folder, found: ConverterFolder | None, facts: Facts) -> Finding | None:
    """Say how to go on from a folder that is on its way to being a model. None if it is no such folder."""
    files = folder.files()
    if found and found.contexts:
        title = f"{folder.name} is the converter's output, which is half of a model"
        fix = "gguf_export.py adds the tokenizer and the embeddings. Set HF_MODEL to the weights that you converted."
        lines = commands(facts, _names(found), converted=folder.path)
    elif found:
        title = f"{folder.name} is the converter's build folder, and not its output"
        fix = "If the converter ended well, give its --output-folder. If not, run it again."
        lines = commands(facts, " ".join(folder.files(depth=2)))
    elif "config.json" in files and any(name.endswith(".safetensors") for name in files):
        title, fix = f"{folder.name} holds a model's weights, which have yet to be converted", "That takes two steps."
        lines = commands(facts, folder.name, weights=quote(folder.path))
    else:
        return None
    if not (can_convert_for(facts) or (found and found.contexts)):
        return Finding("model-file-invalid", Severity.ERROR, title, (folder.path,), from_nothing(facts).text)
    return Finding("model-file-invalid", Severity.ERROR, title, (folder.path,), f"{fix} {_WHERE}", "\n".join(lines))


def _names(model: ModelFolder) -> str:
    return " ".join([model.folder.name, *(context.source.name for context in model.contexts)])
