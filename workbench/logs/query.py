"""Android Studio's query language.

Terms side by side must all match, except that those with the same key are alternatives.
`&` binds tighter than `|`, and both bind tighter than a space.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.errors import BadInput
from workbench.logs import terms
from workbench.logs.patterns import Pattern
from workbench.logs.terms import Term

LENGTH_LIMIT = 500

TEXT_KEYS = ("tag", "message", "line", "package", "process")
KEYS = (*TEXT_KEYS, "level", "pid", "is", "name", "age")

KEY = re.compile(rf"(?P<minus>-?)(?P<key>{'|'.join(KEYS)})(?P<operator>[~=]?):\s*", re.IGNORECASE | re.ASCII)
_SIGN = re.compile(r"[()]|&&?|\|\|?|(?:AND|OR)(?=\s)")
_SIGNS = {"&&": "&", "AND": "&", "||": "|", "OR": "|"}
_MINUS = re.compile(r"-(?=[^\W\d]|[\"'])")  # A negative error code is a word to look for.
_QUOTED = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*)\1""")
_DEPTH_LIMIT = 20
_COMPLETIONS = (
    *(f"{key}:" for key in (*TEXT_KEYS, "pid")),
    *(f"level:{name}" for name in ("error", "warn", "info", "debug", "verbose", "fatal")),
    *(f"is:{name}" for name in ("npu", *terms.KINDS)),
)


@dataclass(frozen=True)
class Query:
    text: str
    select: Term = field(compare=False)
    highlights: tuple[Pattern, ...] = field(default=(), compare=False)


EVERYTHING = Query("", terms.everything)


class _Word(NamedTuple):
    value: str
    key: str = ""
    operator: str = ""
    negated: bool = False


class _Malformed(Exception):
    pass


def parse_query(text: str, kinds: Mapping[str, Term] = terms.KINDS) -> Query:
    """Parse a filter. As in Studio, text that is no query is searched for. Raises BadInput for a wrong value."""
    text = text.strip()
    if len(text) > LENGTH_LIMIT:
        raise BadInput(f"A query can have at most {LENGTH_LIMIT} characters")
    if not text:
        return EVERYTHING
    parser = _Parser(text, kinds)
    try:
        return Query(text, parser.whole(), tuple(parser.highlights))
    except _Malformed:
        term, pattern = terms.text("line", "", text)
        return Query(text, term, (pattern,))


def completed(text: str) -> str | None:
    """The text with its last word finished, if that begins a key."""
    word = re.split(r"[\s(-]", text)[-1]
    whole = next((each for each in _COMPLETIONS if len(word) > 1 and each.startswith(word)), None)
    return whole and text + whole.removeprefix(word)


def quoted(value: str) -> str:
    """The value as it is written after a key."""
    if re.fullmatch(r"[\w./-]+", value):
        return value
    return '"{}"'.format(value.replace("\\", "\\\\").replace('"', '\\"'))


def _tokens(text: str) -> Iterator[str | _Word]:
    while text := text.lstrip():
        if sign := _SIGN.match(text):
            text = text[sign.end() :]
            yield _SIGNS.get(sign[0], sign[0])
            continue
        key = KEY.match(text)
        start = key or _MINUS.match(text)
        name, operator = (key["key"].lower(), key["operator"]) if key else ("", "")
        value, text = _value(text[start.end() if start else 0 :], regex=operator == "~")
        yield _Word(value, name, operator, negated=bool(start and start[0].startswith("-")))


def _value(text: str, regex: bool) -> tuple[str, str]:
    """A value, and the text after it."""
    if found := _QUOTED.match(text):
        escapable = found[1] if regex else found[1] + "\\"
        value = re.sub(r"\\(.)", lambda pair: pair[1] if pair[1] in escapable else pair[0], found[2])
        return value, text[found.end() :]
    depth = end = 0
    while end < len(text) and not text[end].isspace():
        depth += {"(": 1, ")": -1}.get(text[end], 0)
        if depth < 0 or (text[end] in "&|" and KEY.match(text, end + 1)):
            break
        end += 2 if text[end] == "\\" else 1
    return text[:end].replace("\\ ", " "), text[end:]


class _Parser:
    def __init__(self, text: str, kinds: Mapping[str, Term]) -> None:
        self._kinds = kinds
        self._tokens = deque(_tokens(text))
        self.highlights: list[Pattern] = []

    def whole(self) -> Term:
        term = self._sequence(depth=0)
        if self._tokens:
            raise _Malformed
        return term

    def _take(self, sign: str) -> bool:
        return bool(self._tokens and self._tokens[0] == sign and self._tokens.popleft())

    def _sequence(self, depth: int) -> Term:
        groups: dict[str | int, list[Term]] = defaultdict(list)
        while self._tokens and self._tokens[0] != ")":
            first, left = self._tokens[0], len(self._tokens)
            term = self._alternatives(depth)
            alone = len(self._tokens) == left - 1
            key = first.key if alone and isinstance(first, _Word) and not first.negated else ""
            groups[key or left].append(term)
        if not groups or depth > _DEPTH_LIMIT:
            raise _Malformed
        return terms.all_of([terms.any_of(group) for group in groups.values()])

    def _alternatives(self, depth: int) -> Term:
        alternatives = [[self._atom(depth)]]
        while True:
            if self._take("|"):
                alternatives.append([])
            elif not self._take("&"):
                return terms.any_of([terms.all_of(parts) for parts in alternatives])
            alternatives[-1].append(self._atom(depth))

    def _atom(self, depth: int) -> Term:
        if depth <= _DEPTH_LIMIT and self._take("("):
            inner = self._sequence(depth + 1)
            if not self._take(")"):
                raise _Malformed
            return inner
        word = self._tokens.popleft() if self._tokens else None
        if not isinstance(word, _Word):
            raise _Malformed
        if not word.value:  # Still being typed.
            return terms.everything
        return terms.negation(self._term(word)) if word.negated else self._term(word)

    def _term(self, word: _Word) -> Term:
        match word.key:
            case "level":
                return terms.level(word.value)
            case "pid":
                return terms.pid(word.value)
            case "is":
                return terms.kind(word.value, self._kinds)
            case "package" if word.value == "mine":
                return terms.KINDS["run"]
            case "name":
                return terms.everything
            case "age":
                raise BadInput("age: is not supported", 'Search for a time instead, as in "12-31 14:2".')
        term, pattern = terms.text(word.key or "line", word.operator, word.value)
        if not word.negated and word.key in ("", "line", "message"):
            self.highlights.append(pattern)
        return term
