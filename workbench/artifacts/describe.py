"""An artifact in words, and as the record that `inspect --json` prints."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from workbench import text
from workbench.artifacts.cpu_features import required_features
from workbench.artifacts.inspect import path_of
from workbench.artifacts.kinds import (
    Archive,
    Artifact,
    Broken,
    CMakeCache,
    ContextBinary,
    Elf,
    ExecuTorchModel,
    Gguf,
    Mark,
    ModelFolder,
    Role,
    Unknown,
    WindowsBinary,
    dotted,
)

ChipName = Callable[[int], str]
"""The name of the chip that QNN gives a number, or "" if it is not known."""

MACHINES = {"hexagon": "Hexagon", "aarch64": "ARM64", "arm": "32-bit ARM", "x86_64": "x86-64"}
_ROLES = {
    Role.QNN_BACKEND: "QNN NPU backend",
    Role.QNN_SYSTEM: "QNN system library",
    Role.QNN_STUB: "QNN stub",
    Role.QNN_SKEL: "QNN library for the NPU (skel)",
    Role.QNN_DSP_BACKEND: "QNN backend for the DSP",
    Role.QNN_PREPARE: "QNN graph compiler",
    Role.QNN_OTHER: "QNN library",
    Role.GGML_SKEL: "llama.cpp library for the NPU (skel)",
    Role.SKEL: "library for the DSP (skel)",
    Role.FASTRPC: "link from the CPU to the DSP (FastRPC)",
    Role.FASTRPC_SHELL: "DSP start-up program (FastRPC shell)",
    Role.OBJECT: "object file",
}
_ABILITIES = {
    Mark.OPENS_QNN: "QNN",
    Mark.GGML_HEXAGON: "the NPU",
    Mark.GGML_OPENCL: "OpenCL",
    Mark.GGML_VULKAN: "Vulkan",
}
_ALWAYS_PRESENT = ("machine", "hexagon_arch", "build_id", "needs", "soc_model", "vtcm_mb")
_TARGET = ("hexagon_arch", "build_id", "soc_model", "vtcm_mb")
_BUILD_OPTIONS = ("POWERSERVE_", "ANDROID_ABI", "ANDROID_PLATFORM", "CMAKE_BUILD_TYPE", "BUILD_SHARED_LIBS")
_GGML_BACKENDS = ("GGML_HEXAGON", "GGML_OPENCL", "GGML_VULKAN", "GGML_QNN", "GGML_OPENMP", "GGML_BACKEND_DL")
_NOT_RECORDED = "unknown: this header is of a version that gives no arch, SoC or VTCM size"


def platform(elf: Elf) -> str:
    """Name what a file is built for, such as "Hexagon v68" or "ARM64 Android"."""
    system = {"android": "Android", "linux": "Linux"}.get(elf.os or "")
    return _joined(" ", MACHINES.get(elf.machine, elf.machine), elf.hexagon_arch, system)


def archs(contexts: Iterable[ContextBinary]) -> str:
    """The archs that context binaries were compiled for, such as "v73"."""
    return ", ".join(sorted({context.hexagon_arch or "arch unknown" for context in contexts})) or "arch unknown"


def summary(found: Artifact) -> str:
    """Sum an artifact up in one line."""
    match found:
        case Elf():
            return _joined(" · ", _role(found), platform(found), found.sdk and f"SDK {dotted(found.sdk)}")
        case WindowsBinary():
            return _joined(" · ", "Windows build", MACHINES.get(found.machine or ""), found.build_id)
        case ContextBinary():
            vtcm = found.vtcm_mb and f"{found.vtcm_mb} MB VTCM"
            sdk = found.sdk and f"SDK {dotted(found.sdk)}"
            return _joined(" · ", "QNN context binary", found.hexagon_arch or "arch unknown", vtcm, sdk)
        case ExecuTorchModel(contexts=(first, *_)):
            return summary(first).replace("QNN context binary", "ExecuTorch model for the NPU")
        case ExecuTorchModel():
            return "ExecuTorch model" + (", too large to read" if found.methods is None else ", not for the NPU")
        case Gguf():
            mostly = next(iter(found.tensor_types), "no weights")
            return _joined(" · ", "GGUF model", found.architecture, mostly, text.size(found.size))
        case ModelFolder():
            return _joined(" · ", found.noun, *found.summary())
        case CMakeCache():
            return "CMake build options"
        case Archive():
            return "an archive that holds no programs or libraries"
        case Broken():
            return found.what
        case Unknown():
            return found.looks_like or "not a library, a program or a model that Workbench knows"


def problems(found: Artifact) -> list[tuple[str, str]]:
    """List what is wrong with an artifact, each with its fix."""
    match found:
        case Broken():
            return [(f"{found.source.name} is {found.what}", found.fix)]
        case Gguf():
            return [(f"{name} is missing", "Put all the parts in one folder.") for name in found.missing]
        case ModelFolder():
            return [(str(problem), problem.fix) for problem in found.all_problems()]
    return []


def details(found: Artifact, chip_name: ChipName) -> list[tuple[str, str]]:
    """List what the summary leaves out, as labelled rows."""
    return [(label, str(value)) for label, value in _details(found, chip_name) if value]


def _details(found: Artifact, chip_name: ChipName) -> Iterator[tuple[str, object]]:
    match found:
        case Elf():
            yield "soname", found.soname
            yield "build id", found.build_id
            yield "needs", ", ".join(found.needs)
            yield "rpath", ":".join(found.rpaths)
            yield "built for", found.android_api and f"Android API {found.android_api}"
            yield "built for", found.glibc and f"glibc {dotted(found.glibc)} or later"
            yield "CPU features", ", ".join(required_features(found))
            yield "can use", ", ".join(_ABILITIES[mark] for mark in sorted(found.marks) if mark in _ABILITIES)
        case ContextBinary():
            yield "arch", None if found.hexagon_arch else _NOT_RECORDED
            yield "SoC", _soc(found.soc_model, chip_name)
            yield "build id", found.build_id
            yield "API", found.backend_api and f"backend {dotted(found.backend_api)}"
            yield "graphs", ", ".join(found.graphs)
        case ExecuTorchModel():
            yield "methods", ", ".join(found.methods or ())
            yield "backends", ", ".join(found.backends)
            yield "context", found.context_length and text.counted(found.context_length, "token")
            yield "NPU parts", len(found.contexts) > 1 and len(found.contexts)
            for context in found.contexts[:1]:
                yield from _details(context, chip_name)
        case Gguf():
            yield "name", found.model_name
            yield "tensors", ", ".join(f"{kind} {text.size(size)}" for kind, size in found.tensor_types.items())
            yield "layers", found.layers
            yield "context", found.context_length and text.counted(found.context_length, "token")
            yield "vocabulary", found.vocabulary and text.counted(found.vocabulary, "token")
            if values := found.kv_values_per_token:
                yield "KV cache", f"{'up to ' if found.sliding_window else ''}{text.size(2 * values)} a token in F16"
            yield "chat", "has a template" if found.has_chat_template else "no template"
            yield "parts", found.split_count > 1 and f"{len(found.parts)} of {found.split_count}"
        case ModelFolder():
            yield "SoC", _soc(_target(found.contexts).get("soc_model"), chip_name)
            yield from found.details()
        case CMakeCache():
            for name, value in sorted(found.options.items()):
                yield name, (name.startswith(_BUILD_OPTIONS) or name in _GGML_BACKENDS) and value
        case Broken():
            yield "header", found.header and summary(found.header)


def record(found: Artifact) -> dict[str, Any]:
    """Make the JSON record. All have the same first keys, which are null where they do not apply."""
    common = {"path": path_of(found), "kind": found.kind, **dict.fromkeys(_ALWAYS_PRESENT)}
    told = {"summary": summary(found), "problems": [problem for problem, _ in problems(found)]}
    return common | told | _own_fields(found)


def _own_fields(found: Artifact) -> dict[str, Any]:
    match found:
        case ModelFolder():
            return _target(found.contexts) | found.record()
        case ExecuTorchModel():
            contexts = {"contexts": [record(context) for context in found.contexts], "size": found.source.size}
            return _plain_fields(found) | _target(found.contexts) | contexts
        case Gguf():
            return _plain_fields(found, but=("tensors",)) | {
                "parts": [part.path for part in found.parts],
                "size": found.size,
                "whole": found.whole,
                "tensor_types": found.tensor_types,
            }
        case Broken():
            return _target([found.header] if found.header else ()) | {
                "size": found.source.size,
                "whole": False,
            }
        case Elf():
            return _plain_fields(found) | {"marks": sorted(found.marks), "size": found.source.size}
    return _plain_fields(found) | {"size": found.source.size}


def _plain_fields(value: Any, but: tuple[str, ...] = ()) -> dict[str, Any]:
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {
        name: dotted(field) if isinstance(field, tuple) and field and isinstance(field[0], int) else field
        for name, field in fields.items()
        if name not in ("source", *but)
    }


def _target(contexts: Iterable[ContextBinary]) -> dict[str, Any]:
    """What all of a model's context binaries agree on, and the most VTCM that any wants."""
    values = {key: {getattr(context, key) for context in contexts} - {None} for key in _TARGET}
    return {key: max(found) for key, found in values.items() if len(found) == 1 or (found and key == "vtcm_mb")}


def _soc(number: int | None, chip_name: ChipName) -> str | None:
    if not number:
        return None if number is None else "not set when it was compiled"
    return f"{name} (QNN model {number})" if (name := chip_name(number)) else f"QNN model {number}"


def _role(elf: Elf) -> str:
    if elf.stub_arch:
        return f"QNN link to a {elf.stub_arch} NPU (stub)"
    if elf.role in (Role.PROGRAM, Role.LIBRARY):
        maker = "PowerServe" if Mark.POWERSERVE in elf.marks else "llama.cpp" if Mark.LLAMA_CPP in elf.marks else ""
        return _joined(" ", maker, elf.role)
    return _ROLES.get(elf.role, elf.role)


def _joined(separator: str, *parts: object) -> str:
    return separator.join(str(part) for part in parts if part)
