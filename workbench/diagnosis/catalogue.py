"""The causes that Workbench knows and the log messages that show them, read from assets/causes.

assets/causes/README.md describes the format.
"""

from collections.abc import Iterator
from enum import StrEnum
from functools import cache

import msgspec
import tomli  # The standard library's parser, compiled: four times as fast.

from workbench.findings import Severity
from workbench.storage import asset


class Role(StrEnum):
    """What a line is worth. Where several rules match one line, the first role here wins."""

    RECOVERY = "recovery"
    HARMLESS = "harmless"
    EVIDENCE = "evidence"
    SYMPTOM = "symptom"
    HINT = "hint"
    CONSEQUENCE = "consequence"


class Rule(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """Messages that mean the same thing. What it leaves unset comes from its cause."""

    match: tuple[str, ...]
    samples: tuple[str, ...]
    unless: str | None = None
    everyday: bool = False
    note: str = ""
    title: str | None = None
    fix: str | None = None
    severity: Severity | None = None
    candidates: tuple[str, ...] | None = None
    check: str | None = None
    explains: tuple[str, ...] | None = None


class Cause(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    id: str
    title: str
    explanation: str
    fix: str
    severity: Severity = Severity.ERROR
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
        found: tuple[Rule, ...] = getattr(self, role)
        return found


class Area(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One file. Its own rules belong to no single cause."""

    name: str = msgspec.field(name="area")
    causes: tuple[Cause, ...] = msgspec.field(name="cause", default=())
    harmless: tuple[Rule, ...] = ()
    consequence: tuple[Rule, ...] = ()


@cache
def areas() -> list[Area]:
    paths = sorted(asset("causes").glob("*.toml"))
    return [msgspec.convert(tomli.loads(path.read_text("utf-8")), Area) for path in paths]


@cache
def causes() -> dict[str, Cause]:
    return {cause.id: cause for area in areas() for cause in area.causes}


def rules() -> Iterator[tuple[Cause | None, Role, Rule]]:
    for area in areas():
        yield from ((None, Role.HARMLESS, rule) for rule in area.harmless)
        yield from ((None, Role.CONSEQUENCE, rule) for rule in area.consequence)
        for cause in area.causes:
            yield from ((cause, role, rule) for role in Role for rule in cause.rules(role))


@cache
def downstream(cause_id: str) -> frozenset[str]:
    """The cause itself, and every cause whose symptoms it can bring about."""
    cause = causes()[cause_id]
    return frozenset({cause_id}).union(*map(downstream, cause.explains + cause.leads_to))
