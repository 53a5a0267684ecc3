"""Results for programs and pull requests: JSON, CSV and Markdown."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from workbench.bench import wording
from workbench.bench.baseline import Gate
from workbench.bench.compare import FIGURES, Change, Comparison, against_first
from workbench.bench.measure import Bench, Measurement
from workbench.bench.records import Moment, Run
from workbench.bench.stats import spread
from workbench.bench.sustain import SustainedRun
from workbench.bench.tune import Trial, Tune, winners
from workbench.device.protocol import Device
from workbench.inventory.describe import markdown_text
from workbench.text import duration, sanitize

_FORMULA_STARTS = ("=", "+", "-", "@")
_COLUMNS = [name for name in Run.__struct_fields__ if name not in ("files", "runs", "timeline")]
_HEADINGS = ("Prefill, tokens/s", "Decode, tokens/s", "First token", "Peak RAM")


def measurement_json(device: Device, measurement: Measurement, gate: Gate | None = None) -> dict[str, object]:
    """Give a measurement's record, with how it went. One that never ran has the same keys."""
    setup, run, error = measurement.setup, measurement.record, measurement.error
    asked = {"setup": setup.name, "model": setup.model_name, "backend": setup.backend, "threads": setup.threads}
    record = msgspec.to_builtins(run) if run else dict.fromkeys(Run.__struct_fields__) | asked | {"runs": []}
    repeats = run.runs if run else ()
    return {
        "serial": device.serial,
        "simulated": device.simulated,
        **record,
        "device": run.device if run else device.serial,
        "placement": measurement.outcomes[-1].placement if measurement.outcomes else None,
        "spread": {
            "prefill": spread(each.prefill_tps for each in repeats),
            "decode": spread(each.decode_tps for each in repeats),
        },
        "slowdown": measurement.slowdown,
        "findings": measurement.findings,
        **({"error": {"title": error.title, "remedy": error.remedy}} if error else {}),
        **({"baseline": _gate_json(gate)} if gate else {}),
    }


def sustained_json(sustained: SustainedRun) -> dict[str, object]:
    record = measurement_json(sustained.device, sustained.measurement)
    return record | {"no_energy_because": sustained.no_energy_because}


def tune_json(tune: Tune) -> dict[str, object]:
    def trial_json(trial: Trial) -> dict[str, object]:
        measured = measurement_json(tune.device, trial.measurement) if trial.measurement else {}
        settings = {"backend": trial.backend, "threads": trial.cores.threads, "cpu_mask": trial.cores.mask}
        return measured | settings | {"answer_seconds": tune.answer_seconds(trial), "rejected": trial.rejection}

    changes = winners(tune.trials, tune.workload.tokens)
    return {
        "serial": tune.device.serial,
        "simulated": tune.device.simulated,
        "findings": tune.findings,
        "ranked_by": {"prompt_tokens": tune.prompt_tokens, "answer_tokens": tune.workload.tokens},
        "trials": [trial_json(trial) for trial in tune.trials],
        "best": trial_json(best) if (best := tune.best) else None,
        "winners": [{"from_prompt_tokens": length, "backend": backend} for length, backend in changes],
    }


def comparison_json(comparison: Comparison) -> dict[str, object]:
    def side(run: Run) -> dict[str, object]:
        return {name: getattr(run, name) for name in _COLUMNS}

    def change_json(change: Change) -> dict[str, object]:
        figures = {"before": change.before, "after": change.after, "verdict": change.verdict}
        return figures | {"ratio": change.ratio, "low": change.low, "high": change.high}

    return {
        **{figure: change_json(change) for figure, change in comparison.changes.items()},
        "differences": comparison.differences,
        "changed_files": comparison.changed_files,
        "drift": comparison.drift,
        "before": side(comparison.before),
        "after": side(comparison.after),
    }


def _gate_json(gate: Gate) -> dict[str, object]:
    verdict = {"passed": gate.passed, "regressions": gate.regressions, "doubts": gate.doubts, "obstacle": gate.obstacle}
    return verdict | (comparison_json(gate.comparison) if gate.comparison else {})


def history_csv(runs: Iterable[Run]) -> str:
    return _csv(_COLUMNS, (_flat(msgspec.structs.asdict(run)) for run in runs))


