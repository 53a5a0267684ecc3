"""What a file or a folder can turn out to be. None is "unknown", or "does not apply"."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar

from workbench.artifacts.elf_tables import Symbols, read_symbols
from workbench.artifacts.source import Folder, Source

Version = tuple[int, ...]
_QNN_SET_NAME = re.compile(r"libQnn(System|Htp(Prepare|V\d+(Stub|Skel)?)?)\.so|libc\+\+(abi)?\.so\.1")


def version_of(text: str | None) -> Version | None:
    """Read a version, such as (2, 47, 0), from a build id or a release name."""
    match = re.search(r"\d{1,9}(?:\.\d{1,9}){1,2}", text or "")
    return tuple(map(int, match[0].split("."))) if match else None


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


class Role(StrEnum):
    QNN_BACKEND = "qnn-backend"
    """libQnnHtp.so. The CPU and GPU backends are QNN_OTHER."""
    QNN_SYSTEM = "qnn-system"
    """libQnnSystem.so, which exists for both sides: look at `machine`."""
    QNN_STUB = "qnn-stub"
    QNN_SKEL = "qnn-skel"
    QNN_DSP_BACKEND = "qnn-dsp-backend"
    """libQnnHtpV68.so: a Hexagon library, but not the skel."""
    QNN_PREPARE = "qnn-prepare"
    QNN_OTHER = "qnn-other"
    GGML_SKEL = "ggml-skel"
    SKEL = "skel"
    """Any other FastRPC skel."""
    LIBCXX = "libc++"
    LIBCXXABI = "libc++abi"
    FASTRPC = "fastrpc"
    FASTRPC_SHELL = "fastrpc-shell"
    PROGRAM = "program"
    LIBRARY = "library"
    OBJECT = "object"
    """An object file or a core dump: nothing that a loader takes."""


QNN_CHAIN = (Role.QNN_BACKEND, Role.QNN_STUB, Role.QNN_SKEL)
"""The libraries through which QNN reaches the NPU, in the order in which they load each other."""


class Mark(StrEnum):
    """What the strings and names in a program or a library show it to hold."""

    POWERSERVE = "powerserve"
    POWERSERVE_SERVER = "powerserve-server"
    LLAMA_CPP = "llama.cpp"
    OPENS_QNN = "opens-qnn"
    """It names libQnnHtp.so: a QNN build of PowerServe, or a QNN fork of llama.cpp."""
    GGML_HEXAGON = "ggml-hexagon"
    GGML_HEXAGON_DEVICES = "ggml-hexagon-devices"
    """Its Hexagon backend reads GGML_HEXAGON_DEVICES, as builds since September 2026 do."""
    GGML_OPENCL = "ggml-opencl"
    GGML_VULKAN = "ggml-vulkan"
    CLVK = "clvk"
    """OpenCL on top of Vulkan."""


@dataclass(frozen=True, kw_only=True)
class Elf:
    kind: ClassVar[str] = "elf"
    source: Source
    machine: str
    """hexagon, aarch64, arm, x86_64, or another of ELF's names in lower case."""
    bits: int
    role: Role
    os: str | None = None
    """"android" or "linux". None for the DSP's files, and for those that name no C library."""
    hexagon_arch: str | None = None
    """Such as "v68". Only Hexagon files have one."""
    stub_arch: str | None = None
    """The arch of the skel that a QNN stub calls."""
    soname: str | None = None
    needs: tuple[str, ...] = ()
    rpaths: tuple[str, ...] = ()
    """DT_RUNPATH, or else DT_RPATH, with $ORIGIN left in."""
    has_old_rpath: bool = False
    """`rpaths` are from DT_RPATH, which glibc searches first and hands down, and Android ignores."""
    binds_lazily: bool = False
    """glibc looks up the functions that it imports only when they are first called."""
    interpreter: str | None = None
    build_id: str | None = None
    """QNN's, such as "v2.47.0.260601114230". libQnnSystem.so has none."""
    sdk: Version | None = None
    android_api: int | None = None
    glibc: Version | None = None
    """The newest glibc symbol version that it names."""
    marks: frozenset[Mark] = frozenset()

    @property
    def name(self) -> str:
        """What a loader is asked for, whatever the file is called."""
        return self.soname or self.source.name

    @property
    def arch(self) -> str | None:
        return self.hexagon_arch or self.stub_arch

    @property
    def is_part_of_qnn(self) -> bool:
        """Whether its name is one of those that come with QNN."""
        return self.name.startswith(("libQnn", "libCalculator"))

    def poses_as(self, name: str) -> bool:
        """Whether it is one of the libraries that a QNN set is made of, and `name` is another's."""
        return name != self.name and all(map(_QNN_SET_NAME.fullmatch, (name, self.name)))

    def symbols(self) -> Symbols:
        """Its dynamic symbols, which are read at their first use. Raises OSError."""
        return read_symbols(self.source)


