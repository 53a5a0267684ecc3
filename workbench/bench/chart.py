"""Past runs side by side, for the terminal and the app."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from workbench.bench.figures import name_of, processor_of, spread
from workbench.bench.history import Run
from workbench.runtimes.cores import Cores
from workbench.text import counted, sanitize, size

Metric = Literal["decode", "prefill"]
_WARNINGS = {"garbled-output": "garbled", "cpu-fallback": "fell back"}


def cell(text: str, style: str = "") -> Text:
    return Text(" ".join(sanitize(text).split()), style, no_wrap=True, overflow="ellipsis")


@dataclass(frozen=True)
class Bar:
    """Thinner than Rich's own, so that neighbouring rows stay apart."""

    share: float
    colour: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        whole, half = divmod(max(1, round(2 * options.max_width * self.share)), 2)
        yield Text("━" * whole + "╸" * half, self.colour)


def colour_of(backend: str) -> str:
    return {"npu": "green", "gpu": "magenta", "cpu": "cyan"}[processor_of(backend)]


def configurations(runs: Sequence[Run], metric: Metric) -> list[list[Run]]:
    """The runs that may be averaged together, the latest first."""
    alike: dict[tuple[object, ...], list[Run]] = defaultdict(list)
    for run in reversed(runs):
        if getattr(run, f"{metric}_tps"):
            alike[subject_of(run), run.build, settings_of(run)].append(run)
    return list(alike.values())


def chart(runs: Sequence[Run], metric: Metric = "decode", most: int = 20) -> RenderableType:
    """The median of each configuration, for the `most` that ran last. All bars have one scale."""
    alike = configurations(runs, metric)
    rows = [(median_of(same, metric), same) for same in alike[:most]]
    longest = max((speed for speed, _ in rows), default=1)
    widths = [max((cell(name(same[0])).cell_len for _, same in rows), default=0) for name in (settings_of, _build)]

    def grid() -> Table:
        table = Table.grid(padding=(0, 1), expand=True)
        table.add_column(width=min(widths[0], 34) + 2)
        table.add_column(width=min(max(widths[1], 5), 14), style="dim")
        table.add_column(ratio=1)
        for width in (7, 10, 4):
            table.add_column(width=width, justify="right")
        return table

    heading = grid()
    heading.add_row("", "build", cell(metric.capitalize()), "tok/s", "memory", "runs", style="dim")
    parts: list[RenderableType] = [heading]
    for subject in dict.fromkeys(subject_of(same[0]) for _, same in rows):
        table = grid()
        for speed, same in sorted(rows, key=lambda row: -row[0]):
            if subject_of(run := same[0]) == subject:
                moved = spread(each.bandwidth for each in same) if metric == "decode" else None
                table.add_row(
                    Text("  ", no_wrap=True) + cell(settings_of(run), "yellow" if faults_of(run) else ""),
                    cell(_build(run)),
                    Bar(speed / longest, "yellow" if faults_of(run) else colour_of(run.backend)),
                    cell(f"{speed:.1f}", "bold"),
                    cell(f"{size(moved.median)}/s" if moved else "", "dim"),
                    cell(str(len(same)), "dim"),
                )
        parts += [cell(subject, "bold"), table]
    if len(alike) > most:
        parts.append(cell(f"and {counted(len(alike) - most, 'older configuration')}", "dim"))
    return Group(*parts)


def median_of(runs: Sequence[Run], metric: Metric) -> float:
    speeds: list[float] = [getattr(run, f"{metric}_tps") for run in runs]
    return statistics.median(speeds)


def subject_of(run: Run) -> str:
    detail = ", ".join(filter(None, (run.tensor_type, size(run.model_bytes) if run.model_bytes else None)))
    model = f"{run.model} ({detail})" if detail else run.model
    device = f"{run.device} ({run.soc})" if run.soc and run.soc not in run.device else run.device
    return f"{model} · {device} · {run.runtime}"


def faults_of(run: Run) -> list[str]:
    faults = [word for cause, word in _WARNINGS.items() if cause in run.warnings]
    return [*faults, "throttled"] if run.throttled else faults


def settings_of(run: Run) -> str:
    """A run that went wrong is never averaged with those that did not."""
    name = ", ".join(filter(None, (name_of(run.backend, Cores(run.threads, run.cpu_mask)), run.options)))
    return f"! {', '.join(faults_of(run))}: {name}" if faults_of(run) else name


def _build(run: Run) -> str:
    return run.build or ""