def benches_csv(benches: Sequence[Bench]) -> str:
    """Give a row for each measurement. One that failed has its reason, and no speeds."""
    rows = (
        _flat(measurement_json(bench.device, each)) | {"failure": each.failure}
        for bench in benches
        for each in bench.measurements
    )
    return _csv(["serial", "simulated", *_COLUMNS, "failure"], rows)


def timeline_csv(runs: Iterable[Run]) -> str:
    """Give a row for each moment of some sustained runs."""
    names = ("device", "model", "backend")
    rows = (
        {name: getattr(run, name) for name in names} | msgspec.structs.asdict(moment)
        for run in runs
        for moment in run.timeline
    )
    return _csv([*names, *Moment.__struct_fields__], rows)


def bench_markdown(bench: Bench) -> str:
    common, names = wording.names_of(bench.measurements)
    records = [each.record for each in bench.measurements]
    several = len(records) > 1
    rows = []
    for name, measurement, comparison in zip(names, bench.measurements, against_first(records), strict=True):
        run, decode = measurement.record, comparison.changes["decode_tps"] if comparison else None
        notes = [f"✗ {measurement.failure}"] if measurement.failure else run.faults if run else ["not measured"]
        figures = wording.figure_cells(run) if run else [""] * len(FIGURES)
        against = [f"{wording.ratio_text(decode)} {decode.verdict}" if decode else ""] if several else []
        rows.append([name, *figures, *against, ", ".join(filter(None, (run.workload_text if run else "", *notes)))])
    first = next(filter(None, records), None)
    title = " · ".join(filter(None, (common, first.device_text if first else "")))
    headings = ["", *_HEADINGS, *(["Decode against the first"] if several else []), "Notes"]
    return _paragraphs(wording.SIMULATED if bench.device.simulated else "", _bold(title), _markdown(headings, rows))


def sustained_markdown(sustained: SustainedRun) -> str:
    run = sustained.measurement.record
    if not run or not run.timeline:
        return _paragraphs(wording.SIMULATED if sustained.device.simulated else "Nothing was measured.")
    joules = run.joules_per_token
    row = [
        *(wording.figure_text("decode_tps", speed) for speed in (run.decode_tps, run.peak_decode_tps)),
        duration(run.timeline[-1].seconds),
        f"{run.temperature:.0f} °C" if run.temperature else "",
        f"{joules:.3g} J" if joules else f"not measured: {sustained.no_energy_because}",
    ]
    table = _markdown(["Sustained, tokens/s", "Peak, tokens/s", "For", "Hottest", "Energy for each token"], [row])
    return _paragraphs(_bold(f"{run.model_text} · {run.settings_text} · {run.device_text}"), table)


def comparison_markdown(comparison: Comparison) -> str:
    rows = [
        [
            heading,
            *(wording.figure_text(figure, value) for value in (change.before, change.after)),
            wording.ratio_text(change),
            wording.verdict_text(change),
        ]
        for heading, (figure, change) in zip(_HEADINGS, comparison.changes.items(), strict=True)
    ]
    facts = {"Before": wording.side_text(comparison.before), "After": wording.side_text(comparison.after)}
    listed = "\n".join(f"- {label}: {_escaped(text)}" for label, text in (facts | comparison.differences).items())
    table = _markdown(["", "Before", "After", "Ratio", "Verdict"], rows)
    return _paragraphs(table, listed, " ".join(wording.comparison_notes(comparison)))


def gate_markdown(gate: Gate, tolerance_percent: float) -> str:
    verdict = _bold(wording.gate_text(gate, tolerance_percent))
    return _paragraphs(verdict, comparison_markdown(gate.comparison).rstrip() if gate.comparison else "")


def _flat(record: Mapping[str, Any]) -> dict[str, object]:
    return {**record, "time": msgspec.to_builtins(record["time"]), "warnings": " ".join(record["warnings"] or ())}


def _csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_not_a_formula(row[name]) for name in columns] for row in rows)
    return text.getvalue()


def _not_a_formula(value: object) -> object:
    """A spreadsheet would run a device or model name that looks like a formula."""
    if not isinstance(value, str):
        return value
    text = sanitize(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *([_escaped(text) for text in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escaped(text: str) -> str:
    return markdown_text(sanitize(text))


def _bold(text: str) -> str:
    return f"**{_escaped(text)}**" if text else ""


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts)) + "\n"
