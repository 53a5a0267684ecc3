"""Charts of the history: settings side by side, one setup over time, and the timeline of a sustained run."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from workbench.bench.drawing import Bar, Curve, cell, colour_of, facts_table
from workbench.bench.history import pooled
from workbench.bench.records import Moment, Run
from workbench.bench.stats import median
from workbench.running.figures import speed
from workbench.text import counted, duration, size

Metric = Literal["decode", "prefill"]
MOST_ROWS = 20
_MOST_SINGLE_RUNS = 8
"""Each prompt is a workload of its own, so everyday runs would soon crowd out the benches."""
_THROTTLING = {
    True: "! the device throttled",
    False: "no throttling",
    None: "the device does not say whether it throttled",
}


def speed_of(runs: Sequence[Run], metric: Metric) -> float:
    """The median speed of some runs, or 0 if they have none."""
    return median(getattr(run, f"{metric}_tps") for run in runs) or 0


def subject_of(run: Run) -> str:
    return f"{run.model_text} · {run.device_text} · {run.runtime}"


def settings_of(run: Run) -> str:
    return f"! {', '.join(run.faults)}: {run.settings_text}" if run.faults else run.settings_text


def build_of(run: Run) -> str:
    """Name the files that ran: the runtime's build number, and the start of their fingerprint."""
    return " ".join(filter(None, ((run.build or "").partition(" ")[0], (run.fingerprint or "")[:6])))


def latest_groups(runs: Sequence[Run], metric: Metric) -> tuple[list[list[Run]], int]:
    """Pool equal runs, and return the latest groups and the number that were left out."""
    groups = pooled(run for run in runs if getattr(run, f"{metric}_tps"))
    benches: list[list[Run]] = []
    singles: list[list[Run]] = []
    for same in groups:
        (singles if all(run.kind == "run" for run in same) else benches).append(same)
    room = max(_MOST_SINGLE_RUNS, MOST_ROWS - len(benches))
    shown = [*benches[:MOST_ROWS], *singles[:room]]
    return shown, len(groups) - len(shown)


def side_by_side(runs: Sequence[Run], metric: Metric = "decode") -> RenderableType:
    """Chart the median of each group of equal runs. All bars have one scale."""
    groups, left_out = latest_groups(runs, metric)
    groups.sort(key=lambda same: -speed_of(same, metric))
    longest = max((speed_of(same, metric) for same in groups), default=0) or 1
    widths = [_widest(name(same[0]) for same in groups) for name in (settings_of, build_of)]

    def grid() -> Table:
        table = Table.grid(padding=(0, 1), expand=True)
        table.add_column(width=min(widths[0], 30) + 2)
        table.add_column(width=min(max(widths[1], 5), 13), style="dim")
        table.add_column(width=9, style="dim", justify="right")
        table.add_column(ratio=1)
        table.add_column(width=8, justify="right")
        table.add_column(width=4, justify="right", style="dim")
        return table

    heading = grid()
    heading.add_row("", "build", "in + out", cell(metric.capitalize()), "tokens/s", "runs", style="dim")
    tables: dict[str, Table] = {}
    for same in groups:
        run, figure = same[0], speed_of(same, metric)
        tables.setdefault(subject_of(run), grid()).add_row(
            Text("  ", no_wrap=True, overflow="ellipsis") + cell(settings_of(run), "yellow" if run.faults else ""),
            cell(build_of(run)),
            cell("sustained" if run.timeline else _token_counts(run)),
            Bar(figure / longest, colour_of(run)),
            cell(f"{figure:,.1f}", "bold"),
            cell(str(sum(each.repeats for each in same))),
        )
    parts = [part for subject, table in tables.items() for part in (cell(subject, "bold"), table)]
    return Group(heading, *parts, *([cell(f"and {left_out:,} older", "dim")] if left_out else []))


def over_time(runs: Sequence[Run], metric: Metric = "decode") -> RenderableType:
    """Chart each setup's benches in the order that they ran, and mark where its files or settings changed."""
    series: dict[str, list[Run]] = {}
    benches = [run for run in runs if run.kind == "bench" and speed_of([run], metric)]
    for run in benches:
        name = " · ".join(filter(None, (run.setup or run.model, run.device_text, run.workload_text)))
        series[name] = series.pop(name, [])
        series[name].append(run)
    if not series:
        return Text("No benches yet. Each one becomes a row here.", "dim")
    parts: list[RenderableType] = []
    for name, line in list(series.items())[:-6:-1]:
        table = Table.grid(padding=(0, 1), expand=True)
        table.add_column(style="dim", no_wrap=True)
        table.add_column(max_width=16)
        table.add_column(ratio=1)
        table.add_column(justify="right")
        table.add_column(ratio=1)
        rows = list(zip([None, *line], line, strict=False))[-MOST_ROWS:]
        longest = max(speed_of([run], metric) for _, run in rows)
        for earlier, run in rows:
            figure = speed_of([run], metric)
            table.add_row(
                f"  {run.time.astimezone():%b %d %H:%M}",
                cell(run.label or ""),
                Bar(figure / longest, colour_of(run)),
                cell(f"{figure:,.1f}", "bold"),
                cell(_what_changed(earlier, run), "dim"),
            )
        parts += [cell(f"{name} · {metric} tokens/s", "bold"), table]
    if len(series) > 5:
        parts.append(cell(f"and {counted(len(series) - 5, 'older setup')}", "dim"))
    return Group(*parts)


