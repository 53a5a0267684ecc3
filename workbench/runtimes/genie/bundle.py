"""A Genie bundle: its config, the files that this names, and what is wrong with them on any device."""

import copy
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from workbench import storage, text
from workbench.artifacts import describe
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Broken, ContextBinary, Elf, Flaw, ModelFolder, dotted
from workbench.artifacts.scan import identify_all
from workbench.artifacts.source import DeviceFile, Folder, Source
from workbench.findings import Severity
from workbench.job import Job
from workbench.planning.wording import listed
from workbench.runtimes.genie import config as configs
from workbench.runtimes.genie.config import Fault, Json, section
from workbench.runtimes.genie.prompting import Template, find_template, read_vocabulary

CONFIG = "genie_config.json"
MOST_PARTS = 64
_MOST_CONFIGS_TRIED = 16
_GRAPH = re.compile(r"(?:[A-Za-z]+_)?ar\d{1,9}_cl(?P<length>\d{1,9})_(?P<part>\d{1,3})_of_(?P<parts>\d{1,3})")
_PART_FILE = re.compile(r"part_?(?P<part>\d{1,3})_of_(?P<parts>\d{1,3})\.bin$", re.IGNORECASE)
_INVALID = "model-file-invalid"
_AGAIN = "Download or export the bundle again."


@dataclass(frozen=True, kw_only=True)
class GenieBundle(ModelFolder):
    """A Genie model folder. Its `files` are all that the config names, by their paths in the folder."""

    kind = "genie-bundle"
    noun = "Genie bundle"
    config_name: str = CONFIG
    config: Json = field(default_factory=dict)
    """As the user wrote it. Empty if it cannot be read."""
    corrected: Json = field(default_factory=dict)
    """The config with every correction that `faults` name."""
    backend_settings: Mapping[str, Json | None] = field(default_factory=dict)
    """The QNN settings files that the config names. None for one that is missing."""
    recoded: Mapping[str, bytes] = field(default_factory=dict)
    """What to stage in place of each JSON file that was not saved as plain UTF-8."""
    faults: tuple[Fault, ...] = ()
    template: Template | None = None

    @property
    def context_length(self) -> int | None:
        """The most tokens that its graphs were compiled for."""
        return _context_length(self.contexts)

    def all_problems(self) -> Iterable[Fault]:
        return (fault for fault in self.faults if fault.severity is not Severity.NOTE)

    def summary(self) -> Iterable[object]:
        sdks = ", ".join(sorted({dotted(each.sdk) for each in self.contexts if each.sdk}))
        return describe.archs(self.contexts), sdks and f"SDK {sdks}", text.size(self.size)

    def details(self) -> Iterator[tuple[str, object]]:
        yield "config", self.config and self.config_name
        yield "context", self.context_length and text.counted(self.context_length, "token")
        for context in self.contexts:
            yield "part", f"{context.source.name}: {describe.summary(context)}"
        yield "chat", f"template from {self.template.origin}" if self.template else "no template"

    def record(self) -> dict[str, Any]:
        return {
            "config": self.config_name,
            "size": self.size,
            "context_length": self.context_length,
            "has_chat_template": self.template is not None,
            "contexts": [describe.record(context) for context in self.contexts],
        }


def read_bundle(folder: Folder, in_place: bool = False) -> GenieBundle | None:
    """Read a folder as a bundle, if it has a dialog's config or a model's numbered parts.

    `in_place` is for one that Genie is to open as it lies, without the repairs that staging makes.
    """
    top = {name: file for name, file in folder.files().items() if not name.startswith("._")}
    named = [name for name in top if name.lower() == CONFIG]
    others = sorted(name for name, file in top.items() if name.lower().endswith(".json") and file.size < 100_000)
    DeviceFile.prefetch(top[name] for name in others[:_MOST_CONFIGS_TRIED])
    dialogs = named or [name for name in others[:_MOST_CONFIGS_TRIED] if _is_dialog(top[name])]
    if not dialogs and not any(map(_PART_FILE.search, top)):
        return None
    return _Reader(folder, dialogs, in_place).read()


