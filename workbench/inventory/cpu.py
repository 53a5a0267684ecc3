"""Cores and instruction sets, from /proc/cpuinfo and cpufreq."""

import re
from collections import defaultdict
from collections.abc import Mapping

from workbench.inventory.facts import Cluster, one_line

# From the kernel's arch/arm64/include/asm/cputype.h, by implementer and part.
_CORES = {
    "0x41": {
        "0xd03": "Cortex-A53",
        "0xd05": "Cortex-A55",
        "0xd08": "Cortex-A72",
        "0xd09": "Cortex-A73",
        "0xd0a": "Cortex-A75",
        "0xd0b": "Cortex-A76",
        "0xd0d": "Cortex-A77",
        "0xd41": "Cortex-A78",
        "0xd44": "Cortex-X1",
        "0xd46": "Cortex-A510",
        "0xd47": "Cortex-A710",
        "0xd48": "Cortex-X2",
        "0xd4b": "Cortex-A78C",
        "0xd4c": "Cortex-X1C",
        "0xd4d": "Cortex-A715",
        "0xd4e": "Cortex-X3",
        "0xd80": "Cortex-A520",
        "0xd81": "Cortex-A720",
        "0xd82": "Cortex-X4",
        "0xd85": "Cortex-X925",
        "0xd87": "Cortex-A725",
    },
    "0x51": {
        "0x001": "Oryon",
        "0x800": "Kryo Gold",
        "0x801": "Kryo Silver",
        "0x802": "Kryo Gold",
        "0x803": "Kryo Silver",
        "0x804": "Kryo Gold",
        "0x805": "Kryo Silver",
    },
}
_COMPILER_NAMES = {"asimd": "neon", "asimdhp": "fp16", "asimddp": "dotprod"}
_OF_INTEREST = ("neon", "fp16", "dotprod", "i8mm", "bf16", "sve", "sve2", "sme", "avx", "avx2", "avx512f")


class CpuInfo:
    def __init__(self, text: str) -> None:
        self._cores: dict[int, dict[str, str]] = {}
        self._values: dict[str, list[str]] = defaultdict(list)
        core: dict[str, str] = {}
        for line in text.splitlines():
            name, _, value = (part.strip() for part in line.partition(":"))
            if name == "processor" and re.fullmatch(r"[0-9]{1,4}", value):
                core = self._cores.setdefault(int(value), {})
            core[name] = value
            self._values[name].append(value)

    def first(self, name: str) -> str:
        return one_line(next(iter(self._values[name]), ""))

    def features(self) -> tuple[str, ...] | None:
        """Return the features that every core has, since a thread may be moved to any of them."""
        lists = [line.split() for line in {*self._values["Features"], *self._values["flags"]}]
        each = [{_COMPILER_NAMES.get(flag, flag) for flag in flags} for flags in lists]
        return tuple(name for name in _OF_INTEREST if all(name in flags for flags in each)) if each else None

    def clusters(self, max_khz: Mapping[int, int]) -> tuple[Cluster, ...]:
        groups: dict[tuple[int, str], list[int]] = defaultdict(list)
        for number in sorted({*self._cores, *max_khz}):
            core = self._cores.get(number, {})
            name = _CORES.get(core.get("CPU implementer", ""), {}).get(core.get("CPU part", ""), "")
            groups[max_khz.get(number, 0) // 1000, name].append(number)
        return tuple(Cluster(tuple(cores), name or None, mhz or None) for (mhz, name), cores in sorted(groups.items()))
