"""PowerServe's model folders and work folders: the files that it will open, and what is wrong with them."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeVar

import msgspec

from workbench import storage, text
from workbench.artifacts import describe
from workbench.artifacts.identify import MOST_TEXT_BYTES, identify
from workbench.artifacts.kinds import (
    Broken,
    ContextBinary,
    Elf,
    Flaw,
    Gguf,
    Hint,
    ModelFolder,
    Problem,
    Role,
    dotted,
)
from workbench.artifacts.scan import identify_all
from workbench.artifacts.source import DeviceFile, Folder, Source
from workbench.job import Job

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=1024)]

MOST_KV_FILES = 1 << 16
_ARCHITECTURES = ("llama", "qwen2", "internvl")
_AGAIN = "Download or convert the model again."
_NAMED_CHIP = re.compile(r"(?:QNN-?(\d\d)[-_. ])?(?<![a-z0-9])(8G(?:en)?[34]|SA8295P?)(?![a-z0-9])", re.I)
_CHIPS = {"3": ("v75", "SM8650"), "4": ("v79", "SM8750"), "5": ("v68", "SA8295"), "p": ("v68", "SA8295")}


@dataclass(frozen=True, kw_only=True)
class PowerServeModel(ModelFolder):
    """A model folder, with model.json, vocab.gguf, ggml/, and for the NPU, qnn/."""

    kind = "powerserve-model"
    noun = "PowerServe model"
    recoded: Mapping[str, bytes] = field(default_factory=dict)
    """What to stage in place of each JSON file that was not saved as plain UTF-8."""
    model_id: str | None = None
    architecture: str | None = None
    llm_config: Mapping[str, Any] = field(default_factory=dict)
    has_qnn: bool = False
    npu_tokens: int | None = None
    """The room for prompt and output on the NPU."""
    hints: tuple[Hint, ...] = ()

    @property
    def runs_on_cpu(self) -> bool:
        """Whether it has all its weights as GGUF. One made for the NPU may have only the embedding table."""
        return self.weights is not None and self.weights.has_tensor("output_norm.weight")

    def summary(self) -> Iterable[object]:
        return self.architecture, describe.archs(self.contexts) if self.has_qnn else "CPU only", text.size(self.size)

    def details(self) -> Iterator[tuple[str, object]]:
        yield "id", self.model_id
        for context in self.contexts:
            yield "NPU", f"{context.source.name}: {describe.summary(context)}"
        yield "NPU", self.npu_tokens and f"room for {text.counted(self.npu_tokens, 'token')}"
        yield "CPU", self.weights and (describe.summary(self.weights) if self.runs_on_cpu else "no full weights")
        for hint in self.hints:
            yield "hint", f"probably for {hint.hexagon_arch}: {hint.evidence}"

    def record(self) -> dict[str, Any]:
        return {
            "model_id": self.model_id,
            "architecture": self.architecture,
            "size": self.size,
            "runs_on_cpu": self.runs_on_cpu,
            "contexts": [describe.record(context) for context in self.contexts],
            "hints": [
                {"hexagon_arch": h.hexagon_arch, "evidence": h.evidence, "soc": h.soc, "sdk": h.sdk and dotted(h.sdk)}
                for h in self.hints
            ],
        }


@dataclass(frozen=True, kw_only=True)
class WorkFolder(ModelFolder):
    """What `powerserve create` makes: workspace.json, bin/, qnn_libs/ and a folder for each model."""

    kind = "powerserve-work-folder"
    noun = "PowerServe work folder"
    main: PowerServeModel | None = None
    draft: PowerServeModel | None = None
    hparams: Mapping[str, Any] = field(default_factory=dict)

    def details(self) -> Iterator[tuple[str, object]]:
        for label, model in (("model", self.main), ("draft", self.draft)):
            yield label, model and f"{model.folder.name}: {describe.summary(model)}"

    def record(self) -> dict[str, Any]:
        return {"main": self.main and describe.record(self.main), "draft": self.draft and describe.record(self.draft)}

    def all_problems(self) -> Iterator[Problem]:
        yield from self.problems
        for model in filter(None, (self.main, self.draft)):
            yield from (replace(each, file=f"{model.folder.name}/{each.file}") for each in model.problems)


class _ModelJson(msgspec.Struct):
    model_arch: str
    model_id: str
    llm_config: dict[str, Any]


class _Part(msgspec.Struct):
    model_path: str


class _Graph(_Part):
    kv_path_format: str = ""
    start_layer_id: Count = 0
    end_layer_id: Count = 0
    cache_size: int = 0
    kv_size: int = 0


class _QnnJson(msgspec.Struct):
    graphs: Annotated[list[_Graph], msgspec.Meta(min_length=1, max_length=1024)]
    embeddings: list[_Part] = []
    vision: dict[str, Any] | None = None


class _WorkspaceJson(msgspec.Struct):
    hparams_config: str = ""
    model_main: str = ""
    model_draft: str = ""


class _Contents:
    """Hands out a folder's files by the paths that PowerServe asks for, and notes what is wrong."""

    def __init__(self, folder: Folder, depth: int, in_place: bool) -> None:
        self.listing = folder.files(depth)
        self._in_place = in_place
        # A folder that came by way of Windows or macOS may have changed case. Staging restores it.
        self._any_case = {path.lower(): file for path, file in self.listing.items()}
        self.files: dict[str, Source] = {}
        self.recoded: dict[str, bytes] = {}
        self.problems: list[Problem] = []

    def find(self, path: str) -> Source | None:
        return self.listing.get(path) or (None if self._in_place else self._any_case.get(path.lower()))

    def take(self, path: str) -> Source | None:
        if file := self.find(path):
            self.files[path] = file
        elif namesake := self._any_case.get(path.lower()):
            self.problems.append(Problem(path, f"missing: {namesake.name} differs in case", "Rename it."))
        else:
            self.problems.append(Problem(path, "missing", _AGAIN))
        return file

    def artifact(self, path: str, kind: type[T], noun: str) -> T | None:
        found = identify(file) if (file := self.take(path)) else None
        if isinstance(found, kind):
            return found
        if isinstance(found, Broken):
            self._broken(path, found)
            return found.header if isinstance(found.header, kind) else None
        if found:
            self.problems.append(Problem(path, f"not {noun}", _AGAIN))
        return None

    def json(self, path: str, shape: type[T]) -> T | None:
        if not (file := self.take(path)):
            return None
        if isinstance(found := identify(file), Broken):
            self._broken(path, found)
            return None
        try:
            if file.size > MOST_TEXT_BYTES:
                raise ValueError(f"it is over {text.size(MOST_TEXT_BYTES)}")
            saved = file.head(file.size)
            decoded = storage.decode(saved)
            # Unlike msgspec's, json's errors name the line.
            value = msgspec.convert(json.loads(decoded, parse_float=_number), shape)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else error
            what = "cut off" if _ends_early(error) else f"not the JSON that PowerServe expects: {why}"
            self.problems.append(Problem(path, what, "Correct the file, or restore the original."))
            return None
        if decoded.encode() != saved:
            self.recoded[path] = decoded.encode()
            if self._in_place and not saved.endswith(decoded.encode()):
                self.problems.append(Problem(path, "not UTF-8, as PowerServe's JSON must be", "Save it as UTF-8."))
        return value

    def _broken(self, path: str, found: Broken) -> None:
        self.problems.append(Problem(path, found.what, found.fix, certain=found.flaw is not Flaw.UNREADABLE))


