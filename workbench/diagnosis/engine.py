"""Diagnoses a log that is read in pieces: live, after a run or from a file."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from workbench.diagnosis import context
from workbench.diagnosis.answers import garbled_answer
from workbench.diagnosis.cascade import REACH, Incident, Sighting, fold, withdraws
from workbench.diagnosis.catalogue import CRASH, UNKNOWN, Role, Rule, Scope, Stage, causes
from workbench.diagnosis.context import Setting
from workbench.diagnosis.crash_dump import CrashReader
from workbench.diagnosis.crash_report import describe
from workbench.diagnosis.matcher import Match, matcher
from workbench.diagnosis.placement import PlacementReader
from workbench.diagnosis.reading import Reader, Reading, read_line, within_reach
from workbench.diagnosis.wording import finding_for
from workbench.findings import Finding, Severity, has_error
from workbench.job import Job
from workbench.logs.files import read_chunks
from workbench.logs.formats import SIMULATED, parse
from workbench.logs.lines import count_lines
from workbench.logs.patterns import Pattern
from workbench.text import sanitize

if TYPE_CHECKING:
    from workbench.diagnosis.symbols import Skel

OUTPUT_LIMIT = 5_000
"""After this many different lines of no interest, a program's output is read only where it has a known word."""
SEARCHED_LINES = 50_000
"""Further into a logcat, a large chunk is searched for a program's output only if it starts or ends with some."""

_OUTPUT = Pattern(
    r"^(?:[^\n 0-9VDIWEF\[]| +[^\n 0-9]|[VDIWEF][^\n/(]|\[ *[^\n 0-9]|\d+[^\n\d .:-]| *\d+\.\d+ms|\d\.\d\d\.\d"
    r"|\[\d+[-\]]|\d{4}-\d\d-\d\d [\d:]{8}(?:[, ]|[.:]\d+ \[))"
)
"""The start of a line that neither logcat nor the kernel wrote."""
_SMALL_CHUNK = 65_536
_LABEL_REACH = 4_096
_KEPT_OF_EACH = 12
_MOST_KINDS_FOR_A_RULE = 24
_MOST_PROCESSES = 4_096
_CARRIED_ON = {True: 20, False: 4}
"""A program that prints so many new lines after an error has survived it, by whether it marked the error as one."""
_LONGEST_EXCERPT = 100
"""A log of more lines that never names a runtime is another program's, so its bare errors do not count."""
_NOT_AS_ASKED = ("cpu-fallback", "garbled-output")
"""The run ended normally with these, but did not do what it was asked to."""

_Kind = tuple[str, str | None, int | None]
"""Lines are of a kind if they meet one pattern, about one file, in one process."""


@dataclass(frozen=True)
class Mark:
    """What a line means for the findings."""

    kind: Literal["evidence", "consequence", "harmless"]
    note: str


@dataclass
class _Process:
    """What the log has shown of one process. Lines with no pid count as one process."""

    runtimes: set[str] = field(default_factory=set)
    settings: set[Setting] = field(default_factory=set)
    stage: Stage | None = None


@dataclass
class _Result:
    findings: list[Finding] = field(default_factory=list)
    last_lines: list[int] = field(default_factory=list)
    """Where each finding was last seen."""
    marks: dict[int, Mark] = field(default_factory=dict)