def timeline(run: Run, no_energy_because: str | None = None) -> RenderableType:
    """Show a sustained run's speed beside its peak, its energy, and its timeline."""
    facts = facts_table()
    kept = f"  {run.decode_tps / run.peak_decode_tps:.0%} of" if run.decode_tps and run.peak_decode_tps else ""
    peak = f"{kept} the peak, {speed(run.peak_decode_tps)}" if kept else ""
    facts.add_row("Sustained", Text.assemble((speed(run.decode_tps) or "not reported by the runtime", "bold"), peak))
    facts.add_row("Temperature", temperature_text(run))
    if run.joules_per_token:
        energy = f"{run.joules_per_token:.3g} J for each token"
        facts.add_row("Energy", Text.assemble((energy, "bold"), ("  the whole device, less its idle power", "dim")))
    elif no_energy_because:
        facts.add_row("Energy", Text(f"not measured: {no_energy_because}", "dim"))
    facts.add_row("Setup", cell(f"{run.setup or run.model} · {run.settings_text} · {run.device_text}"))
    return Group(facts, "", _curves(run))


def temperature_text(run: Run, slowdown: float | None = None) -> str:
    start = f"from {run.start_temperature:.0f} °C " if run.start_temperature else "up "
    parts = [f"{start}to {run.temperature:.0f} °C"] if run.temperature else []
    parts.append(_THROTTLING[run.throttled])
    if slowdown:
        parts.append(f"! later runs were {slowdown:.0%} slower, as heat or other work would make them")
    return " · ".join(parts)


def _curves(run: Run) -> RenderableType:
    """Chart a sustained run: its speed, and beneath it whatever else the device reported."""
    table = Table.grid(padding=(0, 2), expand=True)
    table.add_column(style="dim", width=11)
    table.add_column(ratio=1)
    table.add_column(no_wrap=True)

    def add(
        label: str,
        read: Callable[[Moment], float | None],
        show: Callable[[float], str],
        colour: str,
        height: int = 1,
        margin: float | None = None,
    ) -> None:
        """Add a curve. It stands on zero, or with a `margin`, that far below its lowest value."""
        points = [(moment.seconds, read(moment)) for moment in run.timeline]
        if values := [value for _, value in points if value]:
            ends = " → ".join(dict.fromkeys((show(values[0]), show(values[-1]))))
            table.add_row(label, Curve(points, colour, height, min(values) - margin if margin else 0), ends)

    add("Decode", lambda moment: moment.decode_tps, "{:,.1f}".format, colour_of(run), height=4)
    add("Temperature", lambda moment: moment.temperature, "{:.0f} °C".format, "red", margin=5)
    add("Throttled", lambda moment: float(bool(moment.throttled)), lambda _: "", "yellow")
    add("CPU clock", lambda moment: moment.cpu_mhz, lambda mhz: f"{mhz / 1000:.1f} GHz", "cyan")
    add("GPU clock", lambda moment: moment.gpu_mhz, "{:.0f} MHz".format, "blue")
    add("RAM used", lambda moment: moment.memory, size, "default")
    axis = Table.grid(expand=True)
    axis.add_column()
    axis.add_column(justify="right")
    axis.add_row("0", duration(run.timeline[-1].seconds), style="dim")
    table.add_row("", axis)
    return table


def _what_changed(earlier: Run | None, run: Run) -> str:
    if earlier is None:
        return settings_of(run)
    changes = [run.model] if run.model != earlier.model else []
    if run.build != earlier.build or (not changes and run.fingerprint != earlier.fingerprint):
        changes.append(f"build {build_of(run)}")
    if settings_of(run) != settings_of(earlier):
        changes.append(settings_of(run))
    return f"→ {', '.join(changes)}" if changes else ""


def _token_counts(run: Run) -> str:
    return f"{run.prompt_tokens or '?'}+{run.generated_tokens or '?'}"


def _widest(texts: Iterable[str]) -> int:
    return max((cell(text).cell_len for text in texts), default=0)
