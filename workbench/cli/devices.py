"""`workbench devices`: what each device is, and which backends will work on it."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import click

from workbench.cli.help import Command
from workbench.cli.options import device_options, json_option
from workbench.cli.output import emit_json, out, progress, show_error
from workbench.device.protocol import READY
from workbench.errors import DeviceLost, NoDevice, WorkbenchError
from workbench.inventory import describe
from workbench.inventory.facts import Fact, Facts
from workbench.inventory.survey import Inventory, probe_all
from workbench.inventory.verdicts import Status
from workbench.runtimes.registry import verdicts
from workbench.text import sanitize

if TYPE_CHECKING:
    from rich.table import Table

    from workbench.device.protocol import Attached
    from workbench.session import Session

_COLOURS = {Status.WORKS: "green", Status.CAVEATS: "yellow", Status.UNKNOWN: "blue", Status.WILL_NOT: "red"}


@dataclass(frozen=True)
class _Unusable:
    attached: Attached
    state: str
    remedy: str


@click.command(cls=Command)
@device_options
@json_option
@click.option("--markdown", is_flag=True, help="Print Markdown for a bug report, without serial numbers.")
@click.option("-v", "--verbose", is_flag=True, help="Show every fact with its source, and the known issues.")
@click.option("--refresh", is_flag=True, help="Ask the NPU and the GPU again, and not the cache.")
@click.option("--retry", is_flag=True, help="Ask even what lost the device the last time.")
def devices(session: Session, as_json: bool, markdown: bool, verbose: bool, refresh: bool, retry: bool) -> None:
    """What each device is, and which backends will work on it.

    The first time, this runs a small probe and `cmd gpu vkjson` on each device that it lists.
    """
    if as_json and markdown:
        raise click.UsageError("Choose one of --json and --markdown.")
    attached = session.attached()
    ready = [session.open(each.serial) for each in attached if each.ready]
    with progress() as job:
        results = iter(probe_all(ready, job, refresh=refresh, retry=retry))
    entries = [
        _entry(each, next(results)) if each.ready else _Unusable(each, each.state, each.remedy) for each in attached
    ]

    if as_json:
        emit_json([_json(entry) for entry in entries])
    elif markdown:
        click.echo("\n".join(map(_markdown, entries)), nl=False)
    else:
        _show(entries, verbose)
    if not any(isinstance(entry, Inventory) for entry in entries):
        show_error(NoDevice("No device is usable") if attached else session.no_device())
        raise click.exceptions.Exit(NoDevice.exit_code)


def _entry(attached: Attached, result: Inventory | WorkbenchError) -> Inventory | _Unusable:
    if isinstance(result, Inventory):
        return result
    if isinstance(result, DeviceLost):
        return _Unusable(attached, "disconnected", "It was lost while it was being asked. Plug it in again.")
    return _Unusable(attached, "not answering", f"{result.title}. {result.remedy}".strip())


def _json(entry: Inventory | _Unusable) -> dict[str, object]:
    if isinstance(entry, Inventory):
        return {
            "serial": entry.serial,
            "state": READY,
            "simulated": entry.simulated,
            "facts": entry.facts,
            "backends": verdicts(entry.facts),
        }
    return {
        "serial": entry.attached.serial,
        "state": entry.state,
        "simulated": entry.attached.simulated,
        "remedy": entry.remedy,
        "facts": {field.name: Fact(None, f"the device is {entry.state}") for field in fields(Facts)},
        "backends": {},
    }


def _markdown(entry: Inventory | _Unusable) -> str:
    if isinstance(entry, Inventory):
        return describe.markdown(entry, verdicts(entry.facts).values())
    return f"### A device that could not be asked: {entry.state}\n"


def _show(entries: list[Inventory | _Unusable], verbose: bool) -> None:
    from rich.text import Text

    for entry in entries:
        if isinstance(entry, _Unusable):
            out().print(Text.assemble((entry.attached.serial, "bold"), "  ", (f"✗ {entry.state}", "red")))
            out().print(f"{sanitize(entry.remedy)}\n")
            continue
        label = ("  SIMULATED", "bold magenta") if entry.simulated else ""
        out().print(Text.assemble((describe.title(entry.facts), "bold"), "  ", (entry.serial, "dim"), label))
        out().print(describe.summary(entry.facts))
        for table in (_verdicts(entry, verbose), _facts(entry, verbose)):
            if table.row_count:
                out().print()
                _print_trimmed(table)
        out().print()
    if not verbose and any(isinstance(entry, Inventory) for entry in entries):
        click.secho("Add -v for every fact with its source, and the known issues.", dim=True, err=True)


def _print_trimmed(table: Table) -> None:
    """Rich pads each cell to its column's width, and the spaces would end up in whatever is pasted."""
    from rich.text import Text

    for segments in out().render_lines(table, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out().print(line)


def _grid() -> Table:
    from rich.table import Column, Table

    return Table.grid(Column(width=21, no_wrap=True), Column(overflow="fold"), padding=(0, 2))


def _verdicts(inventory: Inventory, verbose: bool) -> Table:
    from rich.text import Text

    table = _grid()
    for verdict in verdicts(inventory.facts).values():
        status, colour = verdict.status, _COLOURS[verdict.status]
        why = Text.assemble((f"{status.capitalize()}. ", colour), verdict.reason)
        for remark in describe.remarks(verdict) if verbose else describe.brief_remarks(verdict):
            why.append(f"\n{remark}", "dim")
        table.add_row(Text.assemble("  ", (status.symbol, colour), f" {verdict.label}"), why)
    return table


def _facts(inventory: Inventory, verbose: bool) -> Table:
    """Every fact, or only those on which the sources disagree."""
    from rich.text import Text

    table = _grid()
    for title, rows in describe.sections(inventory.facts).items():
        if verbose:
            table.add_row(Text(f"  {title}", "bold"))
        for row in rows:
            if verbose or row.disagreements:
                value = Text.assemble(row.value or ("unknown", "italic"), (f"  {row.source}", "dim"))
                value.append("".join(f"\n! but {other}" for other in row.disagreements), "yellow")
                table.add_row(Text(f"    {row.label}"), value)
    return table
