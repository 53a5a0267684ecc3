"""A device's log: what it holds now, what one run added to it, and following it through lost connections.

Nothing here relies on clocks, which a reboot sets back. A place in the log is known by the lines before it.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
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
_RECENT_LINES = 50_000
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
    recent: tuple[str, ...] | None = None
    """For a log that may be far larger than a run adds to it."""


def _last_lines_of(script: str) -> tuple[str, ...]:
    return ("sh", "-c", f"{script} | tail -n {_TAIL_LINES}")


def _file_reader(path: str) -> _Reader:
    def tail(*flags: str) -> tuple[str, ...]:
        return ("tail", "-n", *flags, path)

    return _Reader(("cat", path), tail("+1", "-F"), tail(str(_TAIL_LINES)), tail(str(_RECENT_LINES)))


_LOGCAT = ("logcat", "-v", "threadtime")
_JOURNAL = ("journalctl", "--boot", "--quiet", "--no-pager", "--output=short-precise")
_ANDROID = _Reader((*_LOGCAT, "-d"), _LOGCAT, (*_LOGCAT, "-t", str(_TAIL_LINES)))
_SYSTEMD = _Reader(
    _JOURNAL,
    (*_JOURNAL, "--follow", "--no-tail"),
    (*_JOURNAL, f"--lines={_TAIL_LINES}"),
    (*_JOURNAL, f"--lines={_RECENT_LINES}"),
)
# BusyBox's dmesg cannot follow, so it is asked again each second.
_FOLLOW_KERNEL = "dmesg -w || while dmesg; do sleep 1; done | awk '!seen[$0]++ { print; fflush() }'"
_KERNEL = _Reader(("dmesg",), ("sh", "-c", _FOLLOW_KERNEL), _last_lines_of("dmesg"))
_WITHOUT_SYSTEMD = (
    _Reader(("logread",), ("logread", "-F"), _last_lines_of("logread")),
    _file_reader("/var/log/messages"),
    _file_reader("/var/log/syslog"),
    _KERNEL,
)
"""In the order that they are tried."""


class NoLog(WorkbenchError):
    """The device has no system log that can be read."""

    def __init__(self, serial: str) -> None:
        super().__init__(
            f"{serial} has no logcat, and no journal, syslog or kernel log that this user may read",
            "On Linux, the group adm may read them: run `sudo usermod -aG adm $USER` there. "
            "What a runtime prints is still shown and diagnosed, and a saved log can be opened as a file.",
        )


class State(StrEnum):
    """What a capture is doing, in words for the user."""

    FOLLOWING = "following"
    WAITING = "waiting for the device"
    NO_LOG = "no system log"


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
    """Return the place where the log ends now."""
    try:
        return _end_of_log(device)
    except (NoLog, Refused):
        return Mark(None)


def since(device: Device, mark: Mark) -> bytes:
    """Return what the device logged after the mark, and nothing older. Empty if its log cannot be read."""
    if mark.reader is None:
        return b""
    argv = mark.reader.recent or mark.reader.dump
    if mark.reader == _ANDROID and (last := _last_logcat_time(mark.tail)):
        argv = (*_LOGCAT, "-t", last)  # Only to keep the rest of a large buffer off the cable.
    try:
        return _after(mark, b"".join(_read(device, argv, Job(), _DUMP_SECONDS)))[0]
    except (Refused, DeviceTimeout):
        return b""


def dump(device: Device, job: Job) -> Iterator[bytes]:
    """Return all that the log holds now, and the kernel's too if a Linux log lacks it. Raises NoLog."""
    reader = _reader(device, job)
    chunks = _read(device, reader.dump, job, _DUMP_SECONDS)
    return chunks if reader in (_ANDROID, _KERNEL) else _with_kernel(chunks, device, job)


def _with_kernel(chunks: Iterator[bytes], device: Device, job: Job) -> Iterator[bytes]:
    has_kernel = False
    for chunk in chunks:
        has_kernel = has_kernel or b" kernel: " in chunk
        yield chunk
    if not has_kernel:
        with suppress(Refused):
            yield from _read(device, _KERNEL.dump, job, _DUMP_SECONDS)


class Capture:
    """Follows one device. Each line comes once, however often the connection or the following ends."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._place = Mark(None)
        self._lost_at: float | None = None

    def follow(self, job: Job) -> Iterator[bytes | State]:
        """Yield what the log holds and then each new line, until the job is cancelled. Raises NoLog."""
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
    """Find the device's log and its last lines. That takes one round trip, or two without logcat and systemd."""
    logcat = Run(_ANDROID.tail)
    answers = device.ask(logcat, Run(_SYSTEMD.tail), job=job)
    try:
        answer = answers[logcat]
    except Refused as refusal:
        if refusal.reason is not Reason.MISSING:
            raise
    else:
        if answer.exit_code:
            raise Refused(logcat.argv[0], Reason.FAILED, answer.stderr.strip())
        return _mark_after(_ANDROID, answer.stdout)
    for reader in (_SYSTEMD, *_WITHOUT_SYSTEMD):
        if Run(reader.tail) not in answers:
            answers = device.ask(*(Run(each.tail) for each in _WITHOUT_SYSTEMD), job=job)
        if (found := answers.get(Run(reader.tail))) and not found.exit_code and found.stdout:
            return _mark_after(reader, found.stdout)
    raise NoLog(device.serial)


def _mark_after(reader: _Reader, last_lines: str) -> Mark:
    tail = b"".join(lines.chunks([last_lines.encode(errors="replace")], unfinished=False))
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
    """Return the part of a log that follows the mark, and whether it is certain that none of that was dropped."""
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
    """Leave out the lines of `held`, which have been seen: a follower starts with all that the log holds."""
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
