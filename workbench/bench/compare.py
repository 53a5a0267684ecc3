"""Is it faster? Choose two measurements, and say how each figure changed and what else differed."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from workbench.bench import history
from workbench.bench.records import Run, backend_text
from workbench.bench.saved_results import read_results
from workbench.bench.stats import USUAL_DRIFT, drift_between, margin
from workbench.errors import BadInput
from workbench.runtimes.cores import Cores
from workbench.text import nearest

FIGURES = {
    "prefill_tps": "Prefill",
    "decode_tps": "Decode",
    "first_token_seconds": "First token",
    "peak_memory": "Peak RAM",
}
"""The fields of a Run that are compared, with their labels."""
_RAM_DRIFT = 0.01
"""Heat and other work hardly move the peak RAM, but the moment of its last sample does."""
_RECENT_PAIRS = 10
_NOTABLE_DEGREES = 3
_MOST_FILES_NAMED = 6


class Verdict(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    SMALLER = "smaller"
    LARGER = "larger"
    SAME = "no difference"
    TOO_FEW = "too few runs"
    UNKNOWN = "not measured"


_FALL_AND_RISE = {
    "first_token_seconds": (Verdict.FASTER, Verdict.SLOWER),
    "peak_memory": (Verdict.SMALLER, Verdict.LARGER),
}


@dataclass(frozen=True)
class Change:
    """How one figure changed. The ratio is after over before, and `low` and `high` bound its 95% interval."""

    before: float | None
    after: float | None
    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Comparison:
    before: Run
    after: Run
    changes: dict[str, Change]
    """By the keys of FIGURES."""
    drift: float | None
    """The drift between benches that the intervals allow for. None if the two ran by turns."""

    @property
    def differences(self) -> dict[str, str]:
        """What else was not the same, by label."""
        found = {
            label: f"{describe(self.before) or 'none'} → {describe(self.after) or 'none'}"
            for label, describe in _ASPECTS.items()
            if describe(self.before) != describe(self.after)
        }
        before, after = self.before, self.after
        if "Options" not in found and before.options_digest != after.options_digest:
            found["Options"] = f"a hidden value may differ in {after.options}"
        if before.fingerprint and after.fingerprint and before.fingerprint != after.fingerprint:
            names = self.changed_files
            more = f" and {len(names) - _MOST_FILES_NAMED} more" if len(names) > _MOST_FILES_NAMED else ""
            found["Files"] = ", ".join(names[:_MOST_FILES_NAMED]) + more or "their contents differ"
        start, end = before.start_temperature, after.start_temperature
        if start and end and abs(end - start) >= _NOTABLE_DEGREES:
            found["At the start"] = f"{start:.0f} °C → {end:.0f} °C"
        return found

    @property
    def changed_files(self) -> list[str]:
        """The files whose contents only one of the two had."""
        before, after = self.before.files, self.after.files
        shared = set(before.values()) & set(after.values())
        changed = {path for files in (before, after) for path, digest in files.items() if digest not in shared}
        return sorted(changed) if before and after else []


_ASPECTS: dict[str, Callable[[Run], str | None]] = {
    "Device": lambda run: run.device_text,
    "System": lambda run: run.system_build,
    "Model": lambda run: run.model_text,
    "Runtime": lambda run: run.runtime_text,
    "Backend": lambda run: backend_text(run.backend, Cores(run.threads, run.cpu_mask)),
    "Options": lambda run: run.options,
    "Workload": lambda run: run.workload_text,
    "Faults": lambda run: ", ".join(run.faults),
}


def compare(before: Run, after: Run, drift: float | None = USUAL_DRIFT) -> Comparison:
    """Compare two records. `drift` is as in `stats.margin`."""
    return Comparison(before, after, {figure: _change(before, after, figure, drift) for figure in FIGURES}, drift)


def against_first(records: Sequence[Run | None]) -> list[Comparison | None]:
    """Compare each record of one sweep with the first, where both have speeds."""
    first, *others = (run if run and run.decode_tps else None for run in records)
    return [None, *(compare(first, run, None) if first and run else None for run in others)]


def compare_named(names: Sequence[str], runs: Sequence[Run]) -> list[Comparison]:
    """Compare what the user named, among the history's runs. Sweeps give a comparison for each combination.

    Two names are each a label, a setup, a fingerprint or a file from `bench --json`. With one name or none, the
    latest bench is compared with the last one of its setup that had other files.
    """
    benches = [run for run in runs if run.kind == "bench"]
    if len(names) == 2:
        return compare_all(_find(names[0], benches), _find(names[1], benches), runs)
    return compare_all(*_last_two_builds(names[0] if names else None, benches), runs)


def compare_all(before: Sequence[Run], after: Sequence[Run], past: Sequence[Run]) -> list[Comparison]:
    """Compare each of the later records with its counterpart, allowing for the drift that past runs show."""
    pairs = [(earlier, later) for earlier, later in pair_up(before, after) if earlier]
    if not pairs:
        raise BadInput("The two have no combination in common", "Sweep the same models, backends and threads in both.")
    return [compare(earlier, later, _drift(earlier, later, past)) for earlier, later in pairs]


def pair_up(before: Sequence[Run], after: Sequence[Run]) -> list[tuple[Run | None, Run]]:
    """Give each later record its counterpart: the one that equals it in all that varies within either sweep."""
    axes = ("device_text", "setup", "model", "backend", "threads", "prompt_tokens")
    varied = [axis for axis in axes if any(len({getattr(run, axis) for run in side}) > 1 for side in (before, after))]
    unpaired = list(before)
    pairs: list[tuple[Run | None, Run]] = []
    for later in after:
        alike = [run for run in unpaired if all(getattr(run, axis) == getattr(later, axis) for axis in varied)]
        earlier = max(alike, key=lambda run: run.fingerprint == later.fingerprint, default=None)
        if earlier:
            unpaired.remove(earlier)
        pairs.append((earlier, later))
    return pairs


def _change(before: Run, after: Run, figure: str, drift: float | None) -> Change:
    old, new = getattr(before, figure), getattr(after, figure)
    if not (old and new):
        return Change(old, new, Verdict.UNKNOWN)
    ratio = new / old
    samples = [[value for each in run.runs if (value := getattr(each, figure))] for run in (before, after)]
    if figure in _FALL_AND_RISE:
        # Less is better here, and `margin` takes speeds.
        samples = [[1 / value for value in side] for side in samples]
    factor = margin(samples[0], samples[1], _RAM_DRIFT if figure == "peak_memory" else drift)
    if factor is None:
        return Change(old, new, Verdict.TOO_FEW, round(ratio, 4))
    low, high = round(ratio / factor, 4), round(ratio * factor, 4)
    fall, rise = _FALL_AND_RISE.get(figure, (Verdict.SLOWER, Verdict.FASTER))
    return Change(old, new, fall if high < 1 else rise if low > 1 else Verdict.SAME, round(ratio, 4), low, high)


def _drift(before: Run, after: Run, past: Sequence[Run]) -> float | None:
    """Judge the device's drift by its other recent benches that repeated an earlier one."""
    if before.batch and before.batch == after.batch and before.device == after.device:
        return None
    others = [run for run in past if run.kind == "bench" and run.device == after.device and run not in (before, after)]
    repeated = [pair for same in history.pooled(others) for pair in pairwise(same)]
    recent = sorted(repeated, key=lambda pair: pair[1].time)[-_RECENT_PAIRS:]
    return drift_between([(a.decode_tps, b.decode_tps) for a, b in recent if a.decode_tps and b.decode_tps])