@dataclass(frozen=True, kw_only=True)
class WindowsBinary:
    kind: ClassVar[str] = "windows-binary"
    source: Source
    machine: str | None
    build_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class ContextBinary:
    """A model compiled by QNN. Old SDKs do not record the arch, the SoC or the VTCM size."""

    kind: ClassVar[str] = "context-binary"
    source: Source
    info_version: int | None = None
    backend_id: int | None = None
    """6 is HTP."""
    build_id: str | None = None
    core_api: Version | None = None
    backend_api: Version | None = None
    """A backend refuses a file whose minor number here is above its own. HTP's 5.N is, as a rule, SDK 2.N."""
    blob_version: Version | None = None
    hexagon_arch: str | None = None
    soc_model: int | None = None
    """QNN's number for the chip. 0 is recorded when the compiler was given none."""
    vtcm_mb: int | None = None
    """The most that any graph asks for."""
    spill_fill_bytes: int | None = None
    graphs: tuple[str, ...] = ()

    @property
    def sdk(self) -> Version | None:
        return version_of(self.build_id)

    @property
    def least_minor(self) -> int:
        """The N of the oldest SDK 2.N that loads it, or 0 if the header does not say."""
        version = self.backend_api or self.sdk
        return version[1] if version else 0


@dataclass(frozen=True, kw_only=True)
class ExecuTorchModel:
    """A .pte file."""

    kind: ClassVar[str] = "executorch-model"
    source: Source
    methods: tuple[str, ...] | None
    """None if its weights lie inside its program, which is then too large to read."""
    backends: tuple[str, ...] = ()
    """What its parts are handed to, such as QnnBackend."""
    contexts: tuple[ContextBinary, ...] = ()
    """Its parts that were compiled for the NPU."""
    context_length: int | None = None


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str
    """ggml's name, such as "Q4_0", or "type 77" for one that is newer than Workbench."""
    shape: tuple[int, ...]
    """ggml's order: the length of a row comes first."""
    size: int


@dataclass(frozen=True, kw_only=True)
class Gguf:
    """A GGUF model. `identify` describes one file; `inspect` and `open_model` join the parts of a split model."""

    kind: ClassVar[str] = "gguf"
    source: Source
    """The first part, which is the one to load."""
    parts: tuple[Source, ...]
    missing: tuple[str, ...] = ()
    """The names of the parts that are not beside it."""
    split_number: int = 1
    split_count: int = 1
    architecture: str | None = None
    model_name: str | None = None
    tensors: tuple[Tensor, ...] = field(default=(), repr=False)
    layers: int | None = None
    context_length: int | None = None
    embedding_length: int | None = None
    vocabulary: int | None = None
    kv_values_per_token: int | None = None
    """Keys and values in all layers: twice this is the bytes of an F16 cache. None where attention is
    not plain (latent, recurrent); an upper bound where `sliding_window` is set."""
    sliding_window: int | None = None
    has_chat_template: bool = False

    @property
    def whole(self) -> bool:
        """Whether every part of a split model is there. A file that is cut off is a Broken instead."""
        return len(self.parts) == self.split_count

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def tensor_types(self) -> dict[str, int]:
        """The bytes of each type, most first."""
        sizes: dict[str, int] = {}
        for tensor in self.tensors:
            sizes[tensor.type] = sizes.get(tensor.type, 0) + tensor.size
        return dict(sorted(sizes.items(), key=lambda item: -item[1]))

    def has_tensor(self, name: str) -> bool:
        return any(tensor.name == name for tensor in self.tensors)


