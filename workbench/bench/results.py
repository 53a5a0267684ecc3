"""A bench or a tune, for people and as JSON."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from workbench.bench.bandwidth import bytes_per_token, meaning
from workbench.bench.chart import Bar, cell, colour_of
from workbench.bench.figures import Spread, cores_used, hottest, name_of, processor_of, throttled
from workbench.bench.measure import Measurement
from workbench.bench.tune import Trial, fastest
from workbench.text import counted, sanitize, size

SIMULATED = "SIMULATED: a practice device has no speeds to show, compare or keep."
_SAME_LIMIT = 0.85
"""Two processors this close in decode speed are probably waiting for the same thing."""
_THROTTLING = {
    True: "! the device throttled",
    False: "the device reported no throttling",
    None: "the device does not report throttling",
}


def measurement_json(measurement: Measurement) -> dict[str, object]:
    last, cores = measurement.last, cores_used(measurement.last.plan)
    prefill, decode = measurement.prefill, measurement.decode
    figures = ("prefill_tps", "decode_tps", "prompt_tokens", "generated_tokens", "temperature", "throttled")
    return {
        "simulated": last.simulated,
        "findings": measurement.findings,
        "backend": last.plan.backend,
        "threads": cores.threads,
        "cpu_mask": cores.mask,
        "build": last.build,
        "placement": last.placement,
        "prefill_tps": prefill and prefill.median,
        "decode_tps": decode and decode.median,
        "spread": {"prefill": prefill, "decode": decode},
        "bandwidth": measurement.bandwidth and round(measurement.bandwidth),
        "throttled": throttled(measurement.repeats),
        "slowdown": measurement.slowdown,
        "runs": [{name: getattr(each, name) for name in figures} for each in measurement.repeats if each.command],
    }


def trial_json(trial: Trial) -> dict[str, object]:
    settings = {"backend": trial.backend, "threads": trial.cores.threads, "cpu_mask": trial.cores.mask}
    return (measurement_json(trial.measurement) if trial.measurement else {}) | settings | {"rejected": trial.rejection}


def measurement_view(measurement: Measurement) -> RenderableType:
    last, plan, decode = measurement.last, measurement.last.plan, measurement.decode
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)

    def add(label: str, *parts: str | tuple[str, str]) -> None:
        facts.add_row(label, Text.assemble(*parts))

    add("Setup", sanitize(f"{plan.setup.label} · {name_of(plan.backend, cores_used(plan))}"))
    add("Runtime", sanitize(f"{plan.runtime} {last.build or ''}"))
    add("Weights", str(last.placement or "not shown by the runtime's log"))
    if last.simulated:
        return Group(Text(SIMULATED, "bold yellow"), facts)
    add("Prefill", *_speed(measurement.prefill, last.prompt_tokens))
    add("Decode", *_speed(decode, last.generated_tokens))
    add("Runs", "  ".join(f"{each.decode_tps:.1f}" for each in measurement.repeats if each.decode_tps))
    add("Heat", _heat(measurement))
    if decode and measurement.bandwidth and (weights := bytes_per_token(plan)):
        add("Memory", (f"{size(measurement.bandwidth)}/s", "bold"), " effective bandwidth")
        add("", (meaning(weights, decode.median), "dim"))
    else:
        add("Memory", "bandwidth unknown: the bytes that a token reads cannot be told for this model")
    return facts


def trials_view(trials: Sequence[Trial]) -> RenderableType:
    best = fastest(trials)
    measured = Table(box=None, expand=True, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim")
    measured.add_column(no_wrap=True)
    measured.add_column("Decode", ratio=1)
    for heading in ("tok/s", "±", " prefill", "memory"):
        measured.add_column(heading, justify="right", no_wrap=True)
    others = Table.grid(padding=(0, 2))
    others.add_column(no_wrap=True)
    for trial in sorted(trials, key=lambda trial: -(trial.decode_tps or 0)):
        name, result = name_of(trial.backend, trial.cores), trial.measurement
        if trial.rejection:
            others.add_row(Text(f"✗ {name}", "red"), Text(sanitize(trial.rejection.title), "dim"))
        elif result and result.decode and best and best.decode_tps:
            measured.add_row(
                Text(f"✓ {name}", "bold green") if trial is best else Text(f"  {name}"),
                Bar(result.decode.median / best.decode_tps, colour_of(trial.backend)),
                cell(f"{result.decode.median:.1f}", "bold"),
                cell("" if result.decode.stdev is None else f"{result.decode.stdev:.1f}", "dim"),
                cell(f"{result.prefill.median:.1f}" if result.prefill else ""),
                cell(f"{size(result.bandwidth)}/s" if result.bandwidth else "", "dim"),
            )
        else:
            others.add_row(Text(f"  {name}"), Text("ran correctly, but gave no speed", "dim"))
    notes = [Text(f"\n{note}") for note in _notes(trials)]
    return Group(*(table for table in (measured, others) if table.row_count), *notes)


def _speed(figures: Spread | None, tokens: int | None) -> list[str | tuple[str, str]]:
    if figures is None:
        return ["not reported by the runtime"]
    details = [] if figures.stdev is None else [f"± {figures.stdev:.1f}, {figures.low:.1f} to {figures.high:.1f}"]
    details += [counted(tokens, "token")] if tokens else []
    return [(f"{figures.median:.1f} tokens a second", "bold"), (f"  {' · '.join(details)}", "dim")]


def _heat(measurement: Measurement) -> str:
    state, peak = throttled(measurement.repeats), hottest(measurement.repeats)
    parts = [f"up to {peak:.0f} °C"] if peak else []
    parts.append(_THROTTLING[state])
    if measurement.slowdown:
        parts.append(f"! later runs were {measurement.slowdown:.0%} slower, as heat or other work would make them")
    return " · ".join(parts)


def _notes(trials: Sequence[Trial]) -> list[str]:
    results = [trial.measurement for trial in trials if trial.measurement]
    if any(result.last.simulated for result in results):
        return [SIMULATED]
    notes = []
    if any(throttled(result.repeats) for result in results):
        notes.append("! The device throttled, which slows later trials.")
    speeds = [t.measurement.decode for t in trials if t.decode_tps and t.measurement and t.measurement.decode]
    speeds.sort(key=lambda figures: -figures.median)
    if len(speeds) > 1 and speeds[1].high >= speeds[0].low:
        notes.append("The runs of the two fastest overlap, so their order may be chance. More repeats would tell.")
    best = fastest(trials)
    if best and best.decode_tps:
        rival = fastest([trial for trial in trials if processor_of(trial.backend) != processor_of(best.backend)])
        if rival and (rival.decode_tps or 0) >= _SAME_LIMIT * best.decode_tps:
            notes.append(
                f"{name_of(best.backend)} and {name_of(rival.backend)} decode at about the same speed, so the "
                "memory that they share is the likely limit. A smaller model or quantisation would be faster."
            )
    return notes
