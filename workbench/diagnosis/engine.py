"""Diagnosis of a log that is read in pieces: live, after a run or from a file."""

import itertools
import re
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from workbench.diagnosis.answers import AnswerReader
from workbench.diagnosis.cascade import Sighting, fold, withdraws
from workbench.diagnosis.catalogue import Cause, Role, Rule, causes
from workbench.diagnosis.crash_dump import CrashReader
from workbench.diagnosis.crash_report import CRASH, describe
from workbench.diagnosis.matcher import Match, matcher
from workbench.diagnosis.placement import LITERALS, PlacementReader
from workbench.findings import Finding
from workbench.job import Job
from workbench.logs.files import read_chunks
from workbench.logs.formats import SIMULATED, parse
from workbench.logs.lines import count_lines
from workbench.text import sanitize

if TYPE_CHECKING:
    from workbench.diagnosis.symbols import Skel

LINE_REACH = 1_000
"""Of a longer line, only this many bytes on either side of a known message are read."""
_LABEL_REACH = 4_096
_FLOOD = 200
_KEPT_OF_EACH = 12
_MOST_KINDS_FOR_A_RULE = 24
_MOST_REMEMBERED = 4_096
_PLACEMENT = re.compile("|".join(LITERALS).encode())
_STAMP = b"0123456789-:.[] "

_Line = tuple[int, int, bytes]
"""Its number, where it starts in its chunk, and its text."""


@dataclass(frozen=True)
class Mark:
    kind: Literal["evidence", "consequence", "harmless"]
    note: str


class _Floods:
    """Gives lines that differ only in handles and addresses one key, so that they are matched once."""

    _ERROR_CODE = re.compile(rb"(?:rror|err|ailed|code)[ :=,]+(-?[0-9]\w*)")

    def __init__(self) -> None:
        self._counts: dict[bytes, int] = {}

    def key(self, line: bytes) -> Hashable | None:
        """None until the wording has become a flood. From then on no number matters but the error code."""
        wording = line.translate(None, b"0123456789abcdef ")
        count = self._counts.get(wording, 0)
        if count >= _FLOOD:
            return wording, *self._ERROR_CODE.findall(line)
        if len(self._counts) >= _MOST_REMEMBERED:
            self._counts.clear()
        self._counts[wording] = count + 1
        return None


