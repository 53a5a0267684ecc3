"""`workbench bench`"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

import click

from workbench.bench import baseline, export, views
from workbench.bench import tune as tuning
from workbench.bench.measure import COOLING_SECONDS, Batch, Bench
from workbench.bench.records import Run
from workbench.bench.saved_results import read_results
from workbench.bench.sustain import SustainedRun, read_minutes
from workbench.bench.wording import SIMULATED, gate_text
from workbench.bench.workload import LONGEST_PROMPT_TOKENS, Workload, read_counts
from workbench.cli.help import Command
from workbench.cli.options import chosen_devices, json_option, ready_setup, sweep_options
from workbench.cli.output import emit_json, only_flag, out, progress, show_error, show_findings
from workbench.cli.several import all_option, error_json, show_heading, wants_several
from workbench.device.protocol import Device
from workbench.errors import BadInput, Cancelled, WorkbenchError
from workbench.job import Job
from workbench.running.prompts import check_prompt
from workbench.session import Session
from workbench.setups.setup import Backend, Setup
from workbench.staging.parallel import on_each
from workbench.text import sanitize

_CONFLICTS = {
    "tune": ("minutes", "baseline_file", "as_csv", "markdown", "threads", "cpu_mask"),
    "minutes": ("repeats", "baseline_file", "cool"),
    "prompt": ("prompt_tokens",),
}
_NEEDS = {"no_save": "tune", "tolerance": "baseline_file"}


class _Work(Protocol):
    """A Bench, a Tune or a SustainedRun."""

    device: Device


T = TypeVar("T")
W = TypeVar("W", bound=_Work)


@dataclass(frozen=True)
class _Target:
    """The devices to work on, and how to print what comes of it."""

    devices: Sequence[Device]
    several: bool
    form: str | None


@click.command(cls=Command)
@click.option("-r", "--repeats", type=click.IntRange(1, 1000), metavar="N", help="Runs to count: 5, or 2 to tune.")
@click.option(
    "-n", "--max-tokens", "tokens", type=click.IntRange(2, 10**6), metavar="N", help="Tokens in each answer (128)."
)
@click.option("-p", "--prompt", metavar="TEXT", help="In place of the standard prompt.")
@click.option("--prompt-tokens", multiple=True, metavar="N,...", help="Make up a prompt of each length.")
@click.option("--label", metavar="NAME", help="A name for `compare` to find this bench by.")
@click.option("--tune", is_flag=True, help="Find the backend and cores that answer soonest, and save them.")
@click.option("--no-save", is_flag=True, help="With --tune, leave workbench.toml as it is.")
@click.option("--minutes", metavar="N", help="Keep answering this long, to see whether the speed lasts.")
@click.option("--baseline", "baseline_file", type=Path, metavar="FILE", help="Exit 1 if slower than this JSON.")
@click.option("--tolerance", type=float, metavar="PERCENT", help="The slowdown that --baseline allows (10).")
@click.option("--cool", type=click.IntRange(0, 3600), metavar="SECONDS", help="Longest wait between turns (30).")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@all_option
@json_option
@sweep_options
def bench(session: Session, sweep: list[dict[str, Any]], everywhere: bool, **flags: Any) -> None:
    """Measure how fast a setup is, and how steady.

    Name several setups, repeat --model, --runtime or --backend, or give lists to --threads and --prompt-tokens,
    and every combination runs, by turns. With --tune, --backend narrows the search.
    """
    _check_flags(flags)
    form = only_flag(json=flags["as_json"], csv=flags["as_csv"], markdown=flags["markdown"])
    workloads = _workloads(flags)
    batch = Batch(label=flags["label"], cooling_seconds=COOLING_SECONDS if flags["cool"] is None else flags["cool"])
    before = read_results(flags["baseline_file"]) if flags["baseline_file"] else None
    minutes = None if flags["minutes"] is None else read_minutes(flags["minutes"])
    setups = [ready_setup(session, fields) for fields in sweep]
    target = _Target(chosen_devices(session), wants_several(session, everywhere), form)
    if flags["tune"]:
        code = _tune(target, session, setups, workloads, batch, save=not flags["no_save"])
    elif minutes:
        code = _sustain(target, _only(setups, "--minutes"), _only(workloads, "--minutes"), minutes, batch)
    else:
        tolerance = baseline.TOLERANCE_PERCENT if flags["tolerance"] is None else flags["tolerance"]
        code = _measure(target, setups, workloads, batch, before, tolerance)
    raise click.exceptions.Exit(code)


def _check_flags(flags: dict[str, Any]) -> None:
    """Refuse a flag that would have no effect, and a number out of range."""
    ctx = click.get_current_context()
    typed = {
        param.name: max(param.opts, key=len)
        for param in ctx.command.params
        if param.name and ctx.get_parameter_source(param.name) is click.core.ParameterSource.COMMANDLINE
    }
    for name, others in _CONFLICTS.items():
        for other in others:
            if name in typed and other in typed:
                raise BadInput(f"{typed[other]} does not go with {typed[name]}", "Leave out one of them.")
    for name, needed in _NEEDS.items():
        if name in typed and needed not in typed:
            raise BadInput(f"{typed[name]} needs --{needed.removesuffix('_file')}")
    if "tolerance" in typed and not 0 <= flags["tolerance"] < 100:
        raise BadInput(f"--tolerance cannot be {flags['tolerance']:g}", "It takes a percentage from 0 to below 100.")


def _workloads(flags: dict[str, Any]) -> list[Workload]:
    given = {name: flags[name] for name in ("repeats", "tokens") if flags[name]}
    workload = replace(tuning.WORKLOAD if flags["tune"] else Workload(), **given)
    if flags["prompt"] is not None:
        check_prompt(flags["prompt"])
        return [replace(workload, prompt=flags["prompt"], prompt_tokens=None)]
    if flags["prompt_tokens"]:
        lengths = read_counts(",".join(flags["prompt_tokens"]), "--prompt-tokens", LONGEST_PROMPT_TOKENS)
        return [replace(workload, prompt_tokens=length) for length in lengths]
    return [workload]


def _only(choices: Sequence[T], flag: str) -> T:
    if len(choices) > 1:
        raise BadInput(f"{flag} takes one setup and one length of prompt", "Leave out the others.")
    return choices[0]


def _run(target: _Target, works: Sequence[W], run: Callable[[W, Job], object]) -> dict[Device, WorkbenchError]:
    """Run each device's work, and return the errors that stopped any. Ctrl+C is one, so that results still print."""
    by_device = {work.device: work for work in works}
    try:
        with progress() as job:
            if not target.several:
                run(works[0], job)
                return {}
            results = on_each(target.devices, lambda device, part: run(by_device[device], part), job)
    except KeyboardInterrupt:
        return dict.fromkeys(target.devices, Cancelled())
    except WorkbenchError as error:
        return dict.fromkeys(target.devices, error)
    return {d: result for d, result in zip(target.devices, results, strict=True) if isinstance(result, WorkbenchError)}


