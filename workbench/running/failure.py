"""Why a launch failed. There is always an answer, if only how the process ended."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.device import memory_guard
from workbench.device.protocol import Device
from workbench.diagnosis.catalogue import causes
from workbench.diagnosis.settle import settle
from workbench.findings import Finding, Severity, has_error, worst_first
from workbench.logs import capture, lines
from workbench.planning.plan import Plan

# The device's numbers, which are not the host's on every host.
_SIGNALS = {1: "SIGHUP", 2: "SIGINT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE"}
_SIGNALS |= {9: "SIGKILL", 11: "SIGSEGV", 13: "SIGPIPE", 15: "SIGTERM", 31: "SIGSYS"}
_SIGNAL_BASE = 128
_LAST_LINES = 4
_ENDED_FOR_MEMORY = "The device was about to run out of memory, so Workbench ended the program"
_ALSO_SUSPECTS = {"dsp-memory": ("powerserve-build-options",)}
"""PowerServe's dummy buffer takes the DSP's memory before any model does."""
_CHECKED_DSP_FILES = {"skel-not-found", "dsp-dependency-missing", "stub-skel-mismatch"}


def in_logs(log: Sequence[str], system_log: bytes = b"") -> list[Finding]:
    from workbench.diagnosis.engine import diagnose  # Slow to load, and a run that works has no use for it.

    return diagnose(b"".join(lines.chunks(["".join(f"{line}\n" for line in log).encode()])) + system_log)


def explain(
    device: Device, plan: Plan, log: Sequence[str], mark: capture.Mark, end: int | Finding | None
) -> list[Finding]:
    """From the program's log and the system's since the mark; where they cannot tell, from the plan's checks.

    `end` is its exit code, or Workbench's reason for ending it.
    """
    settled = settle(in_logs(log, capture.since(device, mark)), plan.findings)
    findings = [_narrowed(finding, plan) for finding in settled]
    last_lines = tuple(line for line in log if line.strip())[-_LAST_LINES:]
    ending = (
        replace(end, evidence=(*end.evidence, *last_lines)) if isinstance(end, Finding) else _ending(end, last_lines)
    )
    for index, finding in enumerate(findings):
        if finding.cause == ending.cause:
            findings[index] = ending if ending.title == _ENDED_FOR_MEMORY else replace(finding, severity=Severity.ERROR)
    named = {finding.cause for finding in findings}
    if ending.cause not in named and (ending.cause != "runtime-failed" or not has_error(findings)):
        findings.append(ending)
    return worst_first([*findings, *(finding for finding in plan.findings if finding.cause not in named)])


def as_warning(finding: Finding) -> Finding:
    """For what should have been fatal, and was not."""
    return replace(finding, severity=Severity.WARNING) if finding.severity is Severity.ERROR else finding


def _narrowed(finding: Finding, plan: Plan) -> Finding:
    """No check found the fault. What a check could not see becomes likelier, and what it passed is ruled out."""
    candidates = finding.candidates or _ALSO_SUSPECTS.get(finding.cause, ())
    unseen = next((note for note in plan.findings if note.cause in candidates), None)
    if unseen:
        return replace(
            finding,
            evidence=(*finding.evidence, f"The setup's check left one doubt: {unseen.title}"),
            fix=unseen.fix or finding.fix,
            remedy=unseen.remedy,
            candidates=tuple(dict.fromkeys((unseen.cause, *(finding.candidates or (finding.cause,))))),
        )
    left = tuple(cause for cause in finding.candidates if cause not in _CHECKED_DSP_FILES)
    if not left or left == finding.candidates or not any(root.side == "DSP" for root in plan.tree):
        return finding
    passed = "The setup's check found the staged skel, and all that it needs, in order."
    return replace(finding, evidence=(*finding.evidence, passed), fix=causes()[left[0]].fix, candidates=left)


def _ending(exit_code: int | None, last_lines: tuple[str, ...]) -> Finding:
    signal = _SIGNALS.get((exit_code or 0) - _SIGNAL_BASE)
    smaller = "Use a smaller model, quantisation or context, or close other apps."
    if signal == "SIGKILL" and (said := tuple(line for line in last_lines if memory_guard.MESSAGE in line)):
        return Finding("out-of-memory", Severity.ERROR, _ENDED_FOR_MEMORY, said, smaller)
    if signal == "SIGKILL":
        return Finding(
            "out-of-memory",
            Severity.ERROR,
            "The program was killed, probably for lack of memory",
            ("It ended with SIGKILL, which Workbench did not send. The kernel sends it when memory runs out.",),
            smaller,
            candidates=("out-of-memory", "runtime-failed"),
        )
    if signal == "SIGILL":
        return Finding(
            "illegal-instruction",
            Severity.ERROR,
            "The program uses an instruction that this CPU does not have",
            ("It ended with SIGILL.",),
            "Build it again with a -march that names only the CPU features that `workbench devices` lists.",
        )
    if signal:
        title = f"The program was ended by {signal}"
    elif exit_code:
        title = f"The program failed with exit code {exit_code}"
    else:
        title = "The program gave no answer"
    fix = "No known cause is in its output (--verbose shows a runtime's). Read the device's log with `workbench logs`."
    return Finding("runtime-failed", Severity.ERROR, title, last_lines, fix)
