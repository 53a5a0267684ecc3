"""What the proof needs to know of a launch."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LaunchSpec:
    """How a program is started, and what it then opens by itself, which its headers do not show."""

    programs: tuple[str, ...]
    """The first has to load. A fault that only the others have is a warning."""
    cwd: str
    env: Mapping[str, str]
    opens: tuple[str, ...] = ()
    """Names or paths. QNN's backend brings its stub and its skel with it."""
    opens_first_in: str | None = None
    skels: tuple[str, ...] = ()
    own_adsp_path: str | None = None
    """What the program overwrites ADSP_LIBRARY_PATH with."""
    rebuild: str | None = None
    """The command that builds the program for this device."""