class Diagnoser:
    """Turns lines into findings, in bounded memory. One thread may feed it while others read."""

    def __init__(self, skels: Sequence["Skel"] = (), setting: Setting | None = None) -> None:
        """`skels` give a crash its source lines. `setting` is for a caller that knows where the program ran."""
        self.simulated = False
        """Whether the log says that it comes from a simulated device."""
        self.line_number = 1
        """The number that the next line will have."""
        self._skels, self._setting = skels, setting
        self._lock = threading.Lock()
        self._reader = Reader()
        self._different_lines = 0
        self._processes: dict[int | None, _Process] = defaultdict(_Process)
        self._sightings: dict[Rule, dict[_Kind | None, list[Sighting]]] = {}
        self._in_doubt: dict[int | None, int] = {}
        """For each process that has printed a bare error, how many more lines would show that it carried on."""
        self._crashes = CrashReader()
        self._crash_rules = set(causes()[CRASH].evidence)
        self._placement = PlacementReader()
        self._garbled: Finding | None = None
        self._finished = False
        self._result: _Result | None = None

    def feed(self, chunk: bytes) -> list[int]:
        """Take the next whole lines, as UTF-8. Returns the numbers of those that belong in the default view."""
        chunk = chunk if chunk.endswith(b"\n") or not chunk else chunk + b"\n"
        with self._lock:
            self.simulated = self.simulated or SIMULATED in chunk[:_LABEL_REACH]
            if self._crashes.resume(chunk, self.line_number):
                self._result = None
            shown = []
            for number, start, line in self._lines_to_read(chunk):
                reading, fresh = self._reader.read(line)
                if fresh:
                    self._learn(reading, number, line)
                if reading.shown:
                    shown.append(number)
                if reading.places_weights:
                    self._placement.read(number, _message(line))
                    self._result = None
                if reading.match:
                    self._take(reading, reading.match, number, line)
                    if reading.match.rule in self._crash_rules:
                        self._crashes.begin(chunk, start, number)
            return shown

    def findings(self) -> list[Finding]:
        """The root causes, worst first."""
        return self._resolved().findings

    def newest_first(self) -> list[Finding]:
        """The root causes, starting with the one that the log showed last."""
        result = self._resolved()
        pairs = sorted(zip(result.last_lines, result.findings, strict=True), key=lambda pair: -pair[0])
        return [finding for _, finding in pairs]

    def failed(self) -> bool | None:
        """Whether the log shows a run that failed, or one that ended well. None if it shows neither."""
        findings = self.findings()
        if has_error(findings) or any(finding.cause in _NOT_AS_ASKED for finding in findings):
            return True
        return False if self._finished else None

    def mark(self, number: int, line: str) -> Mark | None:
        """What the line with this number, counted from 1, means for the findings."""
        marks = self._resolved().marks
        if number in marks:
            return marks[number]
        reading = read_line(within_reach(line.encode(errors="replace")).decode(errors="replace"))
        if (match := reading.match) is None:
            return None
        # Repeats are counted and not kept. The last of them stands for the rest.
        alike = self._sightings.get(match.rule, {}).get((match.pattern, match.subject, reading.pid))
        if alike and alike[-1].since and (alike[-1].since <= number <= alike[-1].number):
            return marks.get(alike[-1].number) or _harmless(match)
        return _harmless(match)

    def _lines_to_read(self, chunk: bytes) -> Iterator[tuple[int, int, bytes]]:
        """The number, offset and text of each line that is worth reading."""
        stretches = matcher().known_words.stretches(chunk)
        if self._may_hold_output(chunk):
            stretches = sorted(stretches + _OUTPUT.stretches(chunk))
        read_to = 0
        for start, end in stretches:
            if end <= read_to:
                continue
            start = max(start, read_to)
            self.line_number += count_lines(chunk[read_to:start])
            for line in chunk[start : end - 1].split(b"\n"):
                yield self.line_number, start, line
                self.line_number += 1
                start += len(line) + 1
            read_to = end
        self.line_number += count_lines(chunk[read_to:])

    def _may_hold_output(self, chunk: bytes) -> bool:
        """Whether to look for a program's own output, all of which is read, whatever its words."""
        if self._different_lines >= OUTPUT_LIMIT:
            return False
        first, last = chunk[: chunk.find(b"\n") + 1], chunk[chunk.rfind(b"\n", 0, -1) + 1 :]
        return self.line_number <= SEARCHED_LINES or len(chunk) < _SMALL_CHUNK or _OUTPUT.found_in(first + last)

    def _learn(self, reading: Reading, number: int, line: bytes) -> None:
        """Take what a line tells that its repeats would not add to."""
        if not reading.shown:
            self._different_lines += 1
        if reading.runtime is not None or reading.settings:
            if len(self._processes) >= _MOST_PROCESSES:
                del self._processes[next(iter(self._processes))]
            process = self._processes[reading.pid]
            process.runtimes.update([] if reading.runtime is None else [reading.runtime])
            process.settings.update(reading.settings)
            self._result = None
        if reading.pid in self._in_doubt and (reading.match is None or reading.match.role is Role.PROGRESS):
            self._in_doubt[reading.pid] -= 1
            if reading.match or not self._in_doubt[reading.pid]:
                del self._in_doubt[reading.pid]
                self._forget(number, lambda seen: seen.match.bare and seen.pid == reading.pid)
        if not self._garbled and (found := garbled_answer(line, number, reading.from_runtime)):
            self._garbled, self._result = found, None

    def _take(self, reading: Reading, match: Match, number: int, line: bytes) -> None:
        process = self._processes.get(reading.pid)
        in_a_runtime = reading.from_runtime or (reading.pid is not None and process and process.runtimes)
        if match.role is Role.HARMLESS or (match.rule.scope is Scope.RUNTIME and not in_a_runtime):
            return
        if match.role in (Role.PROGRESS, Role.RECOVERY):
            if match.rule.stage and (process or reading.pid is None):
                self._processes[reading.pid].stage = match.rule.stage
            if match.role is Role.RECOVERY:
                self._finished = self._finished or match.cause is causes()[UNKNOWN]
                self._forget(number, lambda seen: withdraws(match, number, reading.pid, seen))
            return
        if match.bare and match.failure and len(self._in_doubt) < _MOST_PROCESSES:
            self._in_doubt[reading.pid] = max(_CARRIED_ON[match.failure.marked], self._in_doubt.get(reading.pid, 0))
        self._result = None
        alike = self._alike(match, reading.pid)
        if len(alike) < _KEPT_OF_EACH:
            stage = match.rule.stage or (process.stage if process else None)
            alike.append(Sighting(match, number, _message(within_reach(line)), reading.pid, reading.runtime, stage))
        else:
            last = alike[-1]
            last.count, last.since, last.number = last.count + 1, last.since or last.number, number

    def _alike(self, match: Match, pid: int | None) -> list[Sighting]:
        """The kept lines of this kind. Past a limit, a rule has one list for all further kinds."""
        kinds, kind = self._sightings.setdefault(match.rule, {}), (match.pattern, match.subject, pid)
        return kinds.setdefault(kind if kind in kinds or len(kinds) < _MOST_KINDS_FOR_A_RULE else None, [])

    def _forget(self, number: int, made_good: Callable[[Sighting], bool]) -> None:
        """Forget the recent lines that the one with this number makes good."""
        for kinds in self._sightings.values():
            for alike in filter(None, kinds.values()):
                if number - alike[-1].number >= REACH:
                    continue
                kept = [seen for seen in alike if not made_good(seen)]
                if len(kept) < len(alike):
                    alike[:], self._result = kept, None

    def _resolved(self) -> _Result:
        with self._lock:
            if self._result is None:
                self._result = self._resolve()
            return self._result

    def _resolve(self) -> _Result:
        result = _Result()
        sightings = (seen for kinds in self._sightings.values() for alike in kinds.values() for seen in alike)
        unrelated = self.line_number > _LONGEST_EXCERPT and not any(each.runtimes for each in self._processes.values())
        for incident in fold(seen for seen in sightings if not (unrelated and seen.match.bare)):
            finding = finding_for(incident, *self._surroundings(incident))
            crashes = self._crashes.distinct() if finding.cause == CRASH else []
            found = [describe(crash, finding, self._skels) for crash in crashes] or [finding]
            follows = Mark("consequence", f"Follows from: {found[0].title}")
            result.marks |= {seen.number: follows for seen in incident.followed_by}
            result.marks |= {seen.number: Mark("evidence", found[0].title) for seen in incident.shown_by}
            result.findings += found
            last = max(seen.number for seen in incident.shown_by)
            result.last_lines += [max(each.lines) for each in found] if len(found) > 1 else [last]
        for extra in (self._placement.finding(), self._garbled):
            if extra and all(extra.cause != other.cause for other in result.findings):
                result.findings.append(extra)
                result.last_lines.append(max(extra.lines))
        for finding in result.findings:
            result.marks |= dict.fromkeys(finding.lines, Mark("evidence", finding.title))
        return result

    def _surroundings(self, incident: Incident) -> tuple[Setting | None, str | None]:
        """The setting and the runtime of the processes that an incident's lines are about."""
        processes = [self._processes[pid] for pid in {None, *incident.pids} if pid in self._processes]
        setting = next((each for each in Setting if any(each in process.settings for process in processes)), None)
        named = {name for process in processes for name in process.runtimes}
        return self._setting or setting, next((name for name in context.RUNTIMES if name in named), None)


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    failed: bool | None