def _ends_early(error: Exception) -> bool:
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.doc.lstrip().startswith("{") and "}" not in error.doc[error.pos :] and error.msg != "Extra data"


def _number(written: str) -> float:
    """Read a number with a decimal point. A whole one becomes an int, as PowerServe takes 4.0 for 4."""
    return int(value) if (value := float(written)).is_integer() else value


def identify_folder(folder: Folder, in_place: bool = False) -> PowerServeModel | WorkFolder | None:
    """Read a folder as a PowerServe model or work folder, if it is one.

    `in_place` is for one that PowerServe is to open as it lies, without the repairs that staging makes.
    """
    names = {name.lower() for name in folder.files()}
    if "workspace.json" in names:
        return _read_work_folder(folder, in_place)
    if "vocab.gguf" in names or folder.child("ggml").files().keys() & {"weights.gguf"}:
        return _read_model(folder, in_place)
    # Other programs have a model.json too.
    if "model.json" in names:
        model = _read_model(folder, in_place)
        return model if model.architecture or model.has_qnn else None
    return None


def _read_work_folder(folder: Folder, in_place: bool) -> WorkFolder:
    contents = _Contents(folder, depth=2, in_place=in_place)
    workspace = contents.json("workspace.json", _WorkspaceJson) or _WorkspaceJson()
    hparams_path = workspace.hparams_config and posixpath.normpath(workspace.hparams_config)
    hparams = contents.json(hparams_path, dict[str, Any]) if hparams_path else None

    def model(name: str) -> PowerServeModel | None:
        if name and not folder.child(name).files():
            fix = "Copy the model's folder there, or correct workspace.json."
            contents.problems.append(Problem(name, "named in workspace.json, but missing", fix))
            return None
        return _read_model(folder.child(name), in_place) if name else None

    main, draft = model(workspace.model_main), model(workspace.model_draft)
    return WorkFolder(
        folder=folder,
        main=main,
        draft=draft,
        hparams=hparams or {},
        problems=tuple(contents.problems),
        contexts=main.contexts if main else (),
        libraries=tuple(elf for each in (main, draft) if each for elf in each.libraries),
    )


