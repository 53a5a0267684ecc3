"""`workbench bench`"""

from dataclasses import replace
from typing import Any

import click

from workbench.bench import results
from workbench.bench import tune as tuning
from workbench.bench.figures import name_of
from workbench.bench.measure import Workload, measure
from workbench.cli.options import json_option, setup_options
from workbench.cli.output import emit_json, exit_for, out, progress, show_findings
from workbench.session import Session
from workbench.setups.setup import Backend, Setup
from workbench.text import sanitize


@click.command()
@click.option("--tune", is_flag=True, help="Try each backend and choice of cores, and save the fastest.")
@click.option("--no-save", is_flag=True, help="With --tune, leave workbench.toml as it is.")
@click.option("-r", "--repeats", type=click.IntRange(1, 1000), metavar="N", help="Runs to count: 5, or 2 to tune.")
@click.option("-n", "tokens", type=click.IntRange(2), metavar="N", help="Tokens in each: 128, or 64 to tune.")
@click.option("-p", "--prompt", metavar="TEXT", help="In place of the standard prompt.")
@json_option
@setup_options
def bench(session: Session, setup: Setup, tune: bool, no_save: bool, as_json: bool, **given: Any) -> None:
    """Measure a setup: its speeds, their spread, throttling and memory bandwidth.

    With --tune, --backend keeps the search to that backend.
    """
    usual = tuning.WORKLOAD if tune else Workload()
    workload = replace(usual, **{name: value for name, value in given.items() if value is not None})
    if tune:
        _tune(session, setup, workload, not no_save, as_json)
        return
    with progress() as job:
        measurement = measure(session.device(), setup, job, workload)
    if as_json:
        emit_json(results.measurement_json(measurement))
    else:
        show_findings(measurement.findings)
        if measurement.last.ok:
            out().print(results.measurement_view(measurement))
    exit_for(measurement.findings)


def _tune(session: Session, setup: Setup, workload: Workload, save: bool, as_json: bool) -> None:
    # A saved backend may be an earlier tune's answer, so only the flag narrows the search.
    asked = click.get_current_context().params["backend"] and setup.backend is not Backend.AUTO
    setup = session.setups.named_for_tuning(setup)
    device = session.device()
    with progress() as job:
        trials = tuning.tune(device, setup, job, workload, (setup.backend,) if asked else tuning.BACKENDS)
    best = tuning.fastest(trials)
    saved = session.setups.save(best.applied_to(setup)) if best and save else None
    rejections = [trial.rejection for trial in trials if trial.rejection]
    findings = list({each.title: each for each in rejections}.values()) if len(rejections) == len(trials) else []

    if as_json:
        emit_json(
            {
                "simulated": device.simulated,
                "findings": findings,
                "trials": [results.trial_json(trial) for trial in trials],
                "best": best and results.trial_json(best),
                "saved": saved and {"name": saved.name, "path": session.setups.path},
            }
        )
    else:
        show_findings(findings)
        out().print(results.trials_view(trials))
        if best:
            kept = f"Saved as {saved.name} in {session.setups.path}" if saved else "Nothing was saved."
            click.echo(sanitize(f"\nFastest: {name_of(best.backend, best.cores)}. {kept}"))
    if findings:
        raise click.exceptions.Exit(1)
