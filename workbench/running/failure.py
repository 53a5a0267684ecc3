"""Finds out why a run failed. There is always an answer, if only how the process ended."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from workbench.device import supervision
from workbench.device.protocol import Device
from workbench.diagnosis.catalogue import UNKNOWN, causes
from workbench.findings import Finding, Severity, faults, has_error, settle, worst_first
from workbench.logs import capture, lines
from workbench.logs.formats import parse
from workbench.planning.plan import Plan

# The device's numbers, which are not the host's on every host.
_SIGNALS = {1: "SIGHUP", 2: "SIGINT", 4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE"}
_SIGNALS |= {9: "SIGKILL", 11: "SIGSEGV", 13: "SIGPIPE", 15: "SIGTERM", 31: "SIGSYS"}
_SIGNAL_BASE = 128
_LAST_LINES = 4
_MOST_FROM_OTHERS = 2
_CHECKED_DSP_FILES = {"skel-not-found", "dsp-dependency-missing", "stub-skel-mismatch"}

_PROCESS_NAME_LENGTH = 15
"""The kernel cuts a process's name to this."""
_ABOUT_THE_DSP = re.compile(r"dsp|fastrpc|remoteproc|q6v5", re.IGNORECASE)


def in_logs(log: Sequence[str], device_log: bytes = b"", plan: Plan | None = None) -> list[Finding]:
    """The findings in a program's output, and in what the device logged while that plan ran.

    What other processes logged gives only notes.
    """
    from workbench.diagnosis.context import Setting  # These are slow to load, and a run that works needs neither.
    from workbench.diagnosis.engine import diagnose

    output = b"".join(lines.chunks(["".join(f"{line}\n" for line in log).encode()]))
    if plan is None:
        return diagnose(output)
    own, others = _split_device_log(device_log, plan)
    setting = Setting.BOARD if plan.facts.os.value == "linux" else Setting.SHELL
    notes = [
        Finding(finding.cause, Severity.NOTE, f"Another process, during the run: {finding.title}", finding.evidence)
        for finding in faults(diagnose(others))[:_MOST_FROM_OTHERS]
    ]
    return diagnose(output + own, setting) + notes


def explain(
    device: Device, plan: Plan, log: Sequence[str], mark: capture.Mark, end: int | Finding | None
) -> list[Finding]:
    """The findings of a run that failed: from its output, the device's log since the mark, and the plan's checks.

    `end` is its exit code, or Workbench's reason for ending it. How it ended is always among what is returned.
    """
    in_log = in_logs(log, capture.since(device, mark), plan)
    findings = [_narrowed(finding, plan) for finding in settle(faults(in_log), plan.findings)]
    last_lines = tuple(line for line in log if line.strip())[-_LAST_LINES:]
    ending = (
        replace(end, evidence=(*end.evidence, *last_lines)) if isinstance(end, Finding) else _ending(end, last_lines)
    )
    findings = _with_ending(findings, ending, output_explains=has_error(in_logs(log)))
    named = {finding.cause for finding in findings}
    notes = [finding for finding in in_log if finding.severity is Severity.NOTE]
    return worst_first([*findings, *(finding for finding in plan.findings if finding.cause not in named), *notes])


def _with_ending(findings: list[Finding], ending: Finding, output_explains: bool) -> list[Finding]:
    """Add how the run ended: as a line of the finding that accounts for it, or else as a finding of its own."""
    same = next((finding for finding in findings if finding.cause == ending.cause), None)
    if same and ending.cause == "out-of-memory" and not ending.candidates:  # The memory guard is sure of it.
        return [ending if finding is same else finding for finding in findings]
    first_error = next((finding for finding in findings if has_error([finding])), None)
    account = same or (first_error if output_explains and ending.cause == UNKNOWN else None)
    if account is None:
        return [*findings, ending]
    title, aside = (ending.title, account.title) if account.cause == UNKNOWN else (account.title, ending.title)
    ended = replace(account, severity=Severity.ERROR, title=title, analysis=(*account.analysis, f"{aside}."))
    return [ended if finding is account else finding for finding in findings]


def as_warning(finding: Finding) -> Finding:
    """The finding with an error lowered to a warning, for a run that ended well in spite of it."""
    return replace(finding, severity=Severity.WARNING) if finding.severity is Severity.ERROR else finding


def _narrowed(finding: Finding, plan: Plan) -> Finding:
    """Narrow an undecided finding: what a check could not see becomes likelier, and what it passed is ruled out."""
    runtime = plan.runtime
    build_suspected = [runtime.build_cause] if runtime and finding.cause in runtime.build_may_cause else []
    candidates = finding.candidates or build_suspected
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
    """What the way in which a process ended says by itself."""
    signal = _SIGNALS.get((exit_code or 0) - _SIGNAL_BASE)
    smaller = "Use a smaller model, quantisation or context, or close other apps."
    if signal == "SIGKILL" and (said := tuple(line for line in last_lines if supervision.OUT_OF_MEMORY in line)):
        title = "The device was about to run out of memory, so Workbench ended the program"
        return Finding("out-of-memory", Severity.ERROR, title, said, smaller)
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
    return Finding(UNKNOWN, Severity.ERROR, title, last_lines, fix)


def _split_device_log(log: bytes, plan: Plan) -> tuple[bytes, bytes]:
    """Split the device's log into the lines that concern a run, and the rest.

    A process is the run's if it logs under the name of a staged file. A line of another process counts if it names
    the run's folder or one of its programs, as a crash report does, or if the DSP or its driver wrote it.
    """
    staged = {
        posixpath.basename(path) for path in (*(file.destination for file in plan.files), *plan.programs.values())
    }
    programs = [re.escape(posixpath.basename(path)[:_PROCESS_NAME_LENGTH]) for path in plan.programs.values()]
    names_the_run = re.compile("|".join([re.escape(plan.folder), *(rf"[('/=]{name}" for name in programs)]))
    parsed = [(line, parse(line.decode(errors="replace"))) for line in log.splitlines(keepends=True)]
    pids = {record.pid for _, record in parsed if posixpath.basename(record.tag) in staged}
    own, others = bytearray(), bytearray()
    for line, record in parsed:
        from_dsp = record.tag == "adsprpc" or (record.tag == "kernel" and _ABOUT_THE_DSP.search(record.message))
        is_own = (record.pid is not None and record.pid in pids) or from_dsp or names_the_run.search(record.message)
        (own if is_own else others).extend(line)
    return bytes(own), bytes(others)
