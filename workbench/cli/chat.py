"""`workbench chat`."""

from __future__ import annotations

import sys
from contextlib import closing
from typing import TYPE_CHECKING

import click

from workbench.cli.help import Command
from workbench.cli.options import setup_options
from workbench.cli.output import force_option, label_if_simulated, verbose_option

if TYPE_CHECKING:
    from workbench.session import Session
    from workbench.setups.setup import Setup


@click.command(cls=Command)
@click.option("--system", metavar="TEXT", help="The system prompt: standing instructions for the model.")
@click.option("-n", "--max-tokens", type=click.IntRange(1, 10**7), metavar="N", help="At most, in one answer (2048).")
@force_option
@verbose_option
@setup_options
def chat(
    session: Session, setup: Setup, system: str | None, max_tokens: int | None, force: bool, verbose: bool
) -> None:
    """Chat with a model on the device.

    When stdin is a pipe or a file, each line is one turn, and only the answers go to stdout.
    """
    from dataclasses import replace

    from workbench.cli.chatting import TerminalChat

    device = session.device()
    label_if_simulated(device.simulated)
    setup = replace(setup, max_tokens=max_tokens or setup.max_tokens)
    with closing(TerminalChat(device, setup, system, force=force, verbose=verbose)) as terminal:
        terminal.load()
        if sys.stdin.isatty():
            terminal.converse()
        else:
            terminal.answer_lines(sys.stdin.buffer)