@dataclass(frozen=True, kw_only=True)
class CMakeCache:
    kind: ClassVar[str] = "cmake-cache"
    source: Source
    options: Mapping[str, str]

    def enabled(self, option: str) -> bool | None:
        value = self.options.get(option)
        return None if value is None else value.upper() in ("1", "ON", "YES", "TRUE", "Y")


@dataclass(frozen=True, kw_only=True)
class Archive:
    """A zip, a wheel or an AAR. `scan` looks inside."""

    kind: ClassVar[str] = "archive"
    source: Source


@dataclass(frozen=True, kw_only=True)
class Unknown:
    kind: ClassVar[str] = "unknown"
    source: Source
    looks_like: str | None = None
    """Such as "safetensors weights"."""


class Flaw(StrEnum):
    LFS_POINTER = "lfs-pointer"
    WEB_PAGE = "web-page"
    CUT_OFF = "cut-off"
    EMPTY = "empty"
    DAMAGED = "damaged"
    UNREADABLE = "unreadable"
    """Denied, or past one of Workbench's limits. The file itself may be fine."""


@dataclass(frozen=True)
class Broken:
    source: Source
    flaw: Flaw
    what: str
    """Follows the file's name and "is": "a Git LFS pointer, not the 512 MB file itself"."""
    header: ContextBinary | None = None
    """What a context binary of the wrong length still says of itself."""
    loaded_part: Elf | None = None
    """Set for an ELF file that lost only what follows its segments, which glibc never reads."""
    denied: bool = False
    """It is unreadable for want of permission."""

    @property
    def kind(self) -> str:
        return self.flaw.value

    @property
    def fix(self) -> str:
        return {
            Flaw.LFS_POINTER: "Run `git lfs install` and `git lfs pull` in its repository.",
            Flaw.WEB_PAGE: "Download the file itself: use its direct link, and sign in if the site asks.",
            Flaw.UNREADABLE: "",
        }.get(self.flaw, "Download or copy it again.")


@dataclass(frozen=True)
class Problem:
    """A file of a model folder that cannot be used."""

    file: str
    """Its path from the folder."""
    what: str
    """Follows "is": "missing"."""
    fix: str = ""
    certain: bool = True
    """False if it may work all the same, as a file that could not be read may."""

    def __str__(self) -> str:
        return f"{self.file} is {self.what}"


@dataclass(frozen=True)
class Hint:
    """What a model seems to have been converted for, on weaker evidence than its headers."""

    hexagon_arch: str
    evidence: str
    soc: str | None = None
    sdk: Version | None = None


@dataclass(frozen=True, kw_only=True)
class ModelFolder:
    """A model that is a folder of files. Each runtime that has such models reads them into a subclass."""

    kind: ClassVar[str]
    noun: ClassVar[str]
    """What it is called, such as "PowerServe model"."""
    folder: Folder
    files: Mapping[str, Source] = field(default_factory=dict)
    """All that the runtime opens, by the path that it asks for."""
    problems: tuple[Problem, ...] = ()
    contexts: tuple[ContextBinary, ...] = ()
    """Its parts that were compiled for the NPU."""
    weights: Gguf | None = None
    """Its part for the CPU, if that is a GGUF file."""
    libraries: tuple[Elf, ...] = ()
    """Any programs and libraries that were left in the folder."""

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def summary(self) -> Iterable[object]:
        """The parts of its one line in `inspect`, after its noun."""
        return ()

    def details(self) -> Iterable[tuple[str, object]]:
        """Its labelled rows in `inspect`. Those with an empty value are left out."""
        return ()

    def record(self) -> dict[str, Any]:
        """Its own keys in `inspect --json`."""
        return {}

    def all_problems(self) -> Iterable[Problem]:
        """Its problems, and those of any models inside it."""
        return self.problems


FileArtifact = Elf | WindowsBinary | ContextBinary | ExecuTorchModel | Gguf | CMakeCache | Archive | Broken | Unknown
Artifact = FileArtifact | ModelFolder


def contexts_in(found: Artifact) -> tuple[ContextBinary, ...]:
    """Return the parts of a model that were compiled for the NPU. Anything else has none."""
    if isinstance(found, ContextBinary):
        return (found,)
    return found.contexts if isinstance(found, ExecuTorchModel | ModelFolder) else ()
