"""Verdicts: whether a backend will work on a device, by its facts alone. Each runtime judges its own backends."""

import re
import tomllib
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from typing import Literal

import msgspec

from workbench.findings import Severity
from workbench.inventory.boards import how_to_install, npu_problems
from workbench.inventory.facts import FIRST_HTP, QUALCOMM, Facts
from workbench.storage import asset

_SKELS_WITHOUT_LIBCXX = 81


@dataclass(frozen=True)
class KnownIssue:
    """A known issue of a chip or a driver, from assets/known-issues.toml."""

    id: str
    effect: Literal["blocks", "caveat", "note"]
    summary: str
    advice: str
    source: str
    confidence: Literal["documented", "several reports", "one report", "inferred"]
    cause: str | None = None


class Scope(msgspec.Struct):
    """Where an issue applies."""

    backends: list[str]
    when: dict[str, str] = {}
    unless: dict[str, str] = {}


@cache
def known_issues() -> list[tuple[Scope, KnownIssue]]:
    entries = tomllib.loads(asset("known-issues.toml").read_text(encoding="utf-8"))["issue"]
    return [(msgspec.convert(entry, Scope), msgspec.convert(entry, KnownIssue)) for entry in entries]


def issues_for(backend: str, facts: Facts) -> tuple[KnownIssue, ...]:
    return tuple(
        issue
        for scope, issue in known_issues()
        if backend in scope.backends
        and all(_found(facts, *condition) for condition in scope.when.items())
        and not any(_found(facts, *condition) for condition in scope.unless.items())
    )


def _found(facts: Facts, path: str, pattern: str) -> bool:
    name, _, part = path.partition(".")
    value = getattr(facts, name).value
    if part and value is not None:
        value = getattr(value, part)
    return value is not None and re.search(pattern, str(value)) is not None


class Status(StrEnum):
    WORKS = "should work"
    CAVEATS = "with caveats"
    UNKNOWN = "unknown"
    WILL_NOT = "will not work"

    @property
    def symbol(self) -> str:
        return "✓!?✗"[list(Status).index(self)]


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str
    advice: str = ""
    cause: str | None = None
    """The catalogue's id for what stands, or may stand, in the way."""
    issues: tuple[KnownIssue, ...] = ()
    label: str = ""
    """What it is about, such as "QNN"."""


def with_issues(verdict: Verdict, backend: str, label: str, facts: Facts) -> Verdict:
    """Complete a verdict with its label, and with the known issues of its backend on this device."""
    return replace(_after_issues(verdict, issues_for(backend, facts)), label=label)


def qnn_verdict(facts: Facts) -> Verdict:
    """Whether Qualcomm's own NPU libraries will work, which several runtimes build on."""
    return with_issues(check_qnn(facts), "qnn", "QNN", facts)


def _after_issues(verdict: Verdict, issues: tuple[KnownIssue, ...]) -> Verdict:
    if blocker := next((issue for issue in issues if issue.effect == "blocks"), None):
        return Verdict(Status.WILL_NOT, blocker.summary, blocker.advice, blocker.cause, (blocker,))
    if verdict.status is Status.WILL_NOT:
        return verdict
    caveat = next((issue for issue in issues if issue.effect == "caveat"), None)
    if caveat and verdict.status is Status.WORKS:
        return Verdict(Status.CAVEATS, caveat.summary, caveat.advice, caveat.cause, issues)
    return replace(verdict, issues=issues)


def npu_obstacle(facts: Facts) -> Verdict | None:
    """What stands in the way of every use of the NPU."""

    def will_not(reason: str, advice: str, cause: str = "soc-unsupported") -> Verdict:
        return Verdict(Status.WILL_NOT, reason, advice, cause)

    arch, vendor, elsewhere = facts.htp_arch.value, facts.soc_vendor.value, "Use llama.cpp on the CPU or GPU."
    if facts.has_htp is False:
        if arch:
            return will_not(f"This chip has no NPU: its {arch} DSP predates the first, v{FIRST_HTP}", elsewhere)
        chip = f"this chip is by {vendor}" if vendor != QUALCOMM else f"{facts.soc.value or 'this chip'} has none"
        return will_not(f"It needs a Hexagon NPU, and {chip}", elsewhere)
    if facts.fastrpc.value == () and not vendor and not arch:
        return will_not("There is no sign of a Qualcomm chip or of its NPU driver (FastRPC)", elsewhere)
    if problem := next(npu_problems(facts), None):
        status = Status.WILL_NOT if problem.severity is Severity.ERROR else Status.CAVEATS
        advice = f"{problem.fix} The command: {problem.command}" if problem.command else problem.fix
        return Verdict(status, problem.title, advice, problem.cause)
    if facts.unsigned_pd.value is False:
        advice = "Only libraries signed for this device will load. Ask its maker."
        return will_not("The NPU refuses unsigned code, which all of these runtimes use", advice, "pd-signature")
    if is_32_bit(facts):
        return will_not("The system is 32-bit, and the NPU's runtimes are 64-bit", elsewhere, "wrong-abi")
    if arch is None:
        return Verdict(
            Status.UNKNOWN, "The NPU's generation (arch) is unknown", "If you know it, give it, as in --htp-arch v73."
        )
    # The probe's answer shows that the way to the DSP is open, wherever its parts are kept.
    if facts.unsigned_pd.value is None and () in (facts.fastrpc.value, facts.fastrpc_library.value):
        missing = "driver (FastRPC)" if facts.fastrpc.value == () else "library (libcdsprpc.so)"
        advice = "Ask the maker of the system image. If Android runs in a virtual machine, that must be given the NPU."
        advice = how_to_install("library", facts) if facts.os.value == "linux" else advice
        return Verdict(
            Status.CAVEATS, f"The chip has an NPU, but the system lacks its {missing}", advice, "stub-load-failed"
        )
    return None


def check_qnn(facts: Facts) -> Verdict:
    """The verdict on QNN from the facts alone, before known issues."""
    if obstacle := npu_obstacle(facts):
        return obstacle
    arch = facts.htp_arch.value
    if facts.hexagon_libcxx.value == () and (facts.arch_number or 0) < _SKELS_WITHOUT_LIBCXX:
        return Verdict(
            Status.CAVEATS,
            "The device lacks a library that QNN needs on the NPU: Hexagon's libc++",
            how_to_install("DSP files", facts)
            if facts.os.value == "linux"
            else "Give Qualcomm's Hexagon Tools as --libs, and Workbench stages it from there.",
            "dsp-dependency-missing",
        )
    return Verdict(Status.WORKS, f"It needs Qualcomm's QAIRT SDK, and a model that was compiled for {arch}")


def is_32_bit(facts: Facts) -> bool:
    return facts.abi.value in ("armeabi-v7a", "armeabi", "x86")
