"""The parts that charts are drawn with, in the terminal and in the app. Each takes the width that it is given."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from workbench.bench.records import Run, processor_of
from workbench.text import sanitize

_EIGHTHS = " ▁▂▃▄▅▆▇█"


def cell(text: str, style: str = "") -> Text:
    """Make one line of any text, which is cut short if it does not fit."""
    return Text(" ".join(sanitize(text).split()), style, no_wrap=True, overflow="ellipsis")


def facts_table() -> Table:
    """Make a table for rows of a label and a value."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True, min_width=11)
    return table


def colour_of(run: Run) -> str:
    return "yellow" if run.faults else {"npu": "green", "gpu": "blue", "cpu": "cyan"}[processor_of(run.backend)]


@dataclass(frozen=True)
class Bar:
    """A bar that is thinner than Rich's own, so that neighbouring rows stay apart."""

    share: float
    colour: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        whole, half = divmod(max(1, round(2 * options.max_width * self.share)), 2)
        yield Text("━" * whole + "╸" * half, self.colour)


@dataclass(frozen=True)
class Interval:
    """A ratio with its interval, beside a line at 1. The scale is logarithmic, from 1/reach to reach."""

    low: float
    ratio: float
    high: float
    reach: float
    colour: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        middle = (min(options.max_width, 41) - 1) // 2

        if middle < 4:
            return  # So few columns would show the interval crossing 1 when it does not.

        def place(ratio: float) -> int:
            return middle + round(middle * max(-1, min(1, math.log(max(ratio, 1e-9), self.reach))))

        line = Text(no_wrap=True)
        for at in range(2 * middle + 1):
            inside = place(self.low) <= at <= place(self.high)
            mark = "●" if at == place(self.ratio) else "│┿"[inside] if at == middle else " ━"[inside]
            line.append(mark, self.colour if inside else "dim")
        yield line


@dataclass(frozen=True)
class Curve:
    """Values over time as columns that stand on `floor`. Each value lasts until its time."""

    points: Sequence[tuple[float, float | None]]
    """Pairs of a time and a value, in order."""
    colour: str
    height: int = 1
    floor: float = 0

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width, end = options.max_width, self.points[-1][0]
        span = max(value or 0 for _, value in self.points) - self.floor or 1
        tallest = 8 * self.height - 3  # The gap parts one curve from the next.
        times = ((column + 0.5) * end / width for column in range(width))
        values = [next(value for until, value in self.points if until >= time) for time in times]
        levels = [max(1, round((value - self.floor) / span * tallest)) if value else 0 for value in values]
        for row in reversed(range(self.height)):
            yield Text("".join(_EIGHTHS[max(0, min(8, level - 8 * row))] for level in levels), f"dim {self.colour}")