def _ending(target: _Target, errors: dict[Device, WorkbenchError], failed: bool) -> int:
    """Print the errors that stopped the work, and return the exit code."""
    for device, error in errors.items():
        show_error(WorkbenchError(f"{device.serial}: {error.title}", error.remedy) if target.several else error)
    return max([int(failed), *(error.exit_code for error in errors.values())])


def _emit(
    target: _Target, records: list[tuple[Device, dict[str, object]]], errors: dict[Device, WorkbenchError]
) -> None:
    whole = [record | (error_json(device, errors[device]) if device in errors else {}) for device, record in records]
    emit_json(whole if target.several or len(whole) > 1 else whole[0])


def _measure(
    target: _Target,
    setups: Sequence[Setup],
    workloads: Sequence[Workload],
    batch: Batch,
    before: Sequence[Run] | None,
    tolerance: float,
) -> int:
    if before and any(device.simulated for device in target.devices):
        raise BadInput("A simulated device cannot be held against a baseline", SIMULATED)
    benches = [Bench(device, setups, workloads, batch) for device in target.devices]
    errors = _run(target, benches, Bench.run)
    measurements = [(each, measurement) for each in benches for measurement in each.measurements]
    gates = baseline.judge(before, [measurement for _, measurement in measurements], tolerance) if before else {}

    if target.form == "json":
        records = [
            (each.device, export.measurement_json(each.device, measurement, gates.get(measurement)))
            for each, measurement in measurements
        ]
        _emit(target, records, errors)
    elif target.form == "csv":
        click.echo(export.benches_csv(benches), nl=False)
    elif target.form == "markdown":
        parts = [*map(export.bench_markdown, benches), *(export.gate_markdown(g, tolerance) for g in gates.values())]
        click.echo("\n".join(parts), nl=False)
    for each in benches:
        if target.form is None and (each.device not in errors or each.records):
            if target.several:
                show_heading(each.device)
            show_findings(each.findings)
            out().print(views.bench_view(each))
        for gate in filter(None, map(gates.get, each.measurements)):
            if target.form is None:
                out().print("", views.gate_view(gate, tolerance))
            elif not gate.passed:
                click.echo(sanitize(gate_text(gate, tolerance)), err=True)
    failed = any(measurement.failure for _, measurement in measurements)
    return _ending(target, errors, failed or not all(gate.passed for gate in gates.values()))


