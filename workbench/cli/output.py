"""Printing results, errors and a launch as it happens. Data goes to stdout; progress and errors go to stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import click

from workbench.errors import Cancelled, WorkbenchError
from workbench.findings import Finding, Severity, has_error
from workbench.job import Job, Progress
from workbench.secrets import HIDDEN, Secret
from workbench.text import sanitize

if TYPE_CHECKING:
    from rich.console import Console

    from workbench.runtimes.events import Event

COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "blue"}
verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Show the runtime's command and its own log as well."
)
force_option = click.option("--force", is_flag=True, help="Go ahead although a check found an error.")


@cache
def _console(stderr: bool) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def out() -> Console:
    return _console(stderr=False)


def err() -> Console:
    return _console(stderr=True)


def only_flag(**flags: bool) -> str | None:
    """Return the name of whichever of these flags was given. Two together are refused."""
    given = [name for name, is_set in flags.items() if is_set]
    if len(given) > 1:
        raise click.UsageError(f"Choose --{given[0]} or --{given[1]}, not both.".replace("_", "-"))
    return given[0] if given else None


def emit_json(value: object) -> None:
    """Takes dataclasses, paths and enums too. Control characters come out escaped."""
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(value, enc_hook=_as_text), indent=2))


def _as_text(value: object) -> str:
    return HIDDEN if isinstance(value, Secret) else str(value)


def show_error(error: WorkbenchError, as_json: bool = False) -> None:
    findings = getattr(error, "findings", ())
    if findings:
        show_findings(findings, stderr=True)
    elif isinstance(error, Cancelled):
        aside("Stopped.")
    else:
        click.secho(f"✗ {sanitize(error.title)}", err=True, fg="red", bold=True)
        if error.remedy:
            click.echo(f"  {sanitize(error.remedy)}", err=True)
    if as_json:
        record = {"error": {"title": error.title, "remedy": error.remedy}}
        emit_json({**record, "findings": findings} if findings else record)


def show_findings(findings: Iterable[Finding], *, stderr: bool = False) -> None:
    for finding in findings:
        headline = click.style(
            f"{finding.severity.symbol} {sanitize(finding.title)}", COLOURS[finding.severity], bold=True
        )
        click.echo(f"{headline}  {click.style(f'[{finding.cause}]', dim=True)}", err=stderr)
        for label, text in finding.details():
            body = sanitize(text).replace("\n", "\n" + " " * 11)
            click.echo(f"  {click.style(label.ljust(8), dim=True)} {body}", err=stderr)
        click.echo(err=stderr)


def exit_for(findings: Iterable[Finding]) -> None:
    if has_error(findings):
        raise click.exceptions.Exit(1)


@contextmanager
def progress() -> Iterator[Job]:
    """A Job that shows on one line of a terminal's stderr. An empty label clears the line."""
    line = _ProgressLine()
    job = Job(line.show if sys.stderr.isatty() else line.log)
    try:
        yield job
    except BaseException:
        job.cancel()
        raise
    finally:
        line.clear()


class _ProgressLine:
    def __init__(self) -> None:
        self._shown = self._logged = ""

    def show(self, progress: Progress) -> None:
        text = sanitize(progress.label).replace("\n", " ")
        if progress.total:
            bar = 20 if err().width >= 100 else 10
            filled = bar * progress.done // progress.total
            text = f"{'━' * filled}{'─' * (bar - filled)}  {progress.figures}  {text}"
        self._write(text[: err().width - 1])

    def log(self, progress: Progress) -> None:
        """With no terminal, say only why the work is held up, and each reason once."""
        if progress.waiting and progress.label != self._logged:
            self._logged = progress.label
            click.echo(sanitize(progress.label), err=True)

    def clear(self) -> None:
        self._write("")

    def _write(self, text: str) -> None:
        if text != self._shown:
            self._shown = text
            click.echo(f"\r\x1b[K{click.style(text, dim=True)}\r", err=True, nl=False)


def aside(text: str) -> None:
    click.secho(sanitize(text), err=True, dim=True)


def label_if_simulated(simulated: bool) -> None:
    if simulated:
        click.secho("Simulated device: nothing here is a measurement.", err=True, fg="yellow")


class Watcher:
    """Shows a launch as it happens. The answer goes to stdout, and all else to stderr."""

    def __init__(self, job: Job, *, show_log: bool, show_answer: bool = False) -> None:
        self._job, self._show_log, self._show_answer = job, show_log, show_answer
        self._in_a_line = False

    def __call__(self, event: Event) -> None:
        from workbench.runtimes.events import LogLine, Planned, Started, Token

        match event:
            case Planned(plan) if plan.why and plan.setup.backend == "auto":
                choice = f"Chose {plan.backend.place}. {plan.why}"
                self._aside(click.wrap_text(choice, err().width) if sys.stderr.isatty() else choice)
            case Started(command) if self._show_log:
                self._aside(f"$ {command}")
            case LogLine(text) if self._show_log:
                self._aside(text)
            case Token(text) if self._show_answer:
                self.clear_progress()
                click.echo(sanitize(text), nl=False)
                self._in_a_line = True

    def end_line(self) -> None:
        if self._in_a_line:
            self._in_a_line = False
            click.echo()

    def clear_progress(self) -> None:
        if self._job.progress.label and not self._job.cancelled:
            self._job.report("")

    def _aside(self, text: str) -> None:
        label = self._job.progress.label
        self.clear_progress()
        self.end_line()
        aside(text)
        if label and not self._job.cancelled:
            self._job.report(label)
