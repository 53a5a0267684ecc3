from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING

import click

from workbench.cli.help import Command
from workbench.cli.options import setup_options
from workbench.cli.output import (
    Watcher,
    aside,
    exit_for,
    force_option,
    label_if_simulated,
    progress,
    show_findings,
    verbose_option,
)

if TYPE_CHECKING:
    from workbench.session import Session
    from workbench.setups.setup import Setup


@click.command(cls=Command)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    metavar="N",
    help="The port to listen on (8080); 0 takes any free one.",
)
@click.option("--allow-origin", "origins", multiple=True, metavar="URL", help="Let this web page use it. Repeatable.")
@force_option
@verbose_option
@setup_options
def serve(session: Session, setup: Setup, port: int, origins: tuple[str, ...], force: bool, verbose: bool) -> None:
    """Serve a setup as an OpenAI-style endpoint for programs on this computer, until Ctrl+C.

    Prints the base URL once the model is loaded, and then each request's speed. It needs no key, refuses web
    pages, and carries on after a pulled cable.
    """
    from workbench.running import serve as engine
    from workbench.running.model import LoadedModel

    device = session.device()
    label_if_simulated(device.simulated)
    announced = False

    def show(event: engine.ServeEvent) -> None:
        nonlocal announced
        watcher.clear_progress()
        match event:
            case engine.Serving() if announced:
                aside("The device is back, and the model is loaded.")
            case engine.Serving(url, loaded):
                announced = True
                show_findings(loaded.findings, stderr=True)
                how = loaded.placement or "placement unknown" if model.loaded else "loaded anew for each request"
                aside(f"Serving {setup.model_name} ({how}). Ctrl+C stops it.")
                click.echo(url)
            case engine.Reconnecting():
                aside("Lost the device. Serving carries on when it is back.")
            case served:
                aside(str(served))

    with progress() as job:
        watcher = Watcher(job, show_log=verbose)
        with closing(LoadedModel(device, setup, watcher, force, "serve")) as model:
            findings = engine.serve(model, port, job, show, origins)
    show_findings(findings, stderr=True)
    exit_for(findings)
