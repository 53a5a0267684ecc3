"""What several runs of one setup come to."""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from workbench.planning.plan import Plan
from workbench.runtimes.cores import Cores, choose_cores
from workbench.runtimes.events import Outcome
from workbench.setups.setup import Setup
from workbench.text import counted

_CORE_FLAGS = {"-t", "--threads", "-C", "--cpu-mask", "-Cr", "--cpu-range"}
_NAME = re.compile(r"[\w-]{1,40}")
_SETTING = re.compile(r"-?[\d.]{1,6}|0x[\da-f]{1,4}|on|off|auto|none|all|(?:i?q|b?f)\d\w{0,5}|HTP\d", re.IGNORECASE)


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float
    stdev: float | None


def spread(figures: Iterable[float | None]) -> Spread | None:
    known = [figure for figure in figures if figure]
    if not known:
        return None
    stdev = round(statistics.stdev(known), 3) if len(known) > 1 else None
    return Spread(round(statistics.median(known), 3), min(known), max(known), stdev)


def throttled(repeats: Sequence[Outcome]) -> bool | None:
    return max((each.throttled for each in repeats if each.throttled is not None), default=None)


def hottest(repeats: Sequence[Outcome]) -> float | None:
    return max((each.temperature for each in repeats if each.temperature), default=None)


def sets_own_cores(setup: Setup) -> bool:
    """The runtime's own arguments beat Workbench's choice."""
    return not _CORE_FLAGS.isdisjoint(setup.args)


def can_pin(plan: Plan) -> bool:
    """PowerServe takes a number of threads, and no more."""
    return bool(plan.runtime and plan.runtime.pins_cores)


def cores_used(plan: Plan) -> Cores:
    if not can_pin(plan):
        return Cores(plan.setup.threads)
    return Cores() if sets_own_cores(plan.setup) else choose_cores(plan.facts, plan.setup)


def options_of(setup: Setup) -> str | None:
    """What else may change the speed. Any value that could be a prompt, a key or a path is left out."""

    def shown(word: str) -> str:
        name, equals, value = word.partition("=")
        if equals and _NAME.fullmatch(name):
            return f"{name}={value if _SETTING.fullmatch(value) else '…'}"
        return word if _SETTING.fullmatch(word) or (word.startswith("-") and _NAME.fullmatch(word)) else "…"

    words = [f"draft {setup.draft_model.name}"] if setup.draft_model else []
    words += [f"context {setup.context}"] if setup.context else []
    words += [shown(f"{name}={value}") for name, value in sorted(setup.env.items())]
    return " ".join([*words, *map(shown, setup.args)]) or None


def name_of(backend: str, cores: Cores | None = None) -> str:
    """Such as "CPU, 4 threads on 0xf0"."""
    name = {"opencl": "OpenCL", "vulkan": "Vulkan"}.get(backend, backend.upper())
    if cores and cores.threads:
        name += f", {counted(cores.threads, 'thread')}"
    return f"{name} on {cores.mask}" if cores and cores.mask else name


def processor_of(backend: str) -> str:
    return backend if backend in ("npu", "cpu") else "gpu"
