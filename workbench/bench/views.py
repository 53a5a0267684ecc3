"""Results for people, as Rich draws them in the terminal and in the app."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from workbench.bench import wording
from workbench.bench.baseline import Gate
from workbench.bench.chart import temperature_text, timeline
from workbench.bench.compare import FIGURES, Change, Comparison, against_first
from workbench.bench.drawing import Bar, Interval, cell, colour_of, facts_table
from workbench.bench.measure import Bench, Measurement
from workbench.bench.records import Run, backend_text
from workbench.bench.stats import spread
from workbench.bench.sustain import SustainedRun
from workbench.bench.tune import Tune, winners
from workbench.running.figures import speed
from workbench.text import counted, duration, sanitize, size

_SIMULATED = Text(wording.SIMULATED, "bold yellow")


def bench_view(bench: Bench) -> RenderableType:
    """Show one measurement in full, or several as a table and a chart."""
    if len(bench.measurements) > 1:
        return _sweep_view(bench)
    (measurement,) = bench.measurements
    if not (run := measurement.record) or measurement.failure:
        return Group()
    facts = facts_table()
    if bench.device.simulated:
        _add_setup(facts, measurement, run)
        return Group(_SIMULATED, facts)
    facts.add_row("Prefill", _speed([each.prefill_tps for each in run.runs], run.prompt_tokens))
    facts.add_row("Decode", _speed([each.decode_tps for each in run.runs], run.generated_tokens))
    if run.first_token_seconds:
        facts.add_row("First token", duration(run.first_token_seconds))
    if run.peak_memory:
        facts.add_row("Peak RAM", size(run.peak_memory))
    if run.bandwidth:
        facts.add_row("Bandwidth", Text.assemble(f"{size(run.bandwidth)}/s", ("  of weights, while decoding", "dim")))
    facts.add_row("Temperature", temperature_text(run, measurement.slowdown))
    _add_setup(facts, measurement, run)
    return facts


def sustained_view(sustained: SustainedRun) -> RenderableType:
    run = sustained.measurement.record
    if sustained.device.simulated:
        return _SIMULATED
    return timeline(run, sustained.no_energy_because) if run and run.timeline else Group()


def comparison_view(comparison: Comparison) -> RenderableType:
    sides = facts_table()
    sides.add_row("Before", cell(wording.side_text(comparison.before)))
    sides.add_row("After", cell(wording.side_text(comparison.after)))
    table = _table("", "before", "after", "ratio", "", "")
    for column in table.columns[3:]:
        column.justify = "left"
    table.columns[5].ratio = 1
    ends = [end for change in comparison.changes.values() for end in (change.low, change.high) if end]
    reach = min(4, max([1.25, *ends, *(1 / end for end in ends)]))
    for figure, change in comparison.changes.items():
        colour = _colour(change)
        table.add_row(
            cell(FIGURES[figure], "dim"),
            *(wording.figure_text(figure, value) for value in (change.before, change.after)),
            wording.ratio_text(change),
            cell(wording.verdict_text(change), f"bold {colour}" if colour else ""),
            Interval(change.low or 0, change.ratio, change.high, reach, colour) if change.ratio and change.high else "",
        )
    differences = facts_table()
    for label, text in comparison.differences.items():
        differences.add_row(label, Text(sanitize(text)))
    heading = Text("What differed", "bold") if differences.row_count else Text("Nothing else is known to differ.")
    notes = Text(" ".join(["Speeds are in tokens/s.", *wording.comparison_notes(comparison)]), "dim")
    return Group(sides, "", table, "", heading, *([differences] if differences.row_count else []), "", notes)


def comparisons_view(comparisons: Sequence[Comparison]) -> RenderableType:
    parts = [part for comparison in comparisons for part in (Rule(style="dim"), comparison_view(comparison))]
    return Group(*parts[1:])


def gate_view(gate: Gate, tolerance_percent: float) -> RenderableType:
    colour = "red" if not gate.passed else "yellow" if gate.doubts else "green"
    verdict = Text(sanitize(wording.gate_text(gate, tolerance_percent)), f"bold {colour}")
    return Group(comparison_view(gate.comparison), "", verdict) if gate.comparison else verdict


def tune_view(tune: Tune) -> RenderableType:
    best, tokens = tune.best, tune.workload.tokens
    table = _table("", "", "answer", "prefill", "decode")
    table.columns[1].ratio, table.columns[1].justify = 1, "left"
    timed = [(seconds, trial) for trial in tune.trials if (seconds := tune.answer_seconds(trial))]
    for seconds, trial in sorted(timed, key=lambda pair: pair[0]):
        assert trial.record
        table.add_row(
            Text(f"✓ {trial.name}", "bold green") if trial is best else Text(f"  {trial.name}"),
            Bar(seconds / max(seconds for seconds, _ in timed), colour_of(trial.record)),
            cell(duration(seconds), "bold"),
            *wording.figure_cells(trial.record)[:2],
        )
    others = Table.grid(padding=(0, 2))
    others.add_column(no_wrap=True)
    for trial in tune.trials:
        if trial.rejection:
            others.add_row(Text(f"✗ {trial.name}", "red"), Text(sanitize(trial.rejection.title), "dim"))
        elif not trial.record:
            others.add_row(Text(f"  {trial.name}"), Text("ran correctly, but gave no speed", "dim"))
    title = f"Time to read {counted(tune.prompt_tokens, 'token')} and write {tokens:,}, shortest first"
    parts: list[RenderableType] = [Text(title, "bold"), table] if timed else []
    parts += [others] if others.row_count else []
    notes = [_SIMULATED] if tune.device.simulated else [Text(note) for note in _tune_notes(tune)]
    return Group(*parts, *([""] if notes else []), *notes)


def _tune_notes(tune: Tune) -> list[str]:
    notes = []
    changes = winners(tune.trials, tune.workload.tokens)
    if len(changes) > 1:
        later = ", ".join(f"{backend_text(backend)} from about {length:,} tokens" for length, backend in changes[1:])
        notes.append(f"At these speeds, {backend_text(changes[0][1])} wins for shorter prompts, and {later}.")
    elif changes and len({trial.backend for trial in tune.trials if trial.record}) > 1:
        notes.append(f"At these speeds, {backend_text(changes[0][1])} wins for short prompts and long ones alike.")
    ranked = sorted((trial for trial in tune.trials if trial.record), key=lambda trial: tune.answer_seconds(trial) or 0)
    records = [trial.record for trial in ranked if trial.record]
    if any(record.throttled for record in records):
        notes.append("! The device throttled during the trials.")
    times = [
        [tune.prompt_tokens / r.prefill_tps + tune.workload.tokens / r.decode_tps for r in record.runs
         if r.prefill_tps and r.decode_tps]
        for record in records[:2]
    ]  # fmt: skip
    if len(times) == 2 and all(times) and max(times[0]) >= min(times[1]):
        notes.append("The runs of the best two overlap, so their order may be chance. More repeats would tell.")
    return notes


def _sweep_view(bench: Bench) -> RenderableType:
    common, names = wording.names_of(bench.measurements)
    table = _table("", "prefill", " decode", " 1st token", "RAM", " decode against #1")
    table.expand, table.columns[0].no_wrap, table.columns[0].overflow = False, False, "fold"
    table.columns[-1].justify, table.padding = "left", (0, 1, 0, 0)
    chart = _table("", "prefill, tokens/s", "decode, tokens/s")
    for column in chart.columns[1:]:
        column.ratio, column.justify = 1, "left"
    records = bench.records
    longest = [max((getattr(run, figure) or 0 for run in records), default=0) for figure in list(FIGURES)[:2]]
    notes = []
    comparisons = against_first([each.record for each in bench.measurements])
    rows = zip(names, bench.measurements, comparisons, strict=True)
    for number, (name, measurement, comparison) in enumerate(rows, 1):
        run, title = measurement.record, sanitize(f"#{number} {name}")
        if measurement.failure:
            notes.append(Text.assemble((f"✗ {title}", "red"), (f"  {sanitize(measurement.failure)}", "dim")))
        elif run and run.decode_tps:
            decode = comparison.changes["decode_tps"] if comparison else None
            table.add_row(
                Text(title + (f" ! {', '.join(run.faults)}" if run.faults else ""), "yellow" if run.faults else ""),
                *wording.figure_cells(run),
                Text(f" {decode.ratio:.2f}× {decode.verdict}", _colour(decode) or "dim") if decode else "",
            )
            speeds = zip((run.prefill_tps, run.decode_tps), longest, strict=True)
            bars = [Bar(speed / most, colour_of(run)) if speed else "" for speed, most in speeds]
            chart.add_row(cell(title if len(title) <= 28 else title[:27] + "…"), *bars)
        else:
            table.add_row(Text(title, "dim"), *["–"] * len(FIGURES))
    heading = cell(" · ".join(filter(None, (common, records[0].device_text if records else ""))), "bold")
    parts: list[RenderableType] = [_SIMULATED, heading] if bench.device.simulated else [heading]
    parts += [table] if table.row_count else []
    parts += notes
    if any(wording.is_noisy(each.changes["decode_tps"]) for each in comparisons if each):
        parts.append(Text("The runs were noisy, so a real difference may not show. More runs would help.", "dim"))
    parts += ["", chart] if chart.row_count else []
    return Group(*parts)


def _table(*headings: str) -> Table:
    """Make a table whose first column is names, and whose others are figures."""
    table = Table(box=None, expand=True, pad_edge=False, padding=(0, 2, 0, 0), header_style="dim")
    for place, heading in enumerate(headings):
        table.add_column(heading, justify="right" if place else "left", no_wrap=True)
    return table


def _add_setup(facts: Table, measurement: Measurement, run: Run) -> None:
    facts.add_row("Setup", Text(sanitize(f"{measurement.setup.label} · {run.settings_text} · {run.device_text}")))
    facts.add_row("Runtime", cell(run.runtime_text))
    facts.add_row("Ran on", str(measurement.outcomes[-1].placement or "not shown by the runtime's log"))
    if run.label:
        facts.add_row("Label", cell(run.label))


def _speed(speeds: Sequence[float | None], tokens: int | None) -> Text:
    if not (figures := spread(speeds)):
        return Text("not reported by the runtime")
    details = [] if figures.stdev is None else [f"± {figures.stdev:.1f}, {figures.low:,.1f} to {figures.high:,.1f}"]
    details += [counted(len(speeds), "run") + (f" of {counted(tokens, 'token')}" if tokens else "")]
    return Text.assemble((speed(figures.median), "bold"), (f"  {' · '.join(details)}", "dim"))


def _colour(change: Change) -> str:
    return "green" if change.verdict in wording.BETTER else "red" if change.verdict in wording.WORSE else ""
