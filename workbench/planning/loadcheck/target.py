"""What a file must be built for, if a device's CPU or DSP is to load it."""

from dataclasses import dataclass, field, replace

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
    """The processor, system and Hexagon arch that files must suit. A None is unknown, and rules nothing out."""

    machine: str | None
    os: str | None
    arch: str | None
    facts: Facts = field(default_factory=Facts, compare=False, repr=False)
    """All else that is known of the device."""

    @classmethod
    def of(cls, facts: Facts) -> "Target":
        return cls(_ABIS.get(facts.abi.value or ""), facts.os.value, facts.htp_arch.value, facts)

    def can_run(self, machine: str) -> bool:
        """Whether the device runs programs for that processor, as many run 32-bit ARM beside ARM64."""
        return self.machine is None or any(_ABIS.get(abi) == machine for abi in self.facts.abis.value or ())

    def skels_to_open(self, skels: list[Elf]) -> tuple[str, ...]:
        """Name the skels that a program would open. Of a set with one for each arch, it opens only those that fit."""
        fitting = [elf for elf in skels if self.takes(elf, "DSP")]
        return tuple(dict.fromkeys(elf.source.name for elf in fitting or skels))

    def running(self, program: Elf) -> "Target":
        """Return the target of a process, which takes libraries for its program's processor only."""
        machine = program.machine if self.can_run(program.machine) else self.machine
        return replace(self, machine=machine, os=self.os or program.os)

    def takes(self, found: Found, side: Side, name: str = "") -> bool:
        """Whether that side's loader could use the file, when it is asked for `name`."""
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
        """Name what that side's files must be built for, such as "ARM64 Android" or "Hexagon v68"."""
        return _built_for("hexagon", self.arch) if side == "DSP" else _built_for(self.machine, self.os)


def built_for(elf: Elf) -> str:
    """Name what a file is built for, in the words of `Target.wants`."""
    return _built_for(elf.machine, elf.hexagon_arch or elf.os)


def describe(found: Found) -> str:
    """Complete the sentence "libfoo.so is ...", as with "built for x86-64 Android"."""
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
