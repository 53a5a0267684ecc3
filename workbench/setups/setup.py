"""A setup: a runtime folder, a model, a backend, library folders and options."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

ON_DEVICE = "device:"
"""Marks a model path that is already on the device."""


class Backend(StrEnum):
    AUTO = "auto"
    NPU = "npu"
    OPENCL = "opencl"
    VULKAN = "vulkan"
    CPU = "cpu"


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Host paths are absolute. An option left as None is chosen from the device's facts, or by the runtime."""

    runtime: Path
    model: str
    name: str | None = None
    backend: Backend = Backend.AUTO
    libs: tuple[Path, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    args: tuple[str, ...] = ()
    htp_arch: str | None = None
    """Such as "v68", for a chip whose arch stays unknown."""
    draft_model: str | None = None
    threads: int | None = None
    cpu_mask: str | None = None
    """Such as "0xf0"."""
    context: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    prompts: tuple[str, ...] = ()
    """Presenter mode puts these on the number keys."""

    @property
    def model_name(self) -> str:
        return Path(self.model.removeprefix(ON_DEVICE)).name.removesuffix(".gguf")

    @property
    def label(self) -> str:
        return self.name or self.model_name
