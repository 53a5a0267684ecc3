"""What a file must be for one of a device's two loaders to take it."""

from dataclasses import dataclass, replace

from workbench.artifacts.cache import Found
from workbench.artifacts.describe import MACHINES
from workbench.artifacts.kinds import Broken, Elf, Role, WindowsBinary
from workbench.inventory.facts import Facts
from workbench.planning.plan import Side

_ABIS = {"arm64-v8a": "aarch64", "armeabi-v7a": "arm", "x86_64": "x86_64", "x86": "x86"}
_OS_NAMES = {"android": "Android", "linux": "glibc Linux"}


def arch_number(arch: str | None) -> int:
    return int(arch[1:]) if arch else 0


@dataclass(frozen=True)
class Target:
    """What is None is unknown, and rules nothing out."""

    machine: str | None
    os: str | None
    arch: str | None
    other_machines: tuple[str, ...] = ()
    """Those that the device runs as well, such as 32-bit ARM."""

    @classmethod
    def of(cls, facts: Facts) -> "Target":
        others = tuple(_ABIS[abi] for abi in facts.abis.value or () if abi in _ABIS)
        return cls(_ABIS.get(facts.abi.value or ""), facts.os.value, facts.htp_arch.value, others)

    def running(self, program: Elf) -> "Target":
        """A process takes libraries for its program's machine only."""
        runs = self.machine is None or program.machine in self.other_machines
        return replace(self, machine=program.machine if runs else self.machine, os=self.os or program.os)

    def takes(self, found: Found, side: Side, name: str = "") -> bool:
        """`name` is what the loader was asked for."""
        if not isinstance(found, Elf) or (found.machine == "hexagon") != (side == "DSP") or found.poses_as(name):
            return False
        if found.role in (Role.QNN_STUB, Role.QNN_SKEL) and self.arch and found.arch != self.arch:
            return False
        if side == "DSP":
            # A DSP runs code that was built for an older one.
            return not self.arch or arch_number(found.arch) <= arch_number(self.arch)
        is_static = found.role is Role.PROGRAM and not found.interpreter
        os_fits = is_static or None in (self.os, found.os) or found.os == self.os
        return os_fits and self.machine in (None, found.machine)

    def wants(self, side: Side) -> str:
        return _built_for("hexagon", self.arch) if side == "DSP" else _built_for(self.machine, self.os)


def built_for(elf: Elf) -> str:
    """Such as "ARM64 Android" or "Hexagon v68"."""
    return _built_for(elf.machine, elf.hexagon_arch or elf.os)


def describe(found: Found) -> str:
    """Follows a file's name and "is"."""
    match found:
        case Broken():
            return found.what
        case WindowsBinary():
            return "built for Windows"
    really = f"really {found.name}, " if found.poses_as(found.source.name) else ""
    return f"{really}built for {built_for(found)}" + (f", to call {found.stub_arch}" if found.stub_arch else "")


def _built_for(machine: str | None, system: str | None) -> str:
    words = (MACHINES.get(machine or "", machine), _OS_NAMES.get(system or "", system))
    return " ".join(word for word in words if word) or "this device"
