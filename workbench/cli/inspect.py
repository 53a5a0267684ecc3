"""`workbench inspect`"""

import os
from pathlib import Path
from typing import Any

import click

from workbench.artifacts import describe
from workbench.artifacts import inspect as engine
from workbench.artifacts.inspect import disagreements
from workbench.artifacts.kinds import Artifact, Broken
from workbench.cli.help import Command
from workbench.cli.options import json_option
from workbench.cli.output import emit_json, progress
from workbench.inventory.socs import by_soc_model
from workbench.runtimes.registry import read_model
from workbench.text import sanitize


@click.command(cls=Command)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False, path_type=Path))
@json_option
def inspect(paths: tuple[Path, ...], as_json: bool) -> None:
    """Say what files really are, by their contents. Needs no device.

    Takes programs, libraries, QNN context binaries, .pte files, GGUF models and model folders. For any other folder,
    or for a zip, a wheel or an AAR, it lists what is inside.
    """
    with progress() as job:
        results = [(path, engine.inspect(path.expanduser(), job, read_model)) for path in paths]
    if as_json:
        emit_json([record for _, held in results for record in _records(held)])
        return
    for path, held in results:
        root = os.path.abspath(path.expanduser())  # noqa: PTH100
        click.secho(_line(str(path)), bold=True)
        if len(held) == 1 and not engine.path_of(held[0]).startswith((root + os.sep, root + "!")):
            _show_one(held[0])
        else:
            _show_listing(root, held)
            if problems := dict.fromkeys(problem for _, problem in disagreements(held)):
                click.echo()
                for problem in problems:
                    click.secho(f"  ! {_line(problem)}", fg="yellow")
                click.secho("  To check these against a chip, use `workbench doctor PATH`.", dim=True)
        click.echo()


def _records(held: list[Artifact]) -> list[dict[str, Any]]:
    records = {id(found): describe.record(found) for found in held}
    for found, problem in disagreements(held):
        records[id(found)]["problems"].append(problem)
    return list(records.values())


def _line(words: str) -> str:
    return sanitize(words).replace("\n", " ")


def _show_one(found: Artifact) -> None:
    if not isinstance(found, Broken):
        click.secho(f"  {_line(describe.summary(found))}", fg="cyan")
    details = describe.details(found, lambda number: " or ".join(soc.name for soc in by_soc_model(number)))
    width = max((len(label) for label, _ in details), default=0)
    for label, value in details:
        click.echo(f"  {click.style(_line(label).ljust(width), dim=True)}  {_line(value)}")
    for problem, fix in describe.problems(found):
        click.secho(f"  ✗ {_line(problem)}", fg="red")
        if fix:
            click.echo(f"    {fix}")


def _show_listing(root: str, held: list[Artifact]) -> None:
    if not held:
        click.echo("  holds no programs, libraries or models")
    folders: dict[str, list[tuple[str, Artifact]]] = {}
    for found in held:
        inside = engine.path_of(found).removeprefix(root).replace(os.sep, "/").lstrip("!/")
        folder, _, name = _line(inside).rpartition("/")
        folders.setdefault(folder, []).append((name, found))
    for folder, entries in folders.items():
        if folder:
            click.secho(f"  {folder}/", dim=True)
        width = min(max(len(name) for name, _ in entries), 36)
        for name, found in entries:
            faulty = describe.problems(found)
            summary = click.style(_line(describe.summary(found)), fg="red" if faulty else "cyan")
            click.echo(f"  {'✗' if faulty else ' '} {name.ljust(width)}  {summary}")