def _read_model(folder: Folder, in_place: bool) -> PowerServeModel:
    contents = _Contents(folder, depth=4, in_place=in_place)
    DeviceFile.prefetch(file for path, file in contents.listing.items() if path.endswith((".json", ".bin", ".gguf")))
    description = contents.json("model.json", _ModelJson)
    llm_config = description.llm_config if description else {}
    if description and description.model_arch not in _ARCHITECTURES:
        what = f"for the architecture {description.model_arch!r}, which upstream PowerServe refuses"
        fix = f"Set model_arch. {text.nearest(description.model_arch, _ARCHITECTURES)}"
        contents.problems.append(Problem("model.json", what, fix, certain=False))
    contents.artifact("vocab.gguf", Gguf, "a GGUF file")
    weights = contents.artifact("ggml/weights.gguf", Gguf, "a GGUF file")
    has_qnn = any(path.lower().startswith("qnn/") for path in contents.listing)
    config = contents.json("qnn/config.json", _QnnJson) if has_qnn else None
    contexts = [contents.artifact(path, ContextBinary, "a QNN context binary") for path in _context_paths(config)]
    if config:
        _take_kv_files(contents, config, llm_config)
    bundled = [file for path, file in sorted(contents.listing.items()) if re.search(r"\.so(\.\d+)*$", path)]
    libraries = tuple(found for found in identify_all(bundled, Job()) if isinstance(found, Elf))
    return PowerServeModel(
        folder=folder,
        files=contents.files,
        recoded=contents.recoded,
        problems=tuple(contents.problems),
        model_id=description.model_id if description else None,
        architecture=description.model_arch if description else None,
        llm_config=llm_config,
        weights=weights,
        has_qnn=has_qnn,
        contexts=tuple(context for context in contexts if context),
        npu_tokens=_room_for_tokens(config.graphs[0]) if config else None,
        libraries=libraries,
        hints=tuple(_hints(folder.name, libraries)),
    )


def _room_for_tokens(graph: _Graph) -> int | None:
    """The tokens that fit in the cache after the system prompt, which takes its start."""
    room = graph.cache_size - graph.kv_size
    return room if room > 0 else None


def _in_qnn(path: str) -> str:
    return posixpath.normpath(posixpath.join("qnn", path))


def _context_paths(config: _QnnJson | None) -> list[str]:
    """List the context binaries once each. The config names a file again for each batch size."""
    if not config:
        return []
    names = [part.model_path for part in (*config.graphs, *config.embeddings)]
    names.append((config.vision or {}).get("model_path", ""))
    return list(dict.fromkeys(_in_qnn(name) for name in names if name and isinstance(name, str)))


def _kv_paths(config: _QnnJson, heads: int) -> Iterator[str]:
    layers = {
        (graph.kv_path_format, layer): None
        for graph in config.graphs
        for layer in range(graph.start_layer_id, graph.end_layer_id)
        if graph.kv_path_format and graph.kv_size > 0
    }
    for pattern, layer in layers:
        for head in range(heads):
            for kind in ("key", "value"):
                name = pattern.replace("{layer_id}", str(layer)).replace("{head_id}", str(head))
                yield _in_qnn(name.replace("{kv_type}", kind))


def _take_kv_files(contents: _Contents, config: _QnnJson, llm_config: dict[str, Any]) -> None:
    """Take the files of the system prompt's cache. There are hundreds, so like faults are reported as one."""
    heads, head_size = llm_config.get("n_attn_kv_heads"), llm_config.get("head_size")
    if not (isinstance(heads, int) and isinstance(head_size, int)):
        return
    least = config.graphs[0].kv_size * head_size * 4
    faults: dict[str, list[str]] = {}
    for _, path in zip(range(MOST_KV_FILES), _kv_paths(config, heads), strict=False):
        if file := contents.find(path):
            contents.files[path] = file
        if not file or file.size < least:
            faults.setdefault("too short" if file else "missing", []).append(path)
    for fault, (first, *others) in faults.items():
        found = identify(contents.files[first]) if first in contents.files else None
        what, fix = (found.what, found.fix) if isinstance(found, Broken) else (fault, _AGAIN)
        more = f" (so {'is' if len(others) == 1 else 'are'} {len(others):,} more)" if others else ""
        contents.problems.append(Problem(first, what + more, fix))


def _hints(folder_name: str, libraries: tuple[Elf, ...]) -> Iterator[Hint]:
    if match := _NAMED_CHIP.search(folder_name):
        arch, soc = _CHIPS[match[2][-1].lower()]
        sdk = (2, int(match[1])) if match[1] else None
        yield Hint(arch, f"the folder's name has {match[0]}", soc, sdk)
    skels = {skel.hexagon_arch: skel for skel in libraries if skel.role is Role.QNN_SKEL}
    # An output folder that was used for several chips says nothing of the last conversion.
    if len(skels) == 1:
        ((skel_arch, skel),) = skels.items()
        if skel_arch:
            yield Hint(skel_arch, f"the folder holds {skel.source.name}", sdk=skel.sdk)
