"""A gate for CI: compare a bench with the saved output of an earlier one, and name what regressed."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.bench.compare import Comparison, Verdict, compare, pair_up
from workbench.bench.measure import Measurement
from workbench.bench.records import Run
from workbench.bench.stats import USUAL_DRIFT

TOLERANCE_PERCENT = 10.0
_GATED = ("prefill_tps", "decode_tps")


@dataclass(frozen=True)
class Gate:
    """One measurement, held against the baseline."""

    comparison: Comparison | None
    regressions: tuple[str, ...] = ()
    """The figures that fell by more than both the noise and the tolerance."""
    doubts: tuple[str, ...] = ()
    """The figures that fell by more than the tolerance, but by less than the noise."""
    obstacle: str | None = None
    """Why it could not be judged, which fails the gate too."""

    @property
    def passed(self) -> bool:
        return not self.regressions and not self.obstacle


def judge(baseline: Sequence[Run], measurements: Sequence[Measurement], percent: float) -> dict[Measurement, Gate]:
    """Hold each measurement against its counterpart in the baseline, with a tolerance of `percent`.

    The history plays no part, so every computer gives the same verdict. A failed measurement gets no gate.
    """
    records = {each: each.record for each in measurements if each.record and not each.failure}
    pairs = pair_up(baseline, list(records.values()))
    return {each: _judge(*pair, percent / 100) for each, pair in zip(records, pairs, strict=True)}


def _judge(before: Run | None, after: Run, tolerance: float) -> Gate:
    if before is None:
        return Gate(None, obstacle="The baseline does not have this combination")
    if not after.decode_tps:
        return Gate(None, obstacle="The runtime reported no speed")
    # A tight tolerance says that the device is steady, so it must not be swallowed by the allowance for drift.
    comparison = compare(before, after, min(USUAL_DRIFT, tolerance / 3))
    if before.device and before.device_text != after.device_text:
        return Gate(comparison, obstacle=f"The baseline is from another device, {before.device_text}")
    if _other_workload(before, after):
        obstacle = f"The baseline has another workload ({before.workload_text}). Give the same -n and prompt"
        return Gate(comparison, obstacle=obstacle)
    fallen = [figure for figure in _GATED if (comparison.changes[figure].ratio or 1) < 1 - tolerance]
    # With too few runs to know the noise, the tolerance alone decides.
    doubts = tuple(figure for figure in fallen if comparison.changes[figure].verdict is Verdict.SAME)
    return Gate(comparison, tuple(figure for figure in fallen if figure not in doubts), doubts)


def _other_workload(before: Run, after: Run) -> bool:
    """A new build may word its template otherwise, or end its answer elsewhere, so the counts need not be exact."""
    if before.max_tokens and before.max_tokens != after.max_tokens:
        return True
    old, new = before.prompt_tokens, after.prompt_tokens
    return bool(old and new and abs(new - old) > max(40, old / 10))
