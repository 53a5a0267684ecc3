"""What the load check needs to know about how a program is started."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LaunchSpec:
    """How a program is started, and what it then opens by itself, which its headers do not show."""

    programs: tuple[str, ...]
    """Paths on the device. The first has to load; a fault that only the others have is a warning."""
    cwd: str
    env: Mapping[str, str]
    opens: tuple[str, ...] = ()
    """The libraries that it opens at run time, by name or path. QNN's backend brings its stub and skel with it."""
    opens_first_in: str | None = None
    """A folder in which it tries those libraries, before it asks the linker for them by name."""
    skels: tuple[str, ...] = ()
    """The libraries that it loads on the DSP."""
    own_adsp_path: str | None = None
    """The value with which it overwrites ADSP_LIBRARY_PATH."""
    rebuild: str | None = None
    """The command that builds it for this device."""
    uses_cpu_kernels: bool = False
    """It is certain to run ggml's quantised kernels on the CPU, and so each instruction that they were built with."""
