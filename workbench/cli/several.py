"""Running a command on several devices at once: `--all`, or `-s` more than once."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TypeVar

import click

from workbench.cli.output import emit_json, progress, show_error
from workbench.errors import WorkbenchError
from workbench.staging.parallel import on_each
from workbench.text import sanitize

if TYPE_CHECKING:
    from workbench.device.protocol import Device
    from workbench.job import Job
    from workbench.session import Session

T = TypeVar("T")

all_option = click.option("--all", "everywhere", is_flag=True, help="On every usable device at once; JSON is a list.")


def wants_several(session: Session, everywhere: bool) -> bool:
    return everywhere or len(session.serials) > 1


def show_heading(device: Device) -> None:
    click.secho(f"── {sanitize(device.serial)}", bold=True)


def error_json(device: Device, error: WorkbenchError) -> dict[str, object]:
    return {"serial": device.serial, "error": {"title": error.title, "remedy": error.remedy}}


def on_chosen_devices(
    session: Session,
    everywhere: bool,
    work: Callable[[Device, Job], T],
    *,
    as_json: bool,
    record: Callable[[Device, T], dict[str, object]],
    show: Callable[[Device, T], object],
    failed: Callable[[T], bool],
) -> NoReturn:
    """Do some work on the one device that is meant, or on several in parallel. Print it, and exit with the worst code.

    Among several, one device's error does not stop the others, and the JSON is a list.
    """
    several = wants_several(session, everywhere)
    devices = session.every_device() if several else [session.device()]
    with progress() as job:
        results = on_each(devices, work, job) if several else [work(devices[0], job)]
    records, codes = [], []
    for device, result in zip(devices, results, strict=True):
        if several and not as_json:
            show_heading(device)
        if isinstance(result, WorkbenchError):
            show_error(result)
            records.append(error_json(device, result))
        elif as_json:
            records.append({"serial": device.serial} | record(device, result))
        else:
            show(device, result)
        codes.append(result.exit_code if isinstance(result, WorkbenchError) else int(failed(result)))
    if as_json:
        emit_json(records if several else records[0])
    raise click.exceptions.Exit(max(codes))
