"""The words for results, which the terminal, the app and Markdown share."""

import itertools
from collections.abc import Sequence

from workbench.bench.baseline import Gate
from workbench.bench.compare import FIGURES, Change, Comparison, Verdict
from workbench.bench.measure import Measurement
from workbench.bench.records import Run, backend_text
from workbench.bench.stats import FEWEST_RUNS
from workbench.setups.setup import Backend
from workbench.text import counted, duration, size

SIMULATED = "SIMULATED: a simulated device has no speeds to show, compare or keep."
BETTER = (Verdict.FASTER, Verdict.SMALLER)
WORSE = (Verdict.SLOWER, Verdict.LARGER)
_WIDE_INTERVAL = 1.15


def figure_text(figure: str, value: float | None) -> str:
    """Format one of compare's FIGURES. A speed comes without its unit, tokens/s."""
    if not value:
        return "–"
    return {"first_token_seconds": duration, "peak_memory": size}.get(figure, "{:,.1f}".format)(value)


def figure_cells(run: Run) -> list[str]:
    return [figure_text(figure, getattr(run, figure)) for figure in FIGURES]


def ratio_text(change: Change) -> str:
    """Such as "0.80× (0.72–0.89)"."""
    if change.ratio is None:
        return ""
    interval = f" ({change.low:.2f}–{change.high:.2f})" if change.low is not None and change.high else ""
    return f"{change.ratio:.2f}×{interval}"


def verdict_text(change: Change) -> str:
    symbol = "✓" if change.verdict in BETTER else "✗" if change.verdict in WORSE else "="
    return f"{symbol if change.high else '?'} {change.verdict}"


def side_text(run: Run) -> str:
    """Name one side of a comparison."""
    when = f"{run.time.astimezone():%b %d %H:%M}" if run.device else ""
    names = dict.fromkeys((run.label, run.setup or run.model, backend_text(run.backend), run.device_text, when))
    return " · ".join(filter(None, (*names, counted(len(run.runs) or run.repeats, "run"))))


def comparison_notes(comparison: Comparison) -> list[str]:
    """Say what the intervals mean, and what to do if they cannot answer."""
    decode = comparison.changes["decode_tps"]
    if decode.low is None:
        return [f"A verdict needs at least {FEWEST_RUNS} runs on each side. Bench again with more."]
    by_turns = comparison.drift is None
    notes = [f"Intervals are 95%, {'of runs taken by turns' if by_turns else 'and allow for drift between benches'}."]
    if decode.verdict is Verdict.SAME:
        noisy = "The runs were noisy: a" if is_noisy(decode) else "A"
        notes.append(f"{noisy} slowdown of up to {1 - decode.low:.0%} could hide here.")
        notes += [] if by_turns else ["To see smaller changes, give both to one bench."]
    return notes


def is_noisy(change: Change) -> bool:
    """Say whether "no difference" rests on an interval too wide to mean much."""
    return change.verdict is Verdict.SAME and (change.high or 0) > _WIDE_INTERVAL * (change.ratio or 0)


def gate_text(gate: Gate, tolerance_percent: float) -> str:
    if gate.obstacle:
        return f"✗ {gate.obstacle}"
    if gate.regressions:
        names = " and ".join(FIGURES[figure].lower() for figure in gate.regressions)
        noise_is_known = gate.comparison and gate.comparison.changes[gate.regressions[0]].high is not None
        noise = "the noise and " if noise_is_known else ""
        return f"✗ Regression: {names} fell by more than {noise}the {tolerance_percent:g}% tolerance"
    if gate.doubts:
        names = " and ".join(FIGURES[figure].lower() for figure in gate.doubts)
        return f"! Passed: {names} fell by more than the tolerance, but the runs were too noisy to be sure of it"
    return f"✓ No regression beyond the noise and the {tolerance_percent:g}% tolerance"


def names_of(measurements: Sequence[Measurement]) -> tuple[str, list[str]]:
    """Return what a sweep's measurements have in common, and for each the name that tells it from the others."""
    shared: list[str] = []
    names: list[list[str]] = [[] for _ in measurements]
    setups = [each.setup for each in measurements]
    axes = (
        [setup.name or "" for setup in setups],
        [setup.model_name for setup in setups],
        _shortest_ends([str(setup.runtime or "") for setup in setups]),
        _backends(measurements),
        [counted(setup.threads, "thread") if setup.threads else "" for setup in setups],
        [f"prompt {length:,}" if (length := each.workload.prompt_tokens) else "" for each in measurements],
    )
    for texts in axes:
        if len(set(texts)) == 1:
            shared.append(texts[0])
        else:
            for name, text in zip(names, texts, strict=True):
                name.append(text)
    common = " · ".join(filter(None, dict.fromkeys(shared)))
    return common, [", ".join(filter(None, dict.fromkeys(name))) or measurements[0].setup.label for name in names]


def _shortest_ends(paths: Sequence[str]) -> list[str]:
    """Cut paths down to the last folders that tell them apart, since packages often share a name."""
    parts = [path.replace("\\", "/").split("/") for path in paths]
    endings = (["/".join(each[-count:]) for each in parts] for count in itertools.count(1))
    return next(ends for ends in endings if len(set(ends)) == len(set(map(tuple, parts))))


def _backends(measurements: Sequence[Measurement]) -> list[str]:
    """Name each one's backend. While `auto` has chosen only one, it stands for those that have yet to run too."""
    backends = [each.outcomes[-1].plan.backend if each.outcomes else each.setup.backend for each in measurements]
    chosen = set(backends) - {Backend.AUTO}
    if len(chosen) == 1 and all(each.setup.backend is Backend.AUTO for each in measurements):
        backends = [*chosen] * len(backends)
    return ["" if backend is Backend.AUTO else backend_text(backend) for backend in backends]
