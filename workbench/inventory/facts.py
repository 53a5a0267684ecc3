"""What is known about a device. Each fact says where it came from, or why it is unknown."""

import re
from dataclasses import dataclass, fields
from typing import Any, Generic, Literal, TypeVar

from workbench.text import sanitize

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")

QUALCOMM = "Qualcomm"
BOARD_FACTS = ("distribution", "dsp_folders", "dsp_state", "dma_heap", "denied_nodes", "node_group")
"""The fields of Facts that only a Linux board has."""
FIRST_HTP = 68
"""Older Hexagon DSPs (v65, v66) have no tensor unit, and QNN's HTP backend does not run on them."""
_ADRENO = re.compile(r"(?:Adreno ?(?:\(TM\))? ?|\bFD)(X\d-\d\d|A?\d{3}L?)", re.IGNORECASE | re.ASCII)
_NOT_A_GPU = re.compile(r"llvmpipe|softpipe|swiftshader", re.IGNORECASE)


@dataclass(frozen=True)
class Fact(Generic[T_co]):
    value: T_co | None
    source: str
    """Where the value came from. Without a value, why there is none."""
    disagreements: tuple[str, ...] = ()
    """What weaker sources said instead."""


UNKNOWN: Fact[Any] = Fact(None, "not asked yet")


def best(*candidates: Fact[T]) -> Fact[T]:
    """Return the first known value, noting each later one that differs. If none is known, give every reason."""
    known = [fact for fact in candidates if fact.value is not None]
    if not known:
        reasons = dict.fromkeys(fact.source for fact in candidates if fact != UNKNOWN)
        return Fact(None, "; ".join(reasons) or UNKNOWN.source)
    first = known[0]
    others = [f"{fact.source} says {fact.value}" for fact in known if fact.value != first.value]
    return Fact(first.value, first.source, (*first.disagreements, *others))


def first_known(*candidates: Fact[T]) -> Fact[T]:
    """Like `best`, but note no disagreement: for sources that word one thing in different ways."""
    return next((fact for fact in candidates if fact.value is not None), None) or best(*candidates)


@dataclass(frozen=True)
class Cluster:
    """CPU cores of one design and one top speed."""

    cores: tuple[int, ...]
    name: str | None = None
    max_mhz: int | None = None


@dataclass(frozen=True)
class Vulkan:
    """One GPU as Vulkan describes it. None is what the source did not say."""

    device: str
    version: str | None = None
    instance_version: str | None = None
    driver: str | None = None
    driver_version: str | None = None
    is_gpu: bool | None = None
    storage_16bit: bool | None = None
    fp16: bool | None = None
    subgroup_size: int | None = None
    max_allocation: int | None = None
    listed_by_llama: bool = False
    """llama.cpp itself described it, which it does in less detail than the other sources."""


@dataclass(frozen=True)
class OpenCl:
    """The device that llama.cpp would examine. None is what the source did not say."""

    device: str
    platform: str | None = None
    version: str | None = None
    c_version: str | None = None
    """The highest OpenCL C, as "3.0"."""
    driver: str | None = None
    is_gpu: bool | None = None
    fp16: bool | None = None
    subgroups: bool | None = None
    max_allocation: int | None = None
    extensions: tuple[str, ...] = ()
    listed_by_llama: bool = False


