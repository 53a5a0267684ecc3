"""Findings: what is wrong and how to fix it, whether a check saw it before a run or a log showed it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from workbench.setups.setup import Setup
from workbench.text import counted


class Severity(StrEnum):
    ERROR = "error"
    """Certain to fail. Only an error blocks."""
    WARNING = "warning"
    """There is evidence that it will probably fail."""
    NOTE = "note"
    """Could not be checked, or is worth knowing."""

    @property
    def symbol(self) -> str:
        return {"error": "✗", "warning": "!", "note": "i"}[self]


@dataclass(frozen=True)
class Remedy:
    """A fix that one key applies: the same setup, corrected."""

    label: str
    setup: Setup


@dataclass(frozen=True)
class Finding:
    cause: str
    """An id from the catalogue in assets/causes."""
    severity: Severity
    title: str
    """A headline that stands alone."""
    evidence: tuple[str, ...] = ()
    fix: str = ""
    command: str | None = None
    """A command to copy, where the fix is one."""
    remedy: Remedy | None = field(default=None, hash=False)
    consequences: tuple[str, ...] = ()
    """Log lines that only follow from this cause."""
    candidates: tuple[str, ...] = ()
    """Cause ids, likeliest first, where the evidence cannot decide between them."""
    lines: tuple[int, ...] = ()
    """Where the evidence is in its log, counted from 1."""
    check: str = ""
    """How to decide between the candidates."""
    occurrences: int = 1
    """How many times the log reports it."""
    analysis: tuple[str, ...] = ()
    """What Workbench works out from the evidence, such as a crash's trace and arithmetic."""
    unchecked: bool = False
    """Whether it is a note that something could not be looked at."""
    component: str | None = None
    """Who reported it in a log, such as QNN or llama.cpp."""
    stage: str | None = None
    """How far the run had come: link, session, skel, context or execute."""
    setting: str | None = None
    """Where the log shows that the program ran, for which the fix was chosen."""

    def details(self) -> list[tuple[str, str]]:
        """The labelled rows under the headline, as every view shows them."""
        rows = [("" if index else "evidence", line) for index, line in enumerate(self.evidence)]
        if self.consequences:
            rows.append(("", f"+ {counted(len(self.consequences), 'more line')} of the same failure"))
        if self.occurrences > 1:
            rows.append(("", f"seen {self.occurrences:,} times"))
        rows += [("" if index else "analysis", line) for index, line in enumerate(self.analysis)]
        rows += [("may be", ", ".join(self.candidates)), ("check", self.check)]
        rows += [("fix", self.fix), ("command", self.command or "")]
        return [(label, text) for label, text in rows if text]


def could_not_check(
    cause: str, what: str, evidence: tuple[str, ...], fix: str = "", command: str | None = None
) -> Finding:
    """A note that `what` could not be looked at. It never blocks: unreadable is not absent."""
    return Finding(cause, Severity.NOTE, f"Could not check {what}", evidence, fix, command, unchecked=True)


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.severity is Severity.ERROR for finding in findings)


def faults(findings: Iterable[Finding]) -> list[Finding]:
    """The errors and warnings."""
    return [finding for finding in findings if finding.severity is not Severity.NOTE]


def tally(findings: Iterable[Finding]) -> str:
    """Count findings by severity, as in "2 errors, 1 note"."""
    severities = [finding.severity for finding in findings]
    return ", ".join(counted(severities.count(each), each) for each in Severity if each in severities)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


def settle(from_log: Iterable[Finding], checked: Iterable[Finding]) -> list[Finding]:
    """Replace each undecided finding with a checked one that is among its candidates. Its lines fold under that.

    Where a log cannot tell which of several causes it is, a check of the files often can.
    """
    problems = [finding for finding in worst_first(checked) if finding.severity is not Severity.NOTE]
    return [_settled(finding, problems) for finding in from_log]


def _settled(undecided: Finding, problems: list[Finding]) -> Finding:
    answer = next((problem for problem in problems if problem.cause in undecided.candidates), None)
    if answer is None:
        return undecided
    return replace(
        answer,
        severity=undecided.severity,
        consequences=undecided.evidence + undecided.consequences,
        lines=undecided.lines,
    )