def _is_dialog(file: Source) -> bool:
    try:
        return bool(re.match(r'\s*\{\s*"dialog"\s*:', storage.decode(file.head(4096))))
    except OSError:
        return False


class _Reader:
    """Follows a config to its files. It notes each fault, and corrects `config` where the cure is clear."""

    def __init__(self, folder: Folder, dialogs: list[str], in_place: bool) -> None:
        self.folder, self.dialogs, self.in_place = folder, dialogs, in_place
        self.name = dialogs[0] if dialogs else CONFIG
        self.listing = {path: file for path, file in folder.files(depth=3).items() if not file.name.startswith("._")}
        self.files: dict[str, Source] = {}
        self.recoded: dict[str, bytes] = {}
        self.faults: list[Fault] = []
        self.config: Json = {}

    def read(self) -> GenieBundle:
        binaries = [file for path, file in sorted(self.listing.items()) if path.lower().endswith(".bin")]
        DeviceFile.prefetch(binaries[:MOST_PARTS])
        original = self._read_config()
        self.config = copy.deepcopy(original or {})
        if original is not None:
            self.faults += islice(configs.check_keys(self.config, self.name), configs.MOST_FAULTS)
        contexts = self._read_parts(binaries[:MOST_PARTS])
        self._check_context_size(contexts)
        self._check_rope_factor()
        settings = self._read_backend_settings()
        special_tokens = self._read_tokenizer()
        self._take_other_files()
        programs = [file for _, file in sorted(self.listing.items()) if re.search(r"\.so(\.\d+)*$|^genie-", file.name)]
        return GenieBundle(
            folder=self.folder,
            files=self.files,
            contexts=tuple(contexts),
            libraries=tuple(found for found in identify_all(programs, Job()) if isinstance(found, Elf)),
            config_name=self.name,
            config=original or {},
            corrected=self.config,
            backend_settings=settings,
            recoded=self.recoded,
            faults=tuple(dict.fromkeys(self.faults)),
            template=find_template(self._optional_text, special_tokens),
        )

    def _read_config(self) -> Json | None:
        if not self.dialogs:
            fix = "Older AI Hub downloads hold only the parts. Export the model again, which writes a whole bundle."
            self.faults.append(Fault(CONFIG, "it is missing", fix))
            return None
        if others := self.dialogs[1:]:
            what = f"it is the config that was taken, and not {listed(others)}"
            self.faults.append(Fault(self.name, what, f"To choose one, name it {CONFIG}.", severity=Severity.NOTE))
        document, placeholders = self._read_json(self.name)
        if document and placeholders:
            what = f"the placeholder {listed(placeholders)} is left in"
            self.faults.append(Fault(self.name, what, "Put the real value in its place."))
        return document

    def _read_json(self, path: str) -> tuple[Json | None, list[str]]:
        """Take a JSON file for staging. Returns its contents, and the bare placeholders in it."""
        file = self.files[path] = self.listing[path]
        if self._is_broken(path):
            return None, []
        try:
            if file.size > configs.MOST_BYTES:
                raise ValueError(f"it is over {text.size(configs.MOST_BYTES)}")
            return configs.parse(self._decoded(path))
        except (ValueError, OSError) as error:
            what = "it is neither UTF-8 nor UTF-16" if isinstance(error, UnicodeError) else str(error)
            self.faults.append(Fault(path, what, "Correct the file, or restore the original."))
            return None, []

    def _decoded(self, path: str) -> str:
        """A file's text. One that is not plain UTF-8 is staged as that."""
        saved = self.listing[path].head(self.listing[path].size)
        decoded = storage.decode(saved, "strict")
        if (plain := decoded.encode()) != saved:
            self.recoded[path] = plain
            if self.in_place and not saved.endswith(plain):
                self.faults.append(Fault(path, "it is not UTF-8, which Genie needs", "Save it as UTF-8."))
        return decoded

    def _optional_text(self, name: str) -> str:
        """The text of a file that only Workbench reads. Empty if it is absent or unusable."""
        file = next((file for path, file in self.listing.items() if path.lower() == name), None)
        try:
            return storage.decode(file.head(4 * configs.MOST_BYTES)) if file else ""
        except OSError:
            return ""

    def _is_broken(self, path: str) -> bool:
        found = identify(self.listing[path])
        if isinstance(found, Broken):
            severity = Severity.NOTE if found.flaw is Flaw.UNREADABLE else Severity.ERROR
            self.faults.append(Fault(path, f"it is {found.what}", found.fix, cause=_INVALID, severity=severity))
        return isinstance(found, Broken)

    def _find(self, written: str) -> str | None:
        """The path in the folder of a file that the config names. Notes a fault if it is named wrongly."""
        is_absolute = written.startswith("/")
        path = posixpath.normpath(written.removeprefix(f"{self.folder.path}/") if self.in_place else written)
        if path in self.listing:
            return path
        name = posixpath.basename(written.replace("\\", "/")).lower()
        namesakes = [each for each, file in self.listing.items() if file.name.lower() == name]
        if len(namesakes) != 1:
            return None
        self.faults.append(
            Fault(
                self.name,
                f"it names {written}, but the bundle's file is {namesakes[0]}",
                "Name each file by its path from the bundle's folder, in the same letter case.",
                # Another copy may lie at an absolute path on the device.
                severity=Severity.WARNING if is_absolute else Severity.ERROR,
                correction=f"it names {namesakes[0]}",
            )
        )
        return namesakes[0]

    def _missing(self, names: Iterable[str], fix: str = _AGAIN, correction: str | None = None) -> None:
        names = [name[:200] for name in names]
        # A folder that is checked where it lies may rightly name files elsewhere on the device.
        elsewhere = self.in_place and all(name.startswith(("/", "../")) for name in names)
        severity = Severity.NOTE if elsewhere else Severity.ERROR
        what = f"it names {listed(names)}, which the bundle lacks"
        self.faults.append(Fault(self.name, what, fix, cause=_INVALID, severity=severity, correction=correction))

    def _read_parts(self, binaries: list[Source]) -> list[ContextBinary]:
        """The context binaries that Genie will load, once the list of them has been corrected."""
        binary = section(self.config, "dialog", "engine", "model", "binary")
        written = binary.get("ctx-bins")
        paths_of = {file: path for path, file in self.listing.items()}
        if not (isinstance(written, list) and all(isinstance(each, str) for each in written)):
            return [found for found in map(identify, binaries) if isinstance(found, ContextBinary)]
        if len(written) > MOST_PARTS:
            self.faults.append(Fault(self.name, f"it lists more than {MOST_PARTS} parts", _AGAIN))
            return []
        found = {name: self._find(name) for name in written}
        paths = [path for name in written if (path := found[name])]
        missing = [name for name, path in found.items() if not path]
        faults_before, contexts = len(self.faults), self._identify_parts(paths)
        all_readable = len(contexts) == len(paths)
        flaw = _flaw_of_list(contexts) if all_readable and not missing else None
        if missing or flaw:
            at_hand = [each for each in map(identify, binaries) if isinstance(each, ContextBinary)]
            whole = _in_order(contexts) or _in_order(at_hand)
            cure = f"it lists the bundle's {text.counted(len(whole), 'part')}, in order" if whole else None
            if whole:
                del self.faults[faults_before:]
                paths, contexts = [paths_of[each.source] for each in whole], whole
            fix = f"List {listed(paths)} under ctx-bins, in that order." if whole else _AGAIN
            if flaw:
                self.faults.append(Fault(self.name, flaw[0], fix, cause=_INVALID, severity=flaw[1], correction=cure))
            else:
                self._missing(missing, fix, cure)
            binary["ctx-bins"] = paths if whole else written
        else:
            binary["ctx-bins"] = paths
        self.files |= {path: self.listing[path] for path in paths}
        self._check_one_export(contexts)
        return contexts

    def _identify_parts(self, paths: list[str]) -> list[ContextBinary]:
        contexts = []
        for path in paths:
            if isinstance(found := identify(self.listing[path]), ContextBinary):
                contexts.append(found)
            elif not self._is_broken(path):
                self.faults.append(Fault(path, "it is not a QNN context binary", _AGAIN, cause=_INVALID))
        return contexts

    def _check_one_export(self, contexts: list[ContextBinary]) -> None:
        for first, other in ((contexts[0], each) for each in contexts[1:]):
            if (first.build_id, first.hexagon_arch) != (other.build_id, other.hexagon_arch):
                made = [f"{each.hexagon_arch or 'an unknown arch'} by {each.build_id}" for each in (other, first)]
                what = f"it was made for {made[0]}, and {first.source.name} for {made[1]}"
                self.faults.append(Fault(other.source.name, what, "Take all parts from one export.", cause=_INVALID))
                return

    def _check_context_size(self, contexts: list[ContextBinary]) -> None:
        context, compiled = section(self.config, "dialog", "context"), _context_length(contexts)
        if compiled and type(size := context.get("size")) is int and size != compiled:
            context["size"] = compiled
            what = f"context.size is {size}, but the model was compiled for {compiled} tokens"
            fix = f"Set it to {compiled}. Another length takes another export."
            self.faults.append(Fault(self.name, what, fix, severity=Severity.WARNING, correction=f"it is {compiled}"))

    def _check_rope_factor(self) -> None:
        scaling = section(self.config, "dialog", "engine", "model", "positional-encoding", "rope-scaling")
        try:
            own = section(configs.parse(self._optional_text("config.json"))[0], "rope_scaling").get("factor")
        except ValueError:
            return
        if type(own) in (int, float) and type(factor := scaling.get("factor")) in (int, float) and factor != own:
            scaling["factor"] = own
            what = f"rope-scaling.factor is {factor}, but the model's own config.json has {own}"
            fix = f"Set it to {own}, or long prompts may get poor answers."
            self.faults.append(Fault(self.name, what, fix, severity=Severity.WARNING, correction=f"it is {own}"))

    def _read_backend_settings(self) -> dict[str, Json | None]:
        backend = section(self.config, "dialog", "engine", "backend")
        written = backend.get("extensions")
        if not (isinstance(written, str) and written):
            return {}
        if not (path := self._find(written)):
            if self.in_place and written.startswith(("/", "../")):
                self._missing([written])
                return {}
            backend["extensions"] = "htp_backend_ext_config.json"
            return {backend["extensions"]: None}
        backend["extensions"] = path
        document, placeholders = self._read_json(path)
        if document is None:
            return {}
        if placeholders:
            chip_keys = [each.get(key) for each in devices_in(document) for key in ("soc_model", "dsp_arch")]
            only_the_chip = not Counter(placeholders) - Counter(key for key in chip_keys if isinstance(key, str))
            what, fix = f"the placeholder {listed(placeholders)} is left in", "Put the real value in its place."
            self.faults.append(Fault(path, what, fix, correction="it names this chip" if only_the_chip else None))
        return {path: document}

    def _read_tokenizer(self) -> frozenset[str]:
        """Check the tokenizer, and the config's token numbers against it. Returns its special tokens."""
        tokenizer = section(self.config, "dialog", "tokenizer")
        if not isinstance(written := tokenizer.get("path"), str):
            return frozenset()
        if not (path := self._find(written)):
            self._missing([written], "Put the model's tokenizer.json, from its Hugging Face page, in the bundle.")
            return frozenset()
        tokenizer["path"], self.files[path] = path, self.listing[path]
        if self._is_broken(path):
            return frozenset()
        try:
            vocabulary = read_vocabulary(self.listing[path])
            if not vocabulary.is_plain_utf8:
                self._decoded(path)
        except (ValueError, OSError) as error:
            what = f"it is not a Hugging Face tokenizer: {error}"
            self.faults.append(Fault(path, what, "Use the model's own tokenizer.json.", cause=_INVALID))
            return frozenset()
        context = section(self.config, "dialog", "context")
        for key in ("bos-token", "eos-token"):
            numbers = context[key] if isinstance(context.get(key), list) else [context.get(key)]
            if beyond := [str(each) for each in numbers if type(each) is int and each >= vocabulary.size]:
                what = f"{key} {listed(beyond)} is not among the {vocabulary.size:,} tokens of {path}"
                fix = "Take the config and the tokenizer from the same model, or its answers may never end."
                self.faults.append(Fault(self.name, what, fix, severity=Severity.WARNING))
        return frozenset(vocabulary.special)

    def _take_other_files(self) -> None:
        """Take whatever else the config names, such as embedding tables and LoRA adapters."""
        names = {posixpath.normpath(value) for _, value in configs.walk(self.config) if isinstance(value, str)}
        for path, file in self.listing.items():
            if path in names or posixpath.dirname(path) in names:
                self.files[path] = file
        table = section(self.config, "dialog", "embedding").get("lut-path")
        if isinstance(table, str) and posixpath.normpath(table) not in self.listing:
            self._missing([table])