@dataclass(frozen=True)
class Facts:
    """Sizes are in bytes. An empty tuple means "looked, and there are none"; None means unknown."""

    model: Fact[str] = UNKNOWN
    os: Fact[Literal["android", "linux"]] = UNKNOWN
    os_version: Fact[str] = UNKNOWN
    """Android's release number, or the name of a Linux distribution."""
    distribution: Fact[str] = UNKNOWN
    """The ID in a Linux system's os-release, such as "debian"."""
    api_level: Fact[int] = UNKNOWN
    build_type: Fact[str] = UNKNOWN
    build: Fact[str] = UNKNOWN
    """Changes with each system update."""
    abi: Fact[str] = UNKNOWN
    """In Android's words on any system: arm64-v8a, armeabi-v7a, x86_64, x86."""
    abis: Fact[tuple[str, ...]] = UNKNOWN
    selinux: Fact[str] = UNKNOWN

    soc: Fact[str] = UNKNOWN
    soc_vendor: Fact[str] = UNKNOWN
    """QUALCOMM, however the device spells it, or another maker."""
    marketing_name: Fact[str] = UNKNOWN
    soc_id: Fact[int] = UNKNOWN
    """The kernel's number, which is unrelated to QNN's."""
    soc_model: Fact[int] = UNKNOWN
    """QNN's number."""
    platform: Fact[str] = UNKNOWN

    htp_arch: Fact[str] = UNKNOWN
    """As "v68". A DSP that predates the HTP has one too: see `has_htp`."""
    vtcm_mb: Fact[int] = UNKNOWN
    npu_count: Fact[int] = UNKNOWN
    """0 for a chip that is known to have no Hexagon NPU."""
    fastrpc: Fact[tuple[str, ...]] = UNKNOWN
    """The device nodes."""
    fastrpc_library: Fact[tuple[str, ...]] = UNKNOWN
    """The system's copies of libcdsprpc.so."""
    unsigned_pd: Fact[bool] = UNKNOWN
    hexagon_libcxx: Fact[tuple[str, ...]] = UNKNOWN
    """The system's copies of libc++.so.1 in the DSP's folders."""
    vendor_qnn: Fact[tuple[str, ...]] = UNKNOWN
    """The system's own QNN HTP libraries."""
    dsp_shell: Fact[tuple[str, ...]] = UNKNOWN
    """The system's copies of fastrpc_shell, the program that each process on the DSP starts as."""

    # These are asked of Linux boards only.
    dsp_folders: Fact[tuple[str, ...]] = UNKNOWN
    """The folders that FastRPC's configuration gives for this board's DSP files."""
    dsp_state: Fact[str] = UNKNOWN
    """The kernel's word for it, such as "running" or "offline"."""
    dma_heap: Fact[bool] = UNKNOWN
    denied_nodes: Fact[tuple[str, ...]] = UNKNOWN
    """The device nodes that the NPU needs and this user may not open."""
    node_group: Fact[str] = UNKNOWN
    """The group that owns the NPU's device node."""

    cpu_clusters: Fact[tuple[Cluster, ...]] = UNKNOWN
    """Slowest first."""
    cpu_features: Fact[tuple[str, ...]] = UNKNOWN
    """Those that llama.cpp builds may need, in a compiler's words: fp16, dotprod, i8mm, bf16, sve, avx2..."""
    memory_total: Fact[int] = UNKNOWN
    memory_available: Fact[int] = UNKNOWN
    storage_free: Fact[int] = UNKNOWN

    gpu: Fact[str] = UNKNOWN
    """As "Adreno 830"."""
    gpu_driver: Fact[str] = UNKNOWN
    vulkan: Fact[Vulkan] = UNKNOWN
    opencl: Fact[OpenCl] = UNKNOWN
    opencl_library: Fact[tuple[str, ...]] = UNKNOWN
    """The system's copies of libOpenCL.so."""

    @property
    def arch_number(self) -> int | None:
        return int(self.htp_arch.value[1:]) if self.htp_arch.value else None

    @property
    def has_htp(self) -> bool | None:
        if self.arch_number is not None:
            return self.arch_number >= FIRST_HTP
        return False if self.npu_count.value == 0 else None


def merge(*readings: Facts) -> Facts:
    """Make one set of facts from what several sources said, the most trusted first."""
    merged = {}
    for field in fields(Facts):
        choose = first_known if field.name in ("gpu_driver", "vulkan", "opencl") else best
        merged[field.name] = choose(*(getattr(reading, field.name) for reading in readings))
    return Facts(**merged)


def one_line(text: str) -> str:
    """Reduce a device's text to one short, safe line."""
    return " ".join(sanitize(text[:300]).split())


def stated(text: str | None, source: str, otherwise: str = "") -> Fact[str]:
    """Make a fact of a device's text. If there is none, `otherwise` says why it is unknown."""
    value = one_line(text or "")
    return Fact(value, source) if value else Fact(None, otherwise or f"{source} is not set")


def whole_number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*[0-9]{1,18}\s*", text, re.ASCII) else None


def arch_of(word: int) -> str | None:
    """Read the arch from FastRPC's answer or an ELF header's flags, whose low byte spells it: 0x8c79 is v79."""
    digits = f"{word & 0xFF:x}"
    return f"v{digits}" if digits.isdigit() and int(digits) >= 60 else None


def gpu_name(text: str) -> str | None:
    """One name for "Adreno830v2", "Adreno (TM) 830" and "OpenCL 3.0 Adreno(TM) 830": Adreno 830."""
    if match := _ADRENO.search(text):
        return f"Adreno {match[1].upper().removeprefix('A')}"
    if match := re.search(r"(?:Mali|Immortalis)-[GT]\d+|Xclipse \d+", text):
        return match[0]
    return None if "adreno" in text.lower() or _NOT_A_GPU.search(text) else one_line(text) or None
