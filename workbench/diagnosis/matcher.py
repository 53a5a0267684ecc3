"""Decides what one log line means: which rule of the catalogue it meets, or which operation it reports as failed."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from workbench.diagnosis import answers, context, patterns, placement
from workbench.diagnosis.catalogue import UNKNOWN, Cause, Role, Rule, Scope, causes, downstream, rules
from workbench.diagnosis.codes import Code
from workbench.diagnosis.operations import Failure, Operation, failure_in
from workbench.logs.formats import NOTICE, RUN_TAG, Record, parse
from workbench.logs.patterns import PatternSet, escape
from workbench.logs.word_search import WordSearch
from workbench.text import sanitize

_MARKDOWN = "> `*"
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[_\[\]<>*])")
_SOURCE_CODE = re.compile(
    r"""
    "[^"]*%[-\d.]*[lz]{0,2}[sdux]\b[^"]*"\s*,       # a format string, and its arguments
    | ^"[^"]*%[-\d.]*[lz]{0,2}[sdux]\b[^"]*"$      # a part of one, on a line of its own
    | ^(?!.*(?:rror|ailed|ssert\w*):\ )(?:[\w./-]+[:-]\d+[:-]\ ?|\d+[\ |:]+|[-+]\ ?)?(?:
        [\w:.>\ =*&-]+\(.*\);(?:\ ?//.*)?$          # a call
        | (?:\}\ else\ )?(?:if|while|switch)\ ?\(.*[{)]$
        | (?:case\ \w+:|return\ .*;$|\#\ ?define\ |raise\ \w+\(|throw\ .*;$|std::c(?:out|err)\ <<|//\ )
        | [\w.]+\((?:[\w.]+,\ )?f?["'].*["'].*\)$   # a call in Python or Kotlin
    )""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Match:
    cause: Cause | None
    role: Role
    rule: Rule
    pattern: str
    fields: Mapping[str, str]
    """What the pattern captured."""
    failure: Failure | None = None
    """Set if the line was read as an operation, and not by a rule."""

    @cached_property
    def subject(self) -> str | None:
        """The file that the line is about. Lines about different files are different failures."""
        return self.fields.get("library")

    @property
    def code(self) -> Code | None:
        """The error code that an operation failed with."""
        return self.failure.code if self.failure else None

    @property
    def loose(self) -> bool:
        """Whether it rests on general words, which count for less than a known message."""
        return self.rule.scope is Scope.LOOSE

    @property
    def bare(self) -> bool:
        """Whether the line is an error, and no more is known of it."""
        return self.loose and self.failure is not None and not self.failure.operation.fault

    @property
    def unexplained(self) -> bool:
        """Whether the line shows a failure, and nothing about its cause."""
        return self.cause is not None and self.cause.id == UNKNOWN and self.role in (Role.EVIDENCE, Role.SYMPTOM)


@dataclass(frozen=True, eq=False)
class _RulePattern:
    cause: Cause | None
    role: Role
    rule: Rule
    source: str
    position: int

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return patterns.regex(self.source)

    @cached_property
    def is_last_resort(self) -> bool:
        """Whether an operation says more than this pattern does."""
        if self.cause is None:
            return self.role is not Role.HARMLESS
        return self.cause.id in (UNKNOWN, "cpu-fallback") and self.role in (Role.EVIDENCE, Role.SYMPTOM)

    @cached_property
    def rank(self) -> tuple[bool, bool, int, int, int]:
        depth = len(downstream(self.cause.id)) if self.cause else 0
        names_no_cause = self.is_last_resort and (self.cause is None or self.cause.id == UNKNOWN)
        return self.is_last_resort, names_no_cause, list(Role).index(self.role), -depth, self.position

    def match(self, text: str) -> Match | None:
        found = self.regex.search(text)
        if not found or (self.rule.unless and re.search(self.rule.unless, text, re.IGNORECASE)):
            return None
        fields = {name: value for name, value in found.groupdict().items() if value}
        if "library" in fields:
            fields["library"] = fields["library"].rpartition("/")[2]
        return Match(self.cause, self.role, self.rule, self.source, fields)


class Matcher:
    """Each pattern has an anchor, a piece of plain text. Only the patterns whose anchors a line holds are tried."""

    def __init__(self) -> None:
        listed = [(cause, role, rule, source) for cause, role, rule in rules() for source in rule.match]
        by_anchor: dict[str, list[_RulePattern]] = {text.lower(): [] for text in placement.LITERALS}
        for position, entry in enumerate(listed):
            pattern = _RulePattern(*entry, position)
            for text in patterns.anchors(pattern.source):
                by_anchor.setdefault(text.lower(), []).append(pattern)
        self._patterns = list(by_anchor.values())
        self._anchors = PatternSet(map(escape, by_anchor))
        more = [word for words in context.NPU_AND_GPU_EXPRESSIONS.values() for word in words]
        self.known_words = WordSearch([*by_anchor, *context.NPU_AND_GPU_WORDS, *more, *answers.LABELS])
        """Finds the lines of a logcat that are worth reading."""

    def has_anchor(self, line: str) -> bool:
        return bool(self._anchors.in_line(line))

    def match(self, line: str) -> Match | None:
        """What the line means, whoever logged it.

        Of the rules that match, the strongest role wins, then the deepest cause, then the first listed.
        """
        text, record = tidy(line), record_of(line)
        message = tidy(record.message)
        if is_echo(record) or line.startswith(NOTICE) or _SOURCE_CODE.search(message):
            return None
        if record.tag == RUN_TAG:
            text, record = message, parse(message)
        possible = {pattern for index in self._anchors.in_line(text) for pattern in self._patterns[index]}
        found = None
        for pattern in sorted(possible, key=lambda pattern: pattern.rank):
            if found := pattern.match(text):
                if not pattern.is_last_resort:
                    return found
                break
        failure = failure_in(record._replace(message=tidy(record.message)))
        if not failure or (found and found.cause and failure.causes[0] == UNKNOWN):
            return found
        scope = failure.operation.scope
        if scope is Scope.LOOSE and found and found.unexplained:  # It is fatal, and its words tell why.
            scope = found.rule.scope
        elif scope is Scope.LOOSE and any(pattern.cause and pattern.regex.search(text) for pattern in possible):
            return found  # A rule knows this message, and has taken it or excused it.
        rule = _rule_for(failure.operation, failure.causes, scope)
        return Match(causes()[failure.causes[0]], Role.SYMPTOM, rule, failure.operation.name, {}, failure)


@cache
def _rule_for(operation: Operation, likely: tuple[str, ...], scope: Scope) -> Rule:
    """A failed operation counts as a symptom of the likeliest of its causes."""
    undecided = len(likely) > 1 and not causes()[likely[0]].candidates
    return Rule(
        match=(),
        samples=(),
        scope=scope,
        stage=operation.stage,
        candidates=likely if undecided else None,
        check=operation.check if undecided else None,
    )


def record_of(line: str) -> Record:
    """Take apart a line that may be quoted. Its padding stays, since that divides Android Studio's columns."""
    return parse((line if line.isprintable() else sanitize(line)).lstrip(_MARKDOWN))


def is_echo(record: Record) -> bool:
    """Whether adbd logged the line. It repeats each command that it is sent, whatever words that holds."""
    return record.tag == "adbd"


def tidy(line: str) -> str:
    """The line without colour codes, padding, a line ending, or the Markdown and HTML that quote it."""
    line = _MARKDOWN_ESCAPE.sub("", html.unescape(line))
    return " ".join((line if line.isprintable() else sanitize(line)).split()).lstrip(_MARKDOWN).rstrip("`*")


@cache
def matcher() -> Matcher:
    return Matcher()
