from __future__ import annotations

import posixpath
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.help import Command
from workbench.cli.options import device_options, json_option
from workbench.cli.output import (
    Watcher,
    aside,
    emit_json,
    exit_for,
    force_option,
    label_if_simulated,
    progress,
    show_findings,
)
from workbench.command_line import device_flags
from workbench.text import counted, sanitize

if TYPE_CHECKING:
    from workbench.session import Session

_LONGEST_JSON_OUTPUT = 100_000_000
"""In characters."""
_UNFINISHED_ESCAPE = re.compile(r"\x1b(\[[0-?]{0,32})?\Z")


@click.command("exec", cls=Command)
@click.argument("program", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("args", nargs=-1, metavar="[-- ARGS]")
@click.option("--libs", type=click.Path(), multiple=True, help="A folder, SDK or archive with its skels.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="A variable for the program.")
@click.option("--htp-arch", metavar="vNN", help="The NPU's arch, for a chip that stays unknown.")
@click.option("-v", "--verbose", is_flag=True, help="Show its command, and what the device logged meanwhile.")
@force_option
@json_option
@device_options
def exec_(
    session: Session,
    program: Path,
    args: tuple[str, ...],
    libs: tuple[str, ...],
    env: tuple[str, ...],
    htp_arch: str | None,
    verbose: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Stage any FastRPC program with its skels, run it with DSP logging on, and diagnose the outcome.

    The libraries, models and configs that ARGS name on this computer are staged too.
    """
    from workbench.doctor.check import check_program
    from workbench.running.program import execute
    from workbench.setups.fields import read_fields, split_variables

    given = read_fields({"libs": libs, "env": split_variables(env), "htp_arch": htp_arch}, Path.cwd())
    device = session.device()
    label_if_simulated(device.simulated)
    output = _Output(as_json)
    with progress() as job:
        plan = check_program(device, program.absolute(), given.pop("libs", ()), job, args=args, **given)
        ending = execute(device, plan, job, output.add, Watcher(job, show_log=verbose), force)
    output.end_line()
    if verbose and ending.device_log:
        aside(f"The device's log:\n{ending.device_log.decode(errors='replace').rstrip()}")
    if as_json:
        emit_json(
            {
                "findings": ending.findings,
                "output": "".join(output.pieces),
                "output_cut": output.left_out,
                "exit_code": ending.exit_code,
                "command": ending.command,
                "folder": plan.folder,
                "left_running": ending.left_running,
                "simulated": device.simulated,
            }
        )
    else:
        show_findings(ending.findings, stderr=True)
        if pids := ending.left_running:
            aside(f"It left {counted(len(pids), 'daemon')} running: pid {', '.join(map(str, pids))}.")
            folder, flags = posixpath.basename(plan.folder), device_flags(device.serial, device.simulated)
            aside(f"Cleaning its folder ends that: workbench clean {folder} {flags}")
    exit_for(ending.findings)


class _Output:
    """Prints a program's output as it comes, or keeps it for the JSON."""

    def __init__(self, keep: bool) -> None:
        self.pieces: list[str] = []
        self.left_out = 0
        """The characters that came after the most that is kept."""
        self._keep, self._room = keep, _LONGEST_JSON_OUTPUT
        self._held, self._in_a_line = "", False

    def add(self, piece: str) -> None:
        if self._keep:
            self.pieces += [piece[: self._room]] if self._room else []
            self.left_out += max(0, len(piece) - self._room)
            self._room = max(0, self._room - len(piece))
            return
        text = self._held + piece
        self._held = unfinished[0] if (unfinished := _UNFINISHED_ESCAPE.search(text)) else ""
        if shown := sanitize(text.removesuffix(self._held)):
            click.echo(shown, nl=False)
            self._in_a_line = not shown.endswith("\n")

    def end_line(self) -> None:
        if self._in_a_line:
            click.echo()
