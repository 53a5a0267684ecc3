from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.options import device_options, json_option
from workbench.cli.output import emit_json, exit_for, progress, show_findings
from workbench.cli.watching import Watcher, force_option, label_if_simulated
from workbench.text import sanitize

if TYPE_CHECKING:
    from workbench.runtimes.events import Event
    from workbench.session import Session


@click.command("exec")
@click.argument("program", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("args", nargs=-1, metavar="[-- ARGS]")
@click.option("--libs", type=click.Path(), multiple=True, help="A folder, SDK or archive with its skels.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="A variable for the program.")
@click.option("--htp-arch", metavar="vNN", help="The NPU's arch, for a chip that stays unknown.")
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
    force: bool,
    as_json: bool,
) -> None:
    """Stage any FastRPC program with its skels, run it with DSP logging on, and diagnose the outcome."""
    from workbench.doctor.check import check_program
    from workbench.running.program import execute
    from workbench.runtimes.events import LogLine
    from workbench.setups.fields import read_fields, split_variables

    given = read_fields({"libs": libs, "env": split_variables(env), "htp_arch": htp_arch}, Path.cwd())
    device = session.device()
    label_if_simulated(device.simulated)
    with progress() as job:
        watcher = Watcher(job, show_log=False)

        def listener(event: Event) -> None:
            if isinstance(event, LogLine) and not as_json:
                click.echo(sanitize(event.text))
            watcher(event)

        plan = check_program(device, program.absolute(), given.pop("libs", ()), job, **given)
        ending = execute(device, plan, args, job, listener, force)
    if as_json:
        emit_json(vars(ending) | {"simulated": device.simulated})
    else:
        show_findings(ending.findings, stderr=True)
    exit_for(ending.findings)