def devices_in(backend_settings: Json) -> list[Json]:
    """The entries of a QNN settings file that each name a chip."""
    devices = backend_settings.get("devices")
    return [each for each in devices if isinstance(each, dict)] if isinstance(devices, list) else []


def _context_length(contexts: Iterable[ContextBinary]) -> int | None:
    graphs = (_GRAPH.fullmatch(graph) for context in contexts for graph in context.graphs)
    return max((int(graph["length"]) for graph in graphs if graph), default=None)


def _number_of(context: ContextBinary) -> tuple[int, int] | None:
    """Return a part's number and the model's count of parts, from its graphs' names or else its file's."""
    found = next(filter(None, map(_GRAPH.fullmatch, context.graphs)), None) or _PART_FILE.search(context.source.name)
    return (int(found["part"]), int(found["parts"])) if found else None


def _in_order(contexts: list[ContextBinary]) -> list[ContextBinary]:
    """Sort the parts from first to last. The result is empty unless they make exactly one model."""
    ordered = sorted(set(contexts), key=lambda each: _number_of(each) or (0, 0))
    is_whole = [_number_of(each) for each in ordered] == [(n + 1, len(ordered)) for n in range(len(ordered))]
    return ordered if is_whole else []


def _flaw_of_list(contexts: list[ContextBinary]) -> tuple[str, Severity] | None:
    """What is wrong with ctx-bins as a list of a model's parts."""
    if not contexts:
        return "ctx-bins is empty", Severity.ERROR
    numbers = [number for each in contexts if (number := _number_of(each))]
    if len(numbers) < len(contexts):
        return None
    count, parts = max(count for _, count in numbers), [part for part, _ in numbers]
    from_headers = all(any(map(_GRAPH.fullmatch, each.graphs)) for each in contexts)
    severity = Severity.ERROR if from_headers else Severity.WARNING
    if lacking := [str(part) for part in range(1, count + 1) if part not in parts]:
        return f"ctx-bins lacks part {listed(lacking)} of the model's {count}", severity
    if len(parts) > count or any(each != count for _, each in numbers):
        return "ctx-bins lists a part twice, or parts of two models", severity
    if parts != sorted(parts):
        return f"ctx-bins lists the parts in the order {', '.join(map(str, parts))}", Severity.WARNING
    return None
