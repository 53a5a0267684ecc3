"""Known issues of chips and drivers, from assets/known-issues.toml."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Literal

import msgspec

from workbench.inventory.facts import Facts
from workbench.storage import asset


@dataclass(frozen=True)
class KnownIssue:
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
