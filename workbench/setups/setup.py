"""A setup: a runtime folder, a model, a backend, library folders and options."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from workbench.secrets import drop_arguments, drop_env
from workbench.setups.location import HubModel, ModelLocation, Release, RuntimeLocation


class Backend(StrEnum):
    AUTO = "auto"
    NPU = "npu"
    OPENCL = "opencl"
    VULKAN = "vulkan"
    CPU = "cpu"

    @property
    def place(self) -> str:
        """Where a model runs, in words that follow "on": "the NPU", "the GPU (OpenCL)"."""
        places = {"npu": "the NPU", "opencl": "the GPU (OpenCL)", "vulkan": "the GPU (Vulkan)", "cpu": "the CPU"}
        return places.get(self, "the best backend")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What to run, and how. Host paths are absolute. An option that is None is left to Workbench or the runtime."""

    runtime: RuntimeLocation | None = None
    model: ModelLocation | None = None
    name: str | None = None
    backend: Backend = Backend.AUTO
    libs: tuple[Path, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    args: tuple[str, ...] = ()
    htp_arch: str | None = None
    """Such as "v68", for a chip whose arch stays unknown."""
    fix_config: bool = False
    """Stage the model's config with the corrections that the checks offer. The user's file stays as it is."""
    draft_model: ModelLocation | None = None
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
        return self.model.name.removesuffix(".gguf") if self.model else ""

    @property
    def is_local(self) -> bool:
        """Whether it names a runtime and a model, and nothing that comes from a server."""
        parts = (self.runtime, self.model, self.draft_model)
        return bool(self.runtime and self.model) and not any(isinstance(part, HubModel | Release) for part in parts)

    @property
    def host_paths(self) -> list[Path]:
        """Those of its runtime, model and library folders that are on this computer."""
        return [place for place in (self.runtime, self.model, *self.libs) if isinstance(place, Path)]

    @property
    def label(self) -> str:
        return self.name or self.model_name

    def without_secrets(self) -> "Setup":
        """Return the setup for storing: without the one-off values that may be secrets."""
        return replace(self, env=drop_env(self.env), args=drop_arguments(self.args))
