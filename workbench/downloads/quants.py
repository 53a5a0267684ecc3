"""Which of a repository's files `hf:ORG/REPO[:QUANT]` means. The rules are llama.cpp's, but for the default."""

import posixpath
import re
from collections.abc import Sequence

from workbench.artifacts.gguf import part_names
from workbench.errors import BadInput
from workbench.setups.location import HubModel
from workbench.setups.setup import Backend
from workbench.text import nearest

_BEST = "Q4_0"
"""The NPU and OpenCL have always had kernels for it, and ARM CPUs repack it to run faster."""
_NOT_MODELS = ("mmproj", "imatrix", "mtp-", "dflash-", "eagle3-", "dspark-")
_SPLIT = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_QUANT = re.compile(r"(?:^|[-./])((?:[IT]?Q\d|B?F\d\d|MXFP\d)\w*)(?=[.-])", re.IGNORECASE)
_MOST_LISTED = 30


def choose_files(model: HubModel, names: Sequence[str], backend: Backend) -> list[str]:
    """Return the model's file, or each part of a split one. Raises BadInput, which lists what there is."""
    if model.file:
        matches = [name for name in names if name.lower() == model.file.lower()]
        if not matches:
            remedy = nearest(model.file, names[:_MOST_LISTED]) or "It has no GGUF files."
            raise BadInput(f"{model.repo} has no GGUF file {model.file}", remedy)
        return _whole(model, _parts(model.file if model.file in matches else matches[0]), names)
    models = model_files(names)
    if not models:
        remedy = f"Look on the hub for a repository of GGUF files, such as {model.repo.partition('/')[2]}-GGUF."
        raise BadInput(f"{model.repo} has no GGUF model", remedy)
    for quant in [model.quant] if model.quant else _defaults(backend):
        for parts in models:
            if _has_quant(parts[0], quant):
                return _whole(model, parts, names)
    if model.quant:
        quants = dict.fromkeys(found[-1] if (found := _QUANT.findall(first)) else first for first, *_ in models)
        raise BadInput(f"{model.repo} has no {model.quant} file", f"It has: {', '.join(list(quants)[:_MOST_LISTED])}.")
    return _whole(model, models[0], names)


def is_exact(model: HubModel, name: str) -> bool:
    """Whether this file would be chosen whatever else the repository holds."""
    return bool(model.file or model.quant) or _has_quant(name, _BEST)


def model_files(names: Sequence[str]) -> list[list[str]]:
    """Group files into models, leaving out those that only go with a model, such as image encoders."""
    models = (name for name in names if not any(word in posixpath.basename(name) for word in _NOT_MODELS))
    return [_parts(name) for name in models if not (split := _SPLIT.search(name)) or int(split[1]) == 1]


def _defaults(backend: Backend) -> tuple[str, ...]:
    if backend in (Backend.CPU, Backend.VULKAN):
        return _BEST, "Q4_K_M", "Q8_0"
    return _BEST, "Q8_0", "MXFP4", "Q4_K_M"


def _has_quant(name: str, quant: str) -> bool:
    """It must be a whole word of the path, so that F16 is not BF16."""
    return bool(re.search(rf"(?:^|[-./]){re.escape(quant)}[.-]", name, re.IGNORECASE))


def _parts(name: str) -> list[str]:
    split = _SPLIT.search(name)
    return (split and part_names(name, int(split[2]))) or [name]


def _whole(model: HubModel, parts: list[str], names: Sequence[str]) -> list[str]:
    if missing := sorted(set(parts).difference(names)):
        raise BadInput(f"{model.repo} lacks {missing[0]}, a part of this model", "Choose another quantisation.")
    return parts
