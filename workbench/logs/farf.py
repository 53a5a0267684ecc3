"""DSP-side logging. FastRPC watches the DSP's search path for PROGRAM.farf, so this acts on a running program."""

import posixpath
from collections.abc import Iterable

from workbench.device.protocol import Device
from workbench.device.requests import Remove, Stat, Write

MASK = b"0x1f001f\n"
"""Every level, from the DSP's own code and from FastRPC on the DSP."""


def paths(dsp_folder: str, programs: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{dsp_folder}/{posixpath.basename(program)}.farf" for program in programs)


def is_on(device: Device, files: tuple[str, ...]) -> bool:
    answers = device.ask(*map(Stat, files))
    return any(answers.get(Stat(path)) for path in files)


def toggle(device: Device, files: tuple[str, ...]) -> bool:
    """Returns whether it is now on."""
    on = not is_on(device, files)
    device.ask(*([Write(path, MASK) for path in files] if on else [Remove(files)])).check()
    return on