def diagnose(data: bytes, setting: Setting | None = None) -> list[Finding]:
    diagnoser = Diagnoser(setting=setting)
    diagnoser.feed(data)
    return diagnoser.findings()


def diagnose_files(
    paths: Iterable[Path | str], skels: Sequence[Path], job: Job, setting: Setting | None = None
) -> Diagnosis:
    """Diagnose some files as one log, so that a logcat can explain a program's output. "-" is stdin."""
    diagnoser = Diagnoser([_open_skel(path) for path in skels], setting)
    for path in paths:
        for chunk in read_chunks(path, job):
            diagnoser.feed(chunk)
    label = causes()["simulated-log"]
    labels = [Finding(label.id, Severity.NOTE, label.title)] if diagnoser.simulated else []
    return Diagnosis(diagnoser.findings() + labels, diagnoser.failed())


def _open_skel(path: Path) -> "Skel":
    from workbench.diagnosis.symbols import Skel  # pyelftools is slow to import

    return Skel(path)


def _harmless(match: Match) -> Mark | None:
    """The mark of a harmless line, or of a hint that no failure has confirmed."""
    return Mark("harmless", match.rule.note) if match.rule.note else None


def _message(line: bytes) -> str:
    return parse(sanitize(line.decode(errors="replace"))).message.strip()
