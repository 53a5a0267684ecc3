"""`workbench profile`"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.cli.help import Command
from workbench.cli.options import json_option, partial_setup_options, ready_setup
from workbench.cli.output import emit_json, exit_for, out, progress, show_findings
from workbench.errors import BadInput
from workbench.findings import Finding
from workbench.profile import views
from workbench.profile.profile import Profile, read_profile, to_json
from workbench.profile.trace import write_trace
from workbench.storage import refuse_to_replace, write_whole

if TYPE_CHECKING:
    from workbench.session import Session

_INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@click.command(cls=Command)
@click.option("--log", type=_INPUT, metavar="FILE", help="Read a saved log, and run nothing; - is stdin.")
@click.option("--against", type=_INPUT, metavar="FILE", help="Compare with an earlier profile's log.")
@click.option("--save", type=_OUTPUT, help="Keep the run's log, for --log or --against.")
@click.option("--trace", type=_OUTPUT, help="Write a trace that Perfetto opens.")
@click.option("--by", type=click.Choice(list(views.GROUPINGS)), multiple=True, help="Show only this grouping.")
@click.option("--top", type=click.IntRange(1), default=8, metavar="N", help="Rows in each table (8).")
@click.option("-p", "--prompt", metavar="TEXT", help="What to ask. By default, bench's prompt.")
@click.option("-n", "--max-tokens", type=click.IntRange(2, 4096), metavar="N", help="Tokens to generate (16).")
@json_option
@partial_setup_options
def profile(
    session: Session,
    fields: dict[str, Any],
    log: str | None,
    against: str | None,
    save: Path | None,
    trace: Path | None,
    by: tuple[str, ...],
    top: int,
    prompt: str | None,
    max_tokens: int | None,
    as_json: bool,
) -> None:
    """Show where the time goes: the NPU's ops, prefill apart from decode, and what stayed on the CPU."""
    if log and (fields or save or prompt or max_tokens):
        raise BadInput("--log reads a finished run", "Leave out the setup, --save, -p and -n.")
    if save and trace and save.resolve() == trace.resolve():
        raise BadInput("--save and --trace name the same file", "Give each its own.")
    for output in filter(None, (save, trace)):
        refuse_to_replace(output, filter(None, (log, against)))
    findings: tuple[Finding, ...] = ()
    with progress() as job:
        before = read_profile(against, job) if against else None
        measured = read_profile(log, job) if log else None
    if not log:
        from workbench.profile.measure import measure, refuse_simulated

        refuse_simulated(session.simulate)
        device = session.device()
        setup = ready_setup(session, fields)
        with progress() as job:
            run = measure(device, setup, job, prompt, max_tokens)
        measured, findings = run.profile, run.findings
        if save and run.log:
            write_whole(save, run.log)
    if as_json:
        emit_json((to_json(measured, before) if measured else {"ops": []}) | {"findings": findings})
    else:
        if measured:
            _show(measured, before, by, top)
        show_findings(findings, stderr=True)
    if trace and measured:
        write_trace(measured.timeline, trace)
        click.echo(f"Wrote {click.format_filename(trace)}. Open it at ui.perfetto.dev", err=True)
    exit_for(findings)


def _show(measured: Profile, before: Profile | None, by: tuple[str, ...], top: int) -> None:
    if before:
        out().print(views.comparison(before, measured, top))
    if by or not before:
        out().print(views.npu_time(measured, by or tuple(views.GROUPINGS), top))
    if not by and not before:
        out().print(views.cpu_work(measured, top))
