"""Restates logs whose entries span lines, so that each line says who logged it and can be filtered alone."""

import operator
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain, compress, count, repeat

import msgspec

from workbench.errors import BadInput
from workbench.logs import lines
from workbench.logs.formats import LEVEL_NAMES, LONG_HEADING, TIME, Record, parse, threadtime_prefix
from workbench.logs.patterns import Pattern

EXPORT_LIMIT = 256_000_000
"""Bytes. Android Studio's export is one JSON document, which has to be read whole."""

_LOOK_AHEAD = 65_536
_EXPORT = re.compile(r'\s*\{\s*"(?:metadata|logcatMessages)"\s*:')
_LONG_HEADING = re.compile(f"\n{LONG_HEADING}", re.ASCII | re.MULTILINE)  # Much faster to find than ^.
_LONG_ENTRY = re.compile(rf"(\n)\[ ++{TIME} (.*\]) *\n", re.ASCII)
_BUGREPORT = b"== dumpstate: "
_BUGREPORT_SECTION = re.compile(rb"\n(?=------ .* ------\n)")
_BUGREPORT_LOGS = (b"------ SYSTEM LOG", b"------ KERNEL LOG")
_STUDIO_LINE = re.compile(rb"[^\n]{0,200}?\d-\d{1,9} [^\n]{1,120}?  [VDIWEFA]  ")
_STUDIO_INDENT = " " * 24
_STUDIO_GAP = Pattern(f"^{_STUDIO_INDENT}", r"\d-\d{1,9} {6}")
"""In a line that has no columns, or none for its tag."""
_MOST_DIVIDERS = 8


class _Timestamp(msgspec.Struct):
    seconds: int = 0
    nanos: int = 0


class _Header(msgspec.Struct, rename="camel"):
    log_level: str = ""
    pid: int = 0
    tid: int = 0
    application_id: str = ""
    process_name: str = ""
    tag: str = ""
    timestamp: _Timestamp = msgspec.field(default_factory=_Timestamp)


class _Message(msgspec.Struct):
    header: _Header
    message: str


class _Export(msgspec.Struct, rename="camel"):
    logcat_messages: list[_Message]


def is_export(start: str) -> bool:
    return bool(_EXPORT.match(start))


def from_export(document: str, name: str) -> Iterator[bytes]:
    """The chunks of Android Studio's .logcat file, with times in UTC."""
    try:
        entries = msgspec.json.decode(document, type=_Export).logcat_messages
        yield from lines.chunks(
            "".join(map(_exported_lines, entries[start : start + 2000])).encode()
            for start in range(0, len(entries), 2000)
        )
    except (msgspec.DecodeError, OverflowError, RecursionError) as error:
        raise BadInput(f"{name} is not a whole Android Studio export: {error}", "Export it again.") from error


def _exported_lines(entry: _Message) -> str:
    header = entry.header
    since_1970 = timedelta(seconds=header.timestamp.seconds, microseconds=header.timestamp.nanos // 1000)
    time = (datetime(1970, 1, 1, tzinfo=UTC) + since_1970).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
    level = LEVEL_NAMES.get(header.log_level.lower(), "I")
    package = header.application_id or header.process_name or "?"
    prefix = f"{time} {header.pid}-{header.tid}/{package} {level}/{header.tag}: "
    return "".join(f"{prefix}{line}\n" for line in entry.message.rstrip("\n").split("\n"))


def restated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Restate a bug report, logcat's long format or a paste from Studio. Lines keep their numbers."""
    first = next(chunks, b"")
    everything = chain([first] if first else [], chunks)
    if _BUGREPORT in first[:1024]:
        return _from_bugreport(everything)
    if _LONG_HEADING.search("\n" + first[:_LOOK_AHEAD].decode(errors="ignore")):
        return _from_long(everything)
    if any(map(_STUDIO_LINE.match, first[:_LOOK_AHEAD].split(b"\n")[:50])):
        return _from_studio(everything)
    return everything


def _from_bugreport(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Blank all but the logs. The rest is each service's state, full of old errors."""
    wanted = False
    for chunk in chunks:
        kept = []
        for index, part in enumerate(_BUGREPORT_SECTION.split(b"\n" + chunk)):
            wanted = part.startswith(_BUGREPORT_LOGS) if index else wanted
            kept.append(part if wanted else b"\n" * part.count(b"\n"))
        yield b"\n".join(kept)[1:]


def _from_long(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Blank each heading, and start its entry's lines with what it said."""
    prefix = ""
    for chunk in chunks:
        parts = _LONG_ENTRY.split("\n" + chunk.decode())
        parts[0] = _prefixed(prefix, parts[0])
        times, origins, texts = parts[2::4], list(map(_origin, parts[3::4])), parts[4::4]
        prefix = times[-1] + origins[-1] if times else prefix
        # That is all that an entry of one line needs. Whole lists are changed at once, as there may be millions.
        parts[1::4], parts[3::4] = ["\n\n"] * len(times), origins
        for index in compress(count(), map(operator.ne, map(str.count, texts, repeat("\n")), repeat(1))):
            parts[4 * index + 2 : 4 * index + 5] = "", "", _prefixed(times[index] + origins[index], texts[index])
        yield "".join(parts)[1:].encode()


@lru_cache(maxsize=50_000)
def _origin(heading: str) -> str:
    """What follows the time in a long heading, as threadtime has it."""
    record = parse(f"[ 0.000 {heading}")
    return threadtime_prefix("", record.pid or 0, record.tid or 0, record.level or "I", record.tag)


def _prefixed(prefix: str, text: str) -> str:
    return "\n".join([prefix + line if line and line[:10] != "--------- " else line for line in text.split("\n")])


def _from_studio(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Fill in the columns that Studio leaves out: all of an entry's later lines, and a tag that repeats."""
    above = Record("")
    for chunk in chunks:
        result, copied = [], 0
        for end in _STUDIO_GAP.ends(chunk):
            start = chunk.rfind(b"\n", 0, end - 1) + 1
            result.append(chunk[copied:start])
            line, above = _filled_in(chunk[start : end - 1].decode(), _last_entry(result[-1]) or above)
            result.append(f"{line}\n".encode())
            copied = end
        result.append(chunk[copied:])
        above = _last_entry(result[-1]) or above
        yield b"".join(result)


def _last_entry(text: bytes) -> Record | None:
    records = (parse(line.decode()) for line in reversed(text.rsplit(b"\n", _MOST_DIVIDERS)[-_MOST_DIVIDERS:]) if line)
    return next((record for record in records if record.pid is not None and record.tag), None)


def _filled_in(line: str, above: Record) -> tuple[str, Record]:
    """The line, and the entry that it belongs to."""
    if line.startswith(_STUDIO_INDENT):
        return _studio_line(above._replace(message=line.lstrip(" "))) if above.tag else line, above
    record = parse(line)
    if record.pid is not None and not record.tag and above.tag:
        record = record._replace(tag=above.tag, package=record.package or above.package)
        line = _studio_line(record)
    return line, record if record.pid is not None and record.tag else above


def _studio_line(record: Record) -> str:
    columns = f"{record.pid:5}-{record.tid or 0:<5} {record.tag:23} {record.package:35}"
    return f"{record.time} {columns}  {record.level}  {record.message}".lstrip()
