"""`workbench logs`"""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

import click
import msgspec

from workbench.cli.help import Command
from workbench.cli.options import device_options, json_option
from workbench.diagnosis.relevance import NPU_AND_GPU, parse_query
from workbench.job import Job
from workbench.logs import capture
from workbench.logs.block import blocks
from workbench.logs.files import read_chunks
from workbench.logs.formats import NOTICE, SIMULATED, parse
from workbench.logs.query import EVERYTHING, KEY, Query
from workbench.logs.view import shown
from workbench.text import counted, sanitize

if TYPE_CHECKING:
    from workbench.device.protocol import Device
    from workbench.session import Session

_COLOURS = {"W": "yellow", "E": "red", "F": "red"}


class _TakesNegatedKeys(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A leading space keeps `-tag:x` from being read as flags."""
        return super().parse_args(
            ctx, [f" {word}" if word.startswith("-") and KEY.match(word) else word for word in args]
        )


@click.command(cls=_TakesNegatedKeys)
@click.argument("words", nargs=-1, metavar="[QUERY]")
@click.option("-a", "--all", "everything", is_flag=True, help="With no QUERY, show every line.")
@click.option("-d", "--dump", is_flag=True, help="Print what the device holds now, and exit.")
@click.option("-f", "--file", metavar="FILE", help="Read a saved log, or stdin for -. Needs no device.")
@json_option
@device_options
def logs(
    session: "Session", words: tuple[str, ...], everything: bool, dump: bool, file: str | None, as_json: bool
) -> None:
    """Follow the device's log, through reboots and pulled cables.

    With no QUERY, shows what concerns the NPU and GPU. A QUERY searches every line, in Android Studio's language.
    Put all of it in single quotes, or the shell takes away its own:

    \b
      tag:adsprpc  message:"failed to"  pid:1234  level:warn
      -tag:chatty  (not)    tag=:QNN  (exactly)    line~:"0x8[0-9a-f]+"  (regex)
      is:npu  is:crash      a & b     a | b        ( )
    """
    query = parse_query(" ".join(words)) if words else EVERYTHING if everything else NPU_AND_GPU
    if file is not None:
        _show(read_chunks(file), query, as_json, simulated=False)
        return
    device, job = session.device(), Job()
    chunks = capture.dump(device, job) if dump else _follow(device, job)
    label = [SIMULATED] if device.simulated and not as_json else []
    try:
        _show(chain(label, chunks), query, as_json, device.simulated)
    except KeyboardInterrupt:
        if dump:
            raise


def _follow(device: "Device", job: Job) -> Iterator[bytes]:
    last = None
    for event in capture.Capture(device).follow(job):
        if isinstance(event, bytes):
            yield event
        elif event != last:
            last = event
            click.secho(f"{sanitize(device.serial)}: {event} (Ctrl+C stops)", err=True, dim=True)


def _show(chunks: Iterable[bytes], query: Query, as_json: bool, simulated: bool) -> None:
    total = matched = 0
    for block in chain.from_iterable(map(blocks, chunks)):
        lines = block.lines(block.numbers(mask)) if (mask := shown(block, query)) else []
        total += block.count
        matched += len(lines)
        if lines:
            sys.stdout.write(_json(lines, simulated) if as_json else _text(lines))
            sys.stdout.flush()
    if not matched and query is NPU_AND_GPU and total:
        click.echo(f"Of {counted(total, 'line')}, none is about the NPU or GPU. --all shows them.", err=True)


def _json(lines: list[bytes], simulated: bool) -> str:
    objects = []
    for line in map(bytes.decode, lines):
        record = parse(line)
        fields = {"message": record.message, "time": record.time or None, "pid": record.pid, "tid": record.tid}
        names = {"level": record.level or None, "tag": record.tag or None, "package": record.package or None}
        objects.append({**fields, **names, "line": line, "notice": line.startswith(NOTICE), "simulated": simulated})
    # JSON escapes the first block of control characters, but not the rest.
    return sanitize(msgspec.json.Encoder().encode_lines(objects).decode())


def _text(lines: list[bytes]) -> str:
    text = sanitize(b"\n".join(lines).decode())
    if sys.stdout.isatty():
        text = "\n".join(click.style(line, _COLOURS.get(parse(line).level)) for line in text.split("\n"))
    return f"{text}\n"