def _sustain(target: _Target, setup: Setup, workload: Workload, minutes: float, batch: Batch) -> int:
    runs = [SustainedRun(device, setup, workload, minutes, batch) for device in target.devices]
    errors = _run(target, runs, SustainedRun.run)
    if target.form == "json":
        _emit(target, [(each.device, export.sustained_json(each)) for each in runs], errors)
    elif target.form == "csv":
        click.echo(export.timeline_csv(filter(None, (each.measurement.record for each in runs))), nl=False)
    elif target.form == "markdown":
        click.echo("\n".join(map(export.sustained_markdown, runs)), nl=False)
    else:
        for each in runs:
            if target.several:
                show_heading(each.device)
            show_findings(each.measurement.findings)
            out().print(views.sustained_view(each))
    return _ending(target, errors, any(each.measurement.failure for each in runs))


def _tune(
    target: _Target, session: Session, setups: Sequence[Setup], workloads: Sequence[Workload], batch: Batch, save: bool
) -> int:
    if save and len(target.devices) > 1:
        raise BadInput("One setup cannot hold the best settings of several devices", "Add --no-save, or choose one.")
    # A saved backend may be an earlier tune's answer, so only the flag narrows the search.
    asked = click.get_current_context().params["backend"] and [setup.backend for setup in setups]
    backends = asked if asked and Backend.AUTO not in asked else tuning.BACKENDS
    setup = _only([each for each in setups if each.backend is setups[0].backend or not asked], "--tune")
    tunes = [tuning.Tune(d, setup, session.setups, _only(workloads, "--tune"), backends, batch) for d in target.devices]
    errors = _run(target, tunes, lambda tune, job: tune.run(job, save=save))
    if target.form == "json":
        records = [
            (t.device, export.tune_json(t) | {"saved": t.saved and {"name": t.saved.name, "path": session.setups.path}})
            for t in tunes
        ]
        _emit(target, records, errors)
    else:
        for tune in tunes:
            if target.several:
                show_heading(tune.device)
            show_findings(tune.findings)
            out().print(views.tune_view(tune))
            if best := tune.best:
                kept = f"Saved as {tune.saved.name} in {session.setups.path}" if tune.saved else "Nothing was saved."
                click.echo(sanitize(f"\nFastest: {best.name}. {kept}"))
    return _ending(target, errors, any(tune.findings for tune in tunes))
