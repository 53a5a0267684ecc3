"""Showing a launch in the terminal as it happens. The answer goes to stdout, and all else to stderr."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from workbench.text import sanitize

if TYPE_CHECKING:
    from workbench.job import Job
    from workbench.runtimes.events import Event

verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Show the runtime's command and its own log as well."
)
force_option = click.option("--force", is_flag=True, help="Go ahead although a check found an error.")


def aside(text: str) -> None:
    click.secho(sanitize(text), err=True, dim=True)


def label_if_simulated(simulated: bool) -> None:
    if simulated:
        click.secho("Simulated device: nothing here is a measurement.", err=True, fg="yellow")


class Watcher:
    """A listener."""

    def __init__(self, job: Job, *, show_log: bool, show_answer: bool = False) -> None:
        self._job, self._show_log, self._show_answer = job, show_log, show_answer
        self._in_a_line = False

    def __call__(self, event: Event) -> None:
        from workbench.runtimes.events import LogLine, Planned, Started, Token

        match event:
            case Planned(plan) if plan.why and plan.setup.backend == "auto":
                self._aside(f"Chose {plan.backend.place}. {plan.why}")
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
