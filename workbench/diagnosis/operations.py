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
from workbench.logs.patterns import PatternSet
from workbench.storage import asset

_PLACES = re.compile(r"(?<!\S)\S*(?:\.(?:cc|cpp|c|h|py)[:(]\d+|file:///|::\w+::)\S*|(?<![^\s\"'])\.?/[^\s:]*/")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_LEVEL_MARK = re.compile(r"\[ ?ERROR ?\]|^ERROR:", re.IGNORECASE)
_OTHER_LEVELS = re.compile(
    r"^(?:\d+(?:\.\d+){3} )?([DIWEF]) (?=\w)(?!.* [a-z]+\.$)"
    r"|(?:^|[\[ ])(?i:(w)arn(?:ing)?|(i)nfo|(e)rror|(f)atal) ?(?:[\]:]|- |\d{4}-)"
    r"|\d,? (I)(?:NFO|nfo) "
)
"""How llama.cpp, ExecuTorch, Python and compilers state a level."""
_FAILED = re.compile(
    r"(?<!\b0 )\b(?:fail\w*|unable|can ?not|can t|could ?not|couldn t|not able|error|err)\b(?! (?:0|0x0+)$)"
)
_PROSE = re.compile(r"\b(?:(?:if|when|and|but) (?:i|we|you)|my|you should|you can)\b")
_CARRIES_ON = re.compile(
    r", using |\binstead\)|fall\w* ?back to (?!the CPU|CPU)|retrying|ignor(?:ing|ed)|skipping|for async", re.I
)
_REFUSED = re.compile(
    r"\b(?:not supported|unsupported|mismatch\w*|invalid|must|exceed\w*|missing|not found|no valid)\b"
)
_AMISS = re.compile(r"\b(?:not?|t|null\w*|nil|unknown|incorrect|wrong|bad|illegal|malformed|empty|out of|already)\b")
_NO_MESSAGE = re.compile(
    r"""^(?:[-|#+$>] |--?\w|\d+\. |"[\w-]+": )|\{[{%]|\[(?:PROMPT|BEGIN)\]|: - kv |\becho |\w\?$"""
)
"""Help, tables, commands, JSON, chat templates, prompts and answers: any words may be in these."""
_LIKE_A_LOG = re.compile(r"\w[_:(.]\w|\w: |^\[|\d")
_LONGEST_PLAIN_MESSAGE = 10
_COMPLAINS = re.compile(
    r"(?:^(?=[A-Z]|\w+ to )|[:\]] \W?)(?i:(?:fail(?:ed|ure)?|unable) (?:to|in|while)|can(?:not|'t)|could(?: not|n't)"
    r"|error (?:in|at|while|\w+ing)|unsupported|invalid) "
    r"|^(?:\S+ ){1,5}(?i:failed|failure(?!:))(?:$|[.:!,]| \(| (?:to|with|on) )|^(?:Error: )?\w+Error\("
)
"""How an error begins, in a program that marks no levels."""


class Operation(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """Something that a component does, and that can fail. assets/causes/README.md describes the keys."""

    name: str
    match: tuple[str, ...]
    samples: dict[str, tuple[str, ...]]
    fault: tuple[str, ...] = ()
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
    marked: bool
    """Whether the line has the level of an error."""

    def __str__(self) -> str:
        what = f"{self.operation.component or 'The program'} failed while {self.operation.name}"
        return f"{what}, with {self.code.name}. {self.code.meaning}." if self.code else f"{what}."


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    asides: tuple[str, ...]
    operation: tuple[Operation, ...]


@cache
def _table() -> _Table:
    return msgspec.convert(tomllib.loads(asset("operations.toml").read_text("utf-8")), _Table)


def operations() -> tuple[Operation, ...]:
    return _table().operation


def words(message: str) -> str:
    """A message as lower-case words, without paths: `QnnDevice_create()` becomes `qnn device create`."""
    return " ".join(_WORD_BREAK.sub(" ", _PLACES.sub(" ", message)).lower().split())


def failure_in(record: Record) -> Failure | None:
    """The first operation that the line reports as failed."""
    message = record.message
    if _CARRIES_ON.search(message):
        return None
    said, stated = words(_LEVEL_MARK.sub("", message)), _stated_level(message)
    level = stated or record.level
    failed = bool(_FAILED.search(said) or (level in ("E", "F") and _REFUSED.search(said)))
    failed = failed and stated_level(message) not in ("V", "D", "I") and bool(level or not _PROSE.search(said))
    # Some programs log their ordinary news as errors.
    amiss = stated in ("E", "F") and (_AMISS.search(said) or message.startswith(("Error: ", "error: ")))
    complains = (failed or amiss) if level else _COMPLAINS.search(message)
    found, faulted = codes.candidates(message), _faulted(said) if level in ("", "E", "F") else []
    if not (found or failed or complains or faulted):
        return None
    whole = f"{record.tag} {level} {message}"
    for operation in operations():
        if (operation.fault and operation not in faulted) or not _any_of(operation.match).search(said):
            continue
        if operation.scope in (Scope.RUNTIME, Scope.LOOSE) and _is_an_aside(whole, said, level):
            continue
        code = next((code for code in found if code.family in operation.codes), None)
        told = tuple(cause for cause in operation.family if code and cause in code.causes)
        if operation.scope is not Scope.LOOSE:
            reported = failed or bool(code and level != "V")
        else:
            reported = bool(operation.fault or complains) and _is_a_message(message, said, level)
        causes = told or (operation.otherwise if reported else ())
        if not causes or not (code or _regex(operation.about).search(whole)):
            continue
        if not (operation.unless and _regex(operation.unless).search(whole)):
            return Failure(operation, code, causes, level in ("E", "F"))
    return None


def _stated_level(message: str) -> str:
    other = _OTHER_LEVELS.search(message, 0, 120)
    return stated_level(message) or ("".join(other.groups("")).upper() if other else "")


def _is_an_aside(whole: str, said: str, level: str) -> bool:
    """Whether a run can do without what the line is about, or its own level says that it is no error."""
    return level not in ("", "E", "F") or bool(_any_of(_table().asides).search(f"{said} / {whole}"))


def _is_a_message(message: str, said: str, level: str) -> bool:
    """Whether a program is speaking of itself, and this is not a person's or a model's text."""
    if _NO_MESSAGE.search(message) or (not level and _PROSE.search(said)):
        return False
    return bool(level or _LIKE_A_LOG.search(message)) or said.count(" ") < _LONGEST_PLAIN_MESSAGE


def _faulted(said: str) -> list[Operation]:
    """The operations of whose faults some words complain."""
    listed, faults = _faults()
    return [listed[index] for index in faults.in_line(said)]


@cache
def _faults() -> tuple[list[Operation], PatternSet]:
    listed = [operation for operation in operations() if operation.fault]
    return listed, PatternSet("|".join(operation.fault) for operation in listed)


@cache
def _any_of(expressions: tuple[str, ...]) -> re.Pattern[str]:
    return _regex("|".join(expressions))


@cache
def _regex(expression: str) -> re.Pattern[str]:
    return re.compile(expression, re.IGNORECASE)
