"""A device's log: what it holds now, what one run added to it, and following it through lost connections.

Nothing here relies on clocks, which a reboot sets back. A place in the log is known by the lines before it.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from workbench.device.protocol import Command, Device
from workbench.device.requests import Run
from workbench.errors import DeviceTimeout, NoDevice, WorkbenchError
from workbench.job import Job
from workbench.logs import lines
from workbench.logs.formats import NOTICE, parse
from workbench.text import duration

_TAIL_LINES = 200
_TAIL_BYTES = 65_536
_DUMP_SECONDS = 120
_RETRY_SECONDS = (0.2, 0.5, 1.0, 2.0)
# These are logcat's own, and it puts them in other places each time that it is asked.
_DIVIDER = re.compile(rb"^--------- (?:beginning of|switch to) \w+\n", re.MULTILINE)


@dataclass(frozen=True)
class _Reader:
    """The commands that read one kind of system log."""

    dump: tuple[str, ...]
    follow: tuple[str, ...]
    tail: tuple[str, ...]


_LOGCAT = ("logcat", "-v", "threadtime")
_JOURNAL = ("journalctl", "--boot", "--quiet", "--no-pager", "--output=short-precise")
_ANDROID = _Reader((*_LOGCAT, "-d"), _LOGCAT, (*_LOGCAT, "-t", str(_TAIL_LINES)))
_LINUX = _Reader(_JOURNAL, (*_JOURNAL, "--follow", "--no-tail"), (*_JOURNAL, f"--lines={_TAIL_LINES}"))


class NoLog(WorkbenchError):
    def __init__(self, serial: str) -> None:
        super().__init__(
            f"{serial} has no logcat, and no journal that this user may read",
            "What a runtime prints is still shown and diagnosed. A saved log can be opened as a file.",
        )


class State(StrEnum):
    FOLLOWING = "following"
    WAITING = "waiting for the device"


@dataclass(frozen=True)
class Mark:
    """A place in a device's log."""

    reader: _Reader | None
    """None on a device that has no log to read."""
    tail: bytes = b""
    """The lines just before it."""
    offset: int = 0
    """Tells equal tails apart, for as long as the device has dropped nothing."""

    def advanced(self, chunk: bytes) -> "Mark":
        tail = self.tail + chunk
        if len(tail) > _TAIL_BYTES:
            tail = tail[tail.index(b"\n", -_TAIL_BYTES) + 1 :]
        return Mark(self.reader, tail, self.offset + len(chunk))


def mark(device: Device) -> Mark:
    """Where the log ends now. One round trip."""
    requests = {reader: Run(reader.tail) for reader in (_ANDROID, _LINUX)}
    answers = device.ask(*requests.values())
    for reader, request in requests.items():
        if (answer := answers.get(request)) and answer.exit_code == 0:
            tail = b"".join(lines.chunks([answer.stdout.encode()], unfinished=False))
            return Mark(reader, _DIVIDER.sub(b"", tail))
    return Mark(None)


def since(device: Device, mark: Mark) -> bytes:
    """What the device logged after the mark, and nothing older. Empty if it has no log."""
    if mark.reader is None:
        return b""
    argv = mark.reader.dump
    if mark.reader == _ANDROID and (last := _last_logcat_time(mark.tail)):
        argv = (*_LOGCAT, "-t", last)  # Only to keep the rest of a large buffer off the cable.
    return _after(mark, b"".join(_read(device, argv, Job(), _DUMP_SECONDS)))[0]


def dump(device: Device, job: Job) -> Iterator[bytes]:
    """All that the log holds now. Raises NoLog."""
    return _read(device, _reader(device).dump, job, _DUMP_SECONDS)


def follow(device: Device, job: Job) -> Iterator[bytes | State]:
    """All that the log holds and then each new line, once, until the job is cancelled. Raises NoLog.

    A lost connection is waited out, and a notice marks the place.
    """
    place: Mark | None = None
    lost_at: float | None = None
    failures = 0
    while True:
        try:
            place = place or Mark(_reader(device))
            assert place.reader
            reader, replay = place.reader, b""
            if lost_at is not None:
                replay = b"".join(_read(device, reader.dump, job, _DUMP_SECONDS, unfinished=False))
                missed, whole = _after(place, replay)
                yield _gap_notice(time.monotonic() - lost_at, whole) + missed
                place, lost_at = Mark(reader).advanced(replay), None
            yield State.FOLLOWING
            for chunk in _without(replay, _read(device, reader.follow, job, unfinished=False)):
                place, failures = place.advanced(chunk), 0
                yield chunk
        except (NoDevice, DeviceTimeout):
            pass
        if place and lost_at is None:
            lost_at = time.monotonic()
        yield State.WAITING
        job.sleep(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])
        failures += 1


def _reader(device: Device) -> _Reader:
    if reader := mark(device).reader:
        return reader
    raise NoLog(device.serial)


def _read(
    device: Device, argv: tuple[str, ...], job: Job, deadline: float | None = None, *, unfinished: bool = True
) -> Iterator[bytes]:
    with device.start(Command(argv)) as process, job.on_cancel(process.stop):
        pieces = (output.data for output in process.output(deadline) if output.stream == "stdout")
        for chunk in lines.chunks(pieces, unfinished=unfinished):
            yield _DIVIDER.sub(b"", chunk) if b"--------- " in chunk else chunk


def _last_logcat_time(tail: bytes) -> str | None:
    found = re.match(rb"\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}(?= )", tail[tail.rfind(b"\n", 0, -1) + 1 :])
    return found[0].decode() if found else None


def _after(mark: Mark, log: bytes) -> tuple[bytes, bool]:
    """The part of a log that follows the mark, and whether it is certain that none of that was dropped."""
    if mark.offset and log.endswith(mark.tail, 0, mark.offset):
        return log[mark.offset :], True
    if (start := (b"\n" + log).find(b"\n" + mark.tail)) >= 0:
        return log[start + len(mark.tail) :], True
    # Each of logcat's buffers drops its oldest lines at its own pace, so any part of the tail may be left.
    known = Counter(line for line in mark.tail.splitlines(keepends=True) if parse(line.decode()).time)
    end = position = 0
    for line in log.splitlines(keepends=True):
        position += len(line)
        if known.get(line):
            known[line] -= 1
            end = position
    return log[end:], False


def _without(replay: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A follower starts with all that the log holds, which has been seen."""
    seen = Counter(map(hash, replay.splitlines(keepends=True)))
    last = hash(replay[replay.rfind(b"\n", 0, -1) + 1 :])
    for chunk in chunks:
        if seen[last]:
            fresh = []
            for line in chunk.splitlines(keepends=True):
                if seen[last] and seen[hash(line)]:
                    seen[hash(line)] -= 1
                else:
                    fresh.append(line)
            chunk = b"".join(fresh)
        if chunk:
            yield chunk


def _gap_notice(seconds: float, whole: bool) -> bytes:
    outcome = "no lines were lost" if whole else "lines may be missing (a restart, or a full buffer)"
    return f"{NOTICE}capture was interrupted for {duration(seconds)}; {outcome}\n".encode()
