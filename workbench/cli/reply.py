"""Prints a model's reply as it arrives: as Markdown on a terminal, and as the model wrote it into a pipe."""

from __future__ import annotations

import sys
import time

import click

from workbench.cli.output import out
from workbench.runtimes.events import Reply, split_thinking
from workbench.text import sanitize

_REDRAW_SECONDS = 0.04


def reply_printer() -> ReplyPrinter:
    return _MarkdownPrinter() if sys.stdout.isatty() and not out().is_dumb_terminal else ReplyPrinter()


class ReplyPrinter:
    """The answer goes to stdout, and the thinking before it, dimmed, to stderr."""

    def __init__(self) -> None:
        self._text = ""
        self._shown = Reply("", "")

    def add(self, piece: str) -> None:
        self._text += piece
        before, reply = self._shown, split_thinking(self._text)
        self._shown = reply
        if thought := reply.thinking[len(before.thinking) :]:
            heading = "" if before.thinking else "Thinking: "
            click.secho(sanitize(heading + thought), err=True, nl=False, dim=True, italic=True)
        if reply.answer != before.answer:
            if reply.thinking and not before.answer:
                click.echo("\n", err=True)
            self._print(reply.answer, len(before.answer))

    def close(self) -> None:
        if self._shown.answer:
            self._end()
        elif self._shown.thinking:
            click.echo(err=True)

    def _print(self, answer: str, already_printed: int) -> None:
        click.echo(sanitize(answer[already_printed:]), nl=False)

    def _end(self) -> None:
        click.echo()


class _MarkdownPrinter(ReplyPrinter):
    """Finished blocks scroll away as usual. The one that is being written is redrawn below them."""

    def __init__(self) -> None:
        from rich.live import Live

        from workbench.markdown import MarkdownLines

        super().__init__()
        self._lines = MarkdownLines(out().width - 1)
        self._live = Live(console=out(), auto_refresh=False, transient=True, redirect_stdout=False)
        self._lines_printed = 0
        self._drawn_at = 0.0

    def _print(self, answer: str, already_printed: int) -> None:
        from rich.console import Group

        if time.monotonic() - self._drawn_at < _REDRAW_SECONDS:
            return
        self._lines.update(answer)
        self._live.start()
        self._live.update(Group(*self._lines.unfinished[2 - out().height :]))
        for line in self._lines.finished[self._lines_printed :]:
            out().print(line)
        self._lines_printed = len(self._lines.finished)
        self._live.refresh()
        self._drawn_at = time.monotonic()

    def _end(self) -> None:
        self._live.update("")
        self._live.stop()
        self._lines.update(self._shown.answer)
        for line in [*self._lines.finished[self._lines_printed :], *self._lines.unfinished]:
            out().print(line)
