"""A device's log: what it holds now, what one run added to it, and following it through lost connections.

Nothing here relies on clocks, which a reboot sets back. A place in the log is known by the lines before it.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain, repeat
from typing import cast

from workbench.device.protocol import Command, Device
from workbench.device.requests import Reason, Refused, Run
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
    NO_LOG = "no logcat"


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
    try:
        return _end_of_log(device)
    except (NoLog, Refused):
        return Mark(None)


def since(device: Device, mark: Mark) -> bytes:
    """What the device logged after the mark, and nothing older. Empty if its log cannot be read."""
    if mark.reader is None:
        return b""
    argv = mark.reader.dump
    if mark.reader == _ANDROID and (last := _last_logcat_time(mark.tail)):
        argv = (*_LOGCAT, "-t", last)  # Only to keep the rest of a large buffer off the cable.
    try:
        return _after(mark, b"".join(_read(device, argv, Job(), _DUMP_SECONDS)))[0]
    except (Refused, DeviceTimeout):
        return b""


def dump(device: Device, job: Job) -> Iterator[bytes]:
    """All that the log holds now. Raises NoLog."""
    return _read(device, _reader(device, job).dump, job, _DUMP_SECONDS)


class Capture:
    """Follows one device. Each line comes once, however often the connection or the following ends."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._place = Mark(None)
        self._lost_at: float | None = None

    def follow(self, job: Job) -> Iterator[bytes | State]:
        """What the log holds and then each new line, until the job is cancelled. Raises NoLog."""
        delays = chain(_RETRY_SECONDS, repeat(_RETRY_SECONDS[-1]))
        while True:
            try:
                yield from self._follow_once(job)
            except (NoDevice, DeviceTimeout, Refused):
                pass
            finally:
                if self._place.reader and self._lost_at is None:
                    self._lost_at = time.monotonic()
                    delays = chain(_RETRY_SECONDS, repeat(_RETRY_SECONDS[-1]))
            yield State.WAITING
            job.sleep(next(delays))

    def _follow_once(self, job: Job) -> Iterator[bytes | State]:
        reader, held = self._place.reader or _reader(self.device, job), b""
        if self._lost_at is None:
            self._place = Mark(reader)
        else:
            held = b"".join(_read(self.device, reader.dump, job, _DUMP_SECONDS, unfinished=False))
            missed, whole = _after(self._place, held)
            notice = _gap_notice(time.monotonic() - self._lost_at, whole)
            self._place, self._lost_at = Mark(reader).advanced(held), None
            yield notice + missed
        yield State.FOLLOWING
        for chunk in _without(held, _read(self.device, reader.follow, job, unfinished=False)):
            self._place = self._place.advanced(chunk)
            yield chunk


def _end_of_log(device: Device, job: Job | None = None) -> Mark:
    logcat, journal = Run(_ANDROID.tail), Run(_LINUX.tail)
    answers = device.ask(logcat, journal, job=job)
    try:
        reader, answer = _ANDROID, answers[logcat]
    except Refused as refusal:
        if refusal.reason is not Reason.MISSING:
            raise
        if not (found := answers.get(journal)) or found.exit_code or not found.stdout:
            raise NoLog(device.serial) from None
        reader, answer = _LINUX, found
    if answer.exit_code:
        raise Refused(reader.tail[0], Reason.FAILED, answer.stderr.strip())
    tail = b"".join(lines.chunks([answer.stdout.encode(errors="replace")], unfinished=False))
    return Mark(reader, _DIVIDER.sub(b"", tail))


def _reader(device: Device, job: Job) -> _Reader:
    return cast(_Reader, _end_of_log(device, job).reader)


def _read(
    device: Device, argv: tuple[str, ...], job: Job, deadline: float | None = None, *, unfinished: bool = True
) -> Iterator[bytes]:
    with device.start(Command(argv)) as process, job.on_cancel(process.stop):
        pieces = (output.data for output in process.output(deadline) if output.stream == "stdout")
        for chunk in lines.chunks(pieces, unfinished=unfinished):
            yield _DIVIDER.sub(b"", chunk) if b"--------- " in chunk else chunk
    if process.exit_code:
        raise Refused(argv[0], Reason.FAILED, f"exit code {process.exit_code}")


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


def _without(held: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A follower starts with all that the log holds, which has been seen."""
    seen = Counter(map(hash, held.splitlines(keepends=True)))
    last = hash(held[held.rfind(b"\n", 0, -1) + 1 :])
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
