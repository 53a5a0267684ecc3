"""Where a log cannot tell which of several causes it is, a check of the files can."""

from collections.abc import Iterable
from dataclasses import replace

from workbench.findings import Finding, Severity, worst_first


def settle(from_log: Iterable[Finding], checked: Iterable[Finding]) -> list[Finding]:
    """Replace each undecided finding with a checked one that is among its candidates. Its lines fold under that."""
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
