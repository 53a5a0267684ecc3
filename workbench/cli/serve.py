from __future__ import annotations

from typing import TYPE_CHECKING

import click

from workbench.cli.options import setup_options
from workbench.cli.output import exit_for, progress, show_findings
from workbench.cli.watching import Watcher, aside, force_option, label_if_simulated, verbose_option

if TYPE_CHECKING:
    from workbench.runtimes.events import Outcome
    from workbench.session import Session
    from workbench.setups.setup import Setup


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8080, metavar="N", help="8080; 0 takes any.")
@force_option
@verbose_option
@setup_options
def serve(session: Session, setup: Setup, port: int, force: bool, verbose: bool) -> None:
    """Serve a setup as an OpenAI-style endpoint on this host's loopback, until Ctrl+C.

    Prints the base URL once the model is loaded.
    """
    from workbench.running import serve as engine

    device = session.device()
    label_if_simulated(device.simulated)
    with progress() as job:
        watcher = Watcher(job, show_log=verbose)

        def announce(url: str, loaded: Outcome) -> None:
            watcher.clear_progress()
            show_findings(loaded.findings, stderr=True)
            aside(f"Serving {setup.model_name} ({loaded.placement or 'placement unknown'}). Ctrl+C stops it.")
            click.echo(url)

        findings = engine.serve(device, setup, port, job, watcher, announce, force)
    show_findings(findings, stderr=True)
    exit_for(findings)
