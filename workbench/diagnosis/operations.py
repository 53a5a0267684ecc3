"""Reads a line as an operation that failed, and the code that it failed with.

The operation gives a family of causes, and the code picks from it. So one entry in assets/operations.toml covers
every program's wording: `QnnDevice_create = 14001` and `Failed to create device: 14001` read alike.
"""

import re
import tomllib
from dataclasses import dataclass
from functools import cache

import msgspec

from workbench.diagnosis import codes
from workbench.diagnosis.catalogue import Scope, Stage
from workbench.diagnosis.codes import Code
from workbench.logs.formats import Record, stated_level
from workbench.storage import asset

_PLACES = re.compile(r"(?<!\S)\S*(?:\.(?:cc|cpp|c|h|py)[:(]\d+|file:///|::\w+::)\S*|(?<![^\s\"'])\.?/[^\s:]*/")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_LEVEL_MARK = re.compile(r"\[ ?ERROR ?\]|^ERROR:", re.IGNORECASE)
_FAILED = re.compile(r"(?<!\b0 )\b(?:fail\w*|unable|can ?not|can t|could not|couldn t|error|err)\b(?! (?:0|0x0+)$)")
_PROSE = re.compile(r"\b(?:(?:if|when|and|but) (?:i|we|you)|my|you should|you can)\b")
_CARRIES_ON = re.compile(
    r", using |\binstead\)|fall\w* ?back to (?!the CPU|CPU)|retrying|ignoring|skipping|for async", re.I
)
_REFUSED = re.compile(
    r"\b(?:not supported|unsupported|mismatch\w*|invalid|must|exceed\w*|missing|not found|no valid)\b"
)


class Operation(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """Something that a component does, and that can fail. assets/causes/README.md describes the keys."""

    name: str
    match: tuple[str, ...]
    samples: dict[str, tuple[str, ...]]
    component: str = ""
    stage: Stage | None = None
    about: str = ""
    unless: str | None = None
    scope: Scope = Scope.ANY
    codes: tuple[str, ...] = ()
    family: tuple[str, ...] = ()
    otherwise: tuple[str, ...] = ()
    check: str = ""


@dataclass(frozen=True)
class Failure:
    """An operation that a line says has failed."""

    operation: Operation
    code: Code | None
    causes: tuple[str, ...]
    """What may have caused it, likeliest first."""

    def __str__(self) -> str:
        what = f"{self.operation.component or 'The program'} failed while {self.operation.name}"
        return f"{what}, with {self.code.name}. {self.code.meaning}." if self.code else f"{what}."


@cache
def operations() -> list[Operation]:
    document = tomllib.loads(asset("operations.toml").read_text("utf-8"))
    return msgspec.convert(document["operation"], list[Operation])


def words(message: str) -> str:
    """A message as lower-case words, without paths: `QnnDevice_create()` becomes `qnn device create`."""
    return " ".join(_WORD_BREAK.sub(" ", _PLACES.sub(" ", message)).lower().split())


def failure_in(record: Record) -> Failure | None:
    """The first operation that the line reports as failed."""
    message = record.message
    said = words(_LEVEL_MARK.sub("", message))
    level = stated_level(message) or record.level
    failed = bool(_FAILED.search(said) or (level in ("E", "F") and _REFUSED.search(said)))
    failed = failed and stated_level(message) not in ("V", "D", "I")
    found = codes.candidates(message)
    if _CARRIES_ON.search(message):
        return None
    if not found and (not failed or (not level and _PROSE.search(said))):
        return None
    whole = f"{record.tag} {level} {message}"
    for operation in operations():
        if not _regex("|".join(operation.match)).search(said):
            continue
        code = next((code for code in found if code.family in operation.codes), None)
        told = tuple(cause for cause in operation.family if code and cause in code.causes)
        causes = told or (operation.otherwise if failed or (code and level != "V") else ())
        if not causes or not (code or _regex(operation.about).search(whole)):
            continue
        if not (operation.unless and _regex(operation.unless).search(whole)):
            return Failure(operation, code, causes)
    return None


@cache
def _regex(expression: str) -> re.Pattern[str]:
    return re.compile(expression, re.IGNORECASE)