def _find(name: str, benches: Sequence[Run]) -> list[Run]:
    """Return the records of the latest bench that has this name."""
    tests: tuple[Callable[[Run], bool], ...] = (
        lambda run: run.label == name,
        lambda run: (run.label or "").casefold() == name.casefold(),
        lambda run: (run.setup or run.model).casefold() == name.casefold(),
        lambda run: len(name) >= 6 and (run.fingerprint or "").startswith(name),
    )
    for test in tests:
        if found := [run for run in benches if name and test(run)]:
            return [run for run in found if run.batch == found[-1].batch] if found[-1].batch else found[-1:]
    if name.lower().endswith(".json") or os.path.isfile(name):  # noqa: PTH113  (Path.is_file raises for a long name)
        return read_results(name)
    known = {run.label or run.setup or run.model for run in benches[-200:]}
    how = "Label one with `workbench bench SETUP --label NAME`. A simulated device keeps none."
    raise BadInput(f"No bench is named {name}", nearest(name, known) or how)


def _last_two_builds(name: str | None, benches: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    if not benches:
        raise BadInput("There is no bench to compare yet", "Run `workbench bench`, make a change, and run it again.")
    latest = _find(name, benches)[-1] if name else benches[-1]

    def subject(run: Run) -> tuple[str, str]:
        return run.device, run.setup or run.model

    same = [run for run in benches if subject(run) == subject(latest) and run.time <= latest.time and run is not latest]
    if latest.batch and any(run.batch == latest.batch for run in same):
        # The other models and backends of a sweep have other files too, but are no earlier build.
        same = [run for run in same if (run.model, run.backend) == (latest.model, latest.backend)] or same
    rebuilt = [run for run in same if (run.fingerprint, run.build) != (latest.fingerprint, latest.build)]
    # With no other build, a change of settings is what the user will have meant, or else a plain repeat.
    earlier = rebuilt or [run for run in same if run.conditions != latest.conditions] or same
    if not earlier:
        raise BadInput(f"{subject(latest)[1]} has only one bench", "Make your change and bench it again, or name two.")
    alike = [run for run in earlier if run.fingerprint == earlier[-1].fingerprint]
    best = max(reversed(alike), key=lambda run: sum(ask(run) == ask(latest) for ask in _ASPECTS.values()))
    return [best], [latest]
