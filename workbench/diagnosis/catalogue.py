"""The causes that Workbench knows and the log messages that show them, read from assets/causes.

assets/causes/README.md describes the format.
"""

import tomllib
from collections.abc import Iterator
from enum import StrEnum
from functools import cache
from typing import Literal

import msgspec

from workbench.findings import Severity
from workbench.storage import asset

CRASH = "dsp-crash"
UNKNOWN = "runtime-failed"
"""The id of a failure whose cause the log does not show."""


class Stage(StrEnum):
    """How far a run has come. The stages are in the order in which a run passes them."""

    LINK = "link"
    SESSION = "session"
    SKEL = "skel"
    CONTEXT = "context"
    EXECUTE = "execute"

    @property
    def order(self) -> int:
        return list(Stage).index(self)

    @property
    def phrase(self) -> str:
        return {
            "link": "while loading its libraries",
            "session": "while starting its backend",
            "skel": "while loading its code on the DSP",
            "context": "while loading the model",
            "execute": "while running the model",
        }[self]


class Scope(StrEnum):
    """Whose lines count for a rule, in a log that says who wrote each."""

    ANY = "any"
    EVERYDAY = "everyday"
    """Android logs this all day. It counts if the line concerns a runtime, or a process died of it."""
    RUNTIME = "runtime"
    """Any app may die of this. It counts if the line, or an earlier one of the process, names a runtime."""
    LOOSE = "loose"
    """Any program may say this, and carry on. It counts in a program's own output, if nothing else explains the run."""


class Role(StrEnum):
    """What a line is worth. Where several rules match one line, the first role here wins."""

    RECOVERY = "recovery"
    HARMLESS = "harmless"
    EVIDENCE = "evidence"
    SYMPTOM = "symptom"
    HINT = "hint"
    CONSEQUENCE = "consequence"
    PROGRESS = "progress"


class Rule(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """Messages that mean the same thing. What it leaves unset comes from its cause."""

    match: tuple[str, ...]
    samples: tuple[str, ...]
    unless: str | None = None
    scope: Scope = Scope.ANY
    stage: Stage | None = None
    note: str = ""
    title: str | None = None
    fix: str | None = None
    advice: str = ""
    severity: Severity | None = None
    candidates: tuple[str, ...] | None = None
    check: str | None = None
    explains: tuple[str, ...] | None = None


class Cause(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """One kind of fault, with the rules that find it in a log."""

    id: str
    title: str
    explanation: str
    fix: str
    words: tuple[str, ...] = ()
    """What people call it, for `explain`."""
    severity: Severity = Severity.ERROR
    stage: Stage | None = None
    processor: Literal["npu", "gpu"] | None = None
    candidates: tuple[str, ...] = ()
    check: str = ""
    explains: tuple[str, ...] = ()
    leads_to: tuple[str, ...] = ()
    recovery: tuple[Rule, ...] = ()
    harmless: tuple[Rule, ...] = ()
    evidence: tuple[Rule, ...] = ()
    symptom: tuple[Rule, ...] = ()
    hint: tuple[Rule, ...] = ()
    consequence: tuple[Rule, ...] = ()

    def rules(self, role: Role) -> tuple[Rule, ...]:
        found: tuple[Rule, ...] = getattr(self, role, ())
        return found


class Area(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One file. Its own rules belong to no single cause."""

    name: str = msgspec.field(name="area")
    causes: tuple[Cause, ...] = msgspec.field(name="cause", default=())
    harmless: tuple[Rule, ...] = ()
    progress: tuple[Rule, ...] = ()
    consequence: tuple[Rule, ...] = ()


@cache
def areas() -> list[Area]:
    paths = sorted(asset("causes").glob("*.toml"))
    return [msgspec.convert(tomllib.loads(path.read_text("utf-8")), Area) for path in paths]


@cache
def causes() -> dict[str, Cause]:
    return {cause.id: cause for area in areas() for cause in area.causes}


def rules() -> Iterator[tuple[Cause | None, Role, Rule]]:
    """Every rule, with its cause and its role."""
    for area in areas():
        yield from ((None, Role.HARMLESS, rule) for rule in area.harmless)
        yield from ((None, Role.CONSEQUENCE, rule) for rule in area.consequence)
        yield from ((None, Role.PROGRESS, rule) for rule in area.progress)
        for cause in area.causes:
            yield from ((cause, role, rule) for role in Role for rule in cause.rules(role))


@cache
def downstream(cause_id: str) -> frozenset[str]:
    """The cause itself, and every cause whose symptoms it can bring about."""
    cause = causes()[cause_id]
    return frozenset({cause_id}).union(*map(downstream, cause.explains + cause.leads_to))
