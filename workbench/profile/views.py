"""A profile's tables, as Rich draws them. The command line and the app show the same ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from workbench.profile.npu_ops import Op, Phase
from workbench.profile.profile import Profile, changes
from workbench.text import counted, size

GROUPINGS: dict[str, Callable[[Op], str]] = {
    "op": lambda op: op.name,
    "layer": lambda op: "outside the layers" if op.layer is None else f"layer {op.layer}",
    "shape": lambda op: f"{op.name}  {op.shape}  {op.types}",
}
_BAR_WIDTH = 10
_PHASES = {Phase.PREFILL: "Prefill", Phase.DECODE: "Decode", Phase.UNKNOWN: "Phase not known"}
_UNITS = {"HMX": "matrix unit (HMX)", "HVX": "vector unit (HVX)", None: "unit not named"}


def npu_time(profile: Profile, groupings: Sequence[str], top: int) -> Group:
    """Show each phase's time on the NPU, grouped by op, layer or shape."""
    parts: list[RenderableType] = []
    for phase, costs in profile.phases.items():
        whole = costs.microseconds or 1
        tokens = f", {counted(costs.tokens, 'token')}" if costs.tokens else ""
        parts.append(Text.assemble((_PHASES[phase], "bold"), f"  {_time(costs.microseconds)} on the NPU{tokens}"))
        units = profile.totals(lambda op: op.unit, phase)
        if set(units) != {None}:
            parts.append(Text(" · ".join(f"{c.microseconds / whole:.0%} {_UNITS[u]}" for u, c in units.items())))
        if (elapsed := profile.elapsed.get(phase, 0)) > costs.microseconds:
            outside = _time(elapsed - costs.microseconds)
            parts.append(Text(f"{outside} more went on the CPU's ops, copies, waiting and logging"))
        parts += [Text(), *(_time_table(profile, phase, by, top) for by in groupings)]
    if profile.unreadable_lines:
        parts.append(Text(f"! Left out: {counted(profile.unreadable_lines, 'damaged profile line')}\n", "yellow"))
    return Group(*parts or [Text("No op was timed: only the NPU backend times its ops. Bench gives the speed.\n")])


def _time_table(profile: Profile, phase: Phase, by: str, top: int) -> Group:
    totals, whole = profile.totals(GROUPINGS[by], phase), profile.phases[phase].microseconds or 1
    table = _table(f"By {by}", "Runs", "Each", "Total", "Share")
    table.add_column(width=_BAR_WIDTH, style="cyan")
    for name, cost in islice(totals.items(), top):
        share = cost.microseconds / whole
        figures = (f"{cost.count:,}", _time(cost.microseconds / cost.count), _time(cost.microseconds), f"{share:.0%}")
        table.add_row(Text(name), *figures, "━" * round(share * _BAR_WIDTH))
    return Group(table, *_and_more(len(totals) - top), Text())


def cpu_work(profile: Profile, top: int) -> Group:
    """Show, for one pass of each phase, the ops that stayed on the CPU and the splits that they cause."""
    parts: list[RenderableType] = []
    for phase, graph in profile.graphs.items():
        heading = (f"{_PHASES[phase]}, on the CPU", "bold")
        if graph.all_on_cpu:
            parts.append(Text.assemble(heading, "  everything: no op went to the NPU or the GPU\n"))
            continue
        share = f"  {graph.cpu_ops.total():,} of {counted(graph.ops.total(), 'op')}" if graph.ops else ""
        backends = ", ".join(f"{count:,} on {backend}" for backend, count in graph.splits.items())
        parts += [
            Text.assemble(heading, share),
            Text(f"Each pass is cut into {counted(graph.splits.total(), 'split')} ({backends})"),
            Text(f"They run in turn, and at least {size(graph.copied_bytes)} is copied between them"),
        ]
        table = _table("Op", "Count")
        table.add_column("Layers")
        for op, count in graph.cpu_ops.most_common(top):
            table.add_row(op, f"{count:,}", _ranges(graph.cpu_layers.get(op, ())))
        parts += [*([table] if graph.cpu_ops else []), *_and_more(len(graph.cpu_ops) - top), Text()]
    return Group(*parts or [Text("The log does not show what stayed on the CPU. GGML_SCHED_DEBUG=2 adds that.\n")])


def comparison(before: Profile, after: Profile, top: int) -> Group:
    """Show how the NPU's time for each token, and the number of splits, changed."""
    parts: list[RenderableType] = [Text(f"Before: {before.name}\nAfter:  {after.name}\n")]
    for phase, grouped in groupby(changes(before, after), key=lambda row: row.phase):
        rows = list(grouped)
        total = ("All ops", sum(row.before_us for row in rows), sum(row.after_us for row in rows))
        table = _table("Op", "Before", "After", "Change")
        for name, old, new in (total, *((row.op, row.before_us, row.after_us) for row in rows[:top])):
            change = "new" if not old else "gone" if not new else f"{new / old - 1:+.0%}"
            table.add_row(Text(name), _time(old), _time(new), change, style="bold" if name == total[0] else None)
        heading = Text.assemble((_PHASES[phase], "bold"), "  time on the NPU for each token")
        parts += [heading, table, *_and_more(len(rows) - top), Text()]
    for phase in (phase for phase in after.graphs if phase in before.graphs):
        first, second = before.graphs[phase], after.graphs[phase]
        splits = f"  splits {first.splits.total():,} → {second.splits.total():,}"
        ops = f", ops on the CPU {first.cpu_ops.total():,} → {second.cpu_ops.total():,}"
        parts.append(Text.assemble((_PHASES[phase], "bold"), splits, ops))
    if len(parts) == 1:
        return Group(*parts, Text("The two profiles have no phase in common."))
    return Group(*parts, Text("One run of each says where time moved. `compare` says whether it is faster.", "dim"))


def _table(first: str, *figures: str) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    table.add_column(first, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _and_more(count: int) -> Iterator[Text]:
    if count > 0:
        yield Text(f"  and {count:,} more", "dim")


def _time(microseconds: float) -> str:
    if microseconds >= 1e6:
        return f"{microseconds / 1e6:,.2f} s"
    if microseconds >= 1e3:
        return f"{microseconds / 1e3:.1f} ms"
    return f"{microseconds:.{0 if microseconds >= 10 else 1}f} µs"


def _ranges(numbers: Iterable[int]) -> str:
    """Write [0, 1, 2, 7] as "0–2, 7"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
