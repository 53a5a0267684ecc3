from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from workbench.cli.help import Command
from workbench.cli.options import json_option, partial_setup_options, ready_setup
from workbench.cli.output import (
    Watcher,
    aside,
    emit_json,
    exit_for,
    force_option,
    label_if_simulated,
    progress,
    show_findings,
    verbose_option,
)
from workbench.cli.several import all_option, on_chosen_devices, wants_several
from workbench.errors import BadInput
from workbench.text import sanitize

if TYPE_CHECKING:
    from workbench.runtimes.events import Outcome
    from workbench.session import Session


@click.command(cls=Command)
@click.option("-p", "--prompt", metavar="TEXT", help="What to ask.")
@click.option("-f", "--file", type=click.File("rb"), help="Take the prompt from a file; - is stdin.")
@click.option("-n", "--max-tokens", type=click.IntRange(1, 10**7), metavar="N", help="At most this many (512).")
@click.option("--check", is_flag=True, help="Also compare a known answer with the CPU's.")
@click.option("--raw", is_flag=True, help="Send the prompt as it is, without the model's chat template.")
@force_option
@verbose_option
@all_option
@json_option
@partial_setup_options
def run(
    session: Session,
    fields: dict[str, Any],
    prompt: str | None,
    file: BinaryIO | None,
    max_tokens: int | None,
    check: bool,
    raw: bool,
    force: bool,
    verbose: bool,
    everywhere: bool,
    as_json: bool,
) -> None:
    """Stage a setup, generate an answer, and say how fast and where the model ran."""
    from workbench.inventory.basics import read_ahead

    if check and prompt is None and file is None:
        from workbench.running.generate import KNOWN_QUESTION

        prompt = KNOWN_QUESTION
    prompt = _prompt(prompt, file)
    setup = ready_setup(session, fields)
    setup = dataclasses.replace(setup, max_tokens=max_tokens or setup.max_tokens)
    device = None if wants_several(session, everywhere) else session.device()
    if device:
        read_ahead(device)
    from workbench.bench.recorded import generate_and_record

    answer = functools.partial(generate_and_record, setup=setup, prompt=prompt, force=force, check=check, raw=raw)
    if not device:
        if verbose:
            raise BadInput("--verbose takes one device", "The logs of several would be mixed. Choose one with -s.")
        on_chosen_devices(
            session,
            everywhere,
            lambda device, job: answer(device, job=job),
            as_json=as_json,
            record=lambda _, outcome: _record(outcome),
            show=lambda _, outcome: _show_whole(outcome, check),
            failed=lambda outcome: not outcome.ok,
        )
    label_if_simulated(device.simulated)
    with progress() as job:
        watcher = Watcher(job, show_log=verbose, show_answer=not as_json)
        try:
            outcome = answer(device, job=job, listener=watcher)
        finally:
            watcher.end_line()

    if as_json:
        emit_json({"serial": device.serial} | _record(outcome))
    else:
        _show(outcome, check)
    exit_for(outcome.findings)


def _prompt(typed: str | None, file: BinaryIO | None) -> str:
    from workbench.running.prompts import check_prompt, read_prompt

    if (typed is None) == (file is None):
        raise BadInput("Give one prompt", "Use -p TEXT or -f FILE; `-f -` reads stdin.")
    prompt = read_prompt(file) if file else typed or ""
    check_prompt(prompt)
    return prompt


def _record(outcome: Outcome) -> dict[str, object]:
    """What --json prints. These keys are public."""
    return {
        "simulated": outcome.simulated,
        "findings": outcome.findings,
        "text": outcome.text,
        "prefill_tps": outcome.prefill_tps,
        "decode_tps": outcome.decode_tps,
        "prompt_tokens": outcome.prompt_tokens,
        "generated_tokens": outcome.generated_tokens,
        "first_token_seconds": outcome.first_token_seconds,
        "load_seconds": outcome.load_seconds,
        "placement": outcome.placement,
        "command": outcome.command,
        "exit_code": outcome.exit_code,
        "build": outcome.build,
        "peak_memory": outcome.peak_memory,
        "temperature": outcome.temperature,
        "throttled": outcome.throttled,
        "runtime": outcome.plan.runtime_name,
        "backend": outcome.plan.backend,
        "device": outcome.plan.facts.model.value,
        "model": outcome.plan.setup.model_name,
        "fingerprint": outcome.staged.fingerprint if outcome.staged else None,
    }


def _show_whole(outcome: Outcome, checked: bool) -> None:
    """Show an answer that was not streamed, since several devices wrote theirs at once."""
    label_if_simulated(outcome.simulated)
    click.echo(sanitize(outcome.text))
    _show(outcome, checked)


def _show(outcome: Outcome, checked: bool) -> None:
    from workbench.running.figures import run_figures

    rows = run_figures(outcome, with_counts=True)
    rows["ran on"] = rows["ran on"] or "unknown"
    if checked and outcome.ok and all(finding.cause != "garbled-output" for finding in outcome.findings):
        rows["check"] = "✓ gives the known answer"
    aside("")
    if outcome.exit_code == 0 or outcome.ok:
        for label, value in rows.items():
            if value:
                click.echo(f"{click.style(label.ljust(12), dim=True)} {value}", err=True)
        if outcome.findings:
            aside("")
    show_findings(outcome.findings, stderr=True)