class Diagnoser:
    """Its memory is bounded, however much it is fed. One thread may feed it while others read."""

    def __init__(self, skels: Sequence["Skel"] = ()) -> None:
        self._matcher = matcher()
        self._lock = threading.Lock()
        self._line_number = 1
        self._floods = _Floods()
        self._flooded = False
        self._remembered: dict[Hashable, tuple[Match, list[Sighting]] | None] = {}
        self._sightings: dict[Rule, dict[tuple[str, ...], list[Sighting]]] = {}
        self._crashes = CrashReader()
        self._crash_rules = set(causes()[CRASH].evidence)
        self._placement = PlacementReader()
        self._answers = AnswerReader()
        self.simulated = False
        """Whether the log says that it comes from a practice device."""
        self._skels = skels
        self._outcome: tuple[list[Finding], dict[int, Mark]] | None = None

    def feed(self, chunk: bytes) -> None:
        """Take the next whole lines, as UTF-8."""
        with self._lock:
            self.simulated = self.simulated or SIMULATED in chunk[:_LABEL_REACH]
            if self._answers.feed(chunk, self._line_number):
                self._outcome = None
            if self._crashes.resume(chunk, self._line_number):
                self._outcome = None
            first, matched = self._line_number, 0
            for number, start, line in self._every_line(chunk) if self._flooded else self._candidate_lines(chunk):
                match = self._read(number, line)
                if match is None:
                    self._read_placement(number, line)
                    continue
                matched += 1
                if match.rule in self._crash_rules:
                    self._crashes.begin(chunk, start, number)
            self._flooded = matched > max(_FLOOD, 0.9 * (self._line_number - first))

    def findings(self) -> list[Finding]:
        """Root causes, worst first."""
        return self._resolved()[0]

    def mark(self, number: int, line: str) -> Mark | None:
        """What the line with this number, counted from 1, means for the findings."""
        marks = self._resolved()[1]
        if number in marks:
            return marks[number]
        match = self._matcher.match(line[: 2 * LINE_REACH])
        if match is None:
            return None
        # Repeats are counted and not kept. The last of them stands for the rest.
        alike = self._sightings.get(match.rule, {}).get(_kind(match))
        if alike and alike[-1].since and (alike[-1].since <= number <= alike[-1].number):
            return marks.get(alike[-1].number) or _harmless(match)
        return _harmless(match)

    def _every_line(self, chunk: bytes) -> Iterator[_Line]:
        """In a flood, searching for the lines that matter takes longer than reading them all."""
        *lines, unfinished = chunk.split(b"\n")
        if unfinished or max(map(len, lines), default=0) > LINE_REACH:
            return self._candidate_lines(chunk)
        first, self._line_number = self._line_number, self._line_number + len(lines)
        starts = itertools.accumulate((len(line) + 1 for line in lines), initial=0)
        return zip(itertools.count(first), starts, lines)

    def _candidate_lines(self, chunk: bytes) -> Iterator[_Line]:
        view, counted_to, end = memoryview(chunk), 0, -1
        for offset in self._matcher.candidates(chunk):
            if offset < end:
                continue
            earliest = max(offset - LINE_REACH, 0)
            start = chunk.rfind(b"\n", earliest, offset) + 1 or earliest
            end = chunk.find(b"\n", offset, offset + LINE_REACH)
            end = end if end >= 0 else offset + LINE_REACH
            self._line_number += count_lines(view[counted_to:start])
            counted_to = start
            yield self._line_number, start, chunk[start:end]
        self._line_number += count_lines(view[counted_to:])

    def _read(self, number: int, line: bytes) -> Match | None:
        message: Hashable = line.lstrip(_STAMP)
        if message not in self._remembered:
            message = self._floods.key(line) or message
        if message not in self._remembered:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            match = self._matcher.match(line.decode(errors="replace"))
            wanted = match and match.role is not Role.HARMLESS
            self._remembered[message] = (match, self._alike(match)) if match and wanted else None
        if not (known := self._remembered[message]):
            return None
        match, alike = known
        if match.role is Role.RECOVERY:
            self._withdraw(match, number)
            return match
        self._outcome = None
        if len(alike) < _KEPT_OF_EACH:
            alike.append(Sighting(match, number, _message(line)))
        else:
            last = alike[-1]
            last.count, last.since, last.number = last.count + 1, last.since or last.number, number
        return match

    def _read_placement(self, number: int, line: bytes) -> None:
        if _PLACEMENT.search(line):
            self._placement.read(number, _message(line))
            self._outcome = None

    def _withdraw(self, recovery: Match, number: int) -> None:
        assert recovery.cause
        for rule in self._sightings.keys() & _withdrawn_by(recovery.cause, recovery.rule):
            for alike in filter(None, self._sightings[rule].values()):
                alike[:] = [seen for seen in alike if not withdraws(recovery, number, seen)]
                self._outcome = None

    def _alike(self, match: Match) -> list[Sighting]:
        kinds = self._sightings.setdefault(match.rule, {})
        full = len(kinds) >= _MOST_KINDS_FOR_A_RULE and _kind(match) not in kinds
        return kinds.setdefault(() if full else _kind(match), [])

    def _resolved(self) -> tuple[list[Finding], dict[int, Mark]]:
        with self._lock:
            if self._outcome is None:
                self._outcome = self._resolve()
            return self._outcome

    def _resolve(self) -> tuple[list[Finding], dict[int, Mark]]:
        findings: list[Finding] = []
        marks: dict[int, Mark] = {}
        for incident in fold(seen for kinds in self._sightings.values() for alike in kinds.values() for seen in alike):
            finding = incident.finding()
            crashes = self._crashes.distinct() if finding.cause == CRASH else []
            found = [describe(crash, finding, self._skels) for crash in crashes] or [finding]
            follows = Mark("consequence", f"Follows from: {found[0].title}")
            marks |= {seen.number: follows for seen in incident.followed_by}
            marks |= {seen.number: Mark("evidence", found[0].title) for seen in incident.shown_by}
            findings += found
        for extra in (self._placement.finding(), self._answers.finding):
            if extra and all(extra.cause != other.cause for other in findings):
                findings.append(extra)
        marks |= {number: Mark("evidence", finding.title) for finding in findings for number in finding.lines}
        return findings, marks


def diagnose(data: bytes) -> list[Finding]:
    diagnoser = Diagnoser()
    diagnoser.feed(data)
    return diagnoser.findings()


def diagnose_files(paths: Iterable[Path | str], skels: Sequence[Path], job: Job) -> list[Finding]:
    """The files count as one log, so that a logcat can explain a program's output. "-" is stdin."""
    diagnoser = Diagnoser([_open_skel(path) for path in skels])
    for path in paths:
        for chunk in read_chunks(path, job):
            diagnoser.feed(chunk)
    label = causes()["simulated-log"]
    return diagnoser.findings() + [Finding(label.id, label.severity, label.title)] * diagnoser.simulated


@cache
def _withdrawn_by(cause: Cause, recovery: Rule) -> frozenset[Rule]:
    cleared = [cause, *(causes()[other] for other in recovery.explains or ())]
    return frozenset(rule for cause in cleared for rule in cause.symptom + cause.hint)


def _open_skel(path: Path) -> "Skel":
    from workbench.diagnosis.symbols import Skel  # pyelftools is slow to import

    return Skel(path)


def _harmless(match: Match) -> Mark | None:
    """A hint that no failure has confirmed is harmless too."""
    return Mark("harmless", match.rule.note) if match.rule.note else None


def _message(line: bytes) -> str:
    return parse(sanitize(line.decode(errors="replace"))).message.strip()


def _kind(match: Match) -> tuple[str, ...]:
    return (match.pattern, match.subject or "")
