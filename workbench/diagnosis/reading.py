"""Works out all that one line tells, and remembers it, since a log says the same things over and over."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache

from workbench.diagnosis import context, placement
from workbench.diagnosis.catalogue import Scope
from workbench.diagnosis.context import Setting
from workbench.diagnosis.matcher import Match, is_echo, matcher, record_of
from workbench.logs.formats import RUN_TAG, Record
from workbench.logs.patterns import Pattern, escape

LINE_REACH = 1_000
"""Of a long line, only this many bytes on either side of its first known message are read."""

FLOOD = 50
"""After this many lines that differ only in their numbers, no number matters but the error code."""

_MOST_REMEMBERED = 20_000
_DIGITS = b"0123456789abcdef "
_TIME_AND_PID = re.compile(rb"(?:[\d-]+ [\d:.]+ +|[VDIWEF]/[^(\n]*\( *)(\d+)|\[[\d. ]+\]|")
_ERROR_CODE = re.compile(rb"(?:rror|err|ailed|code|status)[ :=,]+(-?[0-9]\w*)")
_MAY_HOLD_A_CODE = re.compile(r"err|fail|status|code|open|creat|execut|exit|signal", re.IGNORECASE)
_PACKAGE = re.compile(r"[a-z]\.(?!c[cp]?p?:)[a-z]")
_REPORTERS = {"adsprpc", "DEBUG", "kernel", "lowmemorykiller"}
"""Under these tags, one process reports what happened to another."""


@dataclass(frozen=True, eq=False)
class Reading:
    """What one line tells."""

    match: Match | None
    pid: int | None
    """The process that the line is about, if it says."""
    runtime: str | None
    settings: frozenset[Setting]
    from_runtime: bool
    """Whether the line is a program's own output, or names a runtime."""
    shown: bool
    """Whether it belongs in the default view."""
    places_weights: bool
    numbers_matter: bool
    """False if the same words would mean the same with any other numbers."""


class Reader:
    """Reads lines, within a bounded memory of those before."""

    def __init__(self) -> None:
        self._readings: dict[Hashable, Reading] = {}
        self._counts: Counter[Hashable] = Counter()

    def read(self, line: bytes) -> tuple[Reading, bool]:
        """What the line tells, and whether that had to be worked out afresh."""
        stamp = _TIME_AND_PID.match(line)
        assert stamp
        text = line[stamp.end() :]
        wording = (stamp[1], text.translate(None, _DIGITS))
        if known := self._readings.get(wording):
            return known, False
        flooding = self._counts[wording] >= FLOOD
        key = (wording, *_ERROR_CODE.findall(text)) if flooding else (wording, text, None)
        if known := self._readings.get(key):
            return known, False
        if len(self._readings) >= _MOST_REMEMBERED:
            self._readings.clear()
            self._counts.clear()
        self._counts[wording] += 1
        reading = read_line(within_reach(line).decode(errors="replace"))
        self._readings[key if reading.numbers_matter else wording] = reading
        return reading, True


def read_line(line: str) -> Reading:
    record, match = record_of(line), matcher().match(line)
    runtime = context.runtime_in(line)
    from_runtime = record.tag in ("", RUN_TAG) or runtime is not None
    if match and match.rule.scope is Scope.EVERYDAY and not (from_runtime or _is_no_bystander(record, line)):
        match = None
    if match and match.loose and not _is_a_runtimes_own(record):
        match = None
    named = _npu_and_gpu().found_in(line.encode(errors="replace"))
    for_others = match is not None and match.rule.scope is Scope.RUNTIME and not from_runtime
    return Reading(
        match,
        None if record.tag in _REPORTERS else record.pid,
        None if is_echo(record) else runtime,
        context.settings_in(line) if (from_runtime or match) and not is_echo(record) else frozenset(),
        from_runtime,
        shown=(named or (match is not None and not for_others)) and not is_echo(record),
        places_weights=any(text in line for text in placement.LITERALS) and not is_echo(record),
        numbers_matter=bool(match or _MAY_HOLD_A_CODE.search(line) or matcher().has_anchor(line)),
    )


def within_reach(line: bytes) -> bytes:
    """The part of a line that is read."""
    if len(line) <= 2 * LINE_REACH:
        return line
    start = max(0, matcher().known_words.pattern.start_in(line) - LINE_REACH)
    return line[start : start + 2 * LINE_REACH]


def _is_no_bystander(record: Record, line: str) -> bool:
    """Whether a process died of what the line says, or the line names something that runtimes use."""
    return record.level == "F" or record.tag == "AndroidRuntime" or context.concerns_a_runtime(line)


def _is_a_runtimes_own(record: Record) -> bool:
    """Whether a runtime wrote the line. A package's name does not show that, since Android logs much about each app."""
    signs = (record.tag, *record.message.split()[:2])
    return record.tag in ("", RUN_TAG) or any(
        context.runtime_in(sign) is not None for sign in signs if not _PACKAGE.search(sign)
    )


@cache
def _npu_and_gpu() -> Pattern:
    return Pattern(*map(escape, context.NPU_AND_GPU_WORDS), *context.NPU_AND_GPU_EXPRESSIONS)
