"""What each key of the query language selects from a block."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import compress, repeat
from typing import TypeAlias
from weakref import WeakKeyDictionary

from workbench.errors import BadInput
from workbench.logs.block import BEFORE_MESSAGE, Block, Field, Mask
from workbench.logs.formats import LEVEL_NAMES, LEVELS, NOTICE, RUN_TAG, parse
from workbench.logs.patterns import Pattern, escape, pieces, typed_pattern
from workbench.text import nearest

Term: TypeAlias = Callable[[Block], Mask]

TOMBSTONE = r" F DEBUG +: |[AF]/DEBUG\b| DEBUG +\S+ +[AF]  "
"""In each line of the report that Android writes when a process crashes."""
_CRASH = ("FATAL EXCEPTION", "Fatal signal", TOMBSTONE, "Process on .{1,12} CRASHED", " E AndroidRuntime: ")
_STACK_TRACE = (r"[ \t]at [\w$.<>]+\(", r" #\d\d pc [0-9a-f]", r"\[<[0-9a-f]{8}>\]")
_SAMPLE_BYTES = 8192
_COMMON_IN_SAMPLE = 4


def everything(block: Block) -> Mask:
    return block.everything


def negation(term: Term) -> Term:
    return lambda block: block.everything ^ term(block)


def any_of(terms: Sequence[Term]) -> Term:
    return lambda block: reduce(operator.or_, (term(block) for term in terms))


def all_of(terms: Sequence[Term]) -> Term:
    def select(block: Block) -> Mask:
        mask = block.everything
        for term in terms:
            mask = mask and mask & term(block)
        return mask

    return select


def matching(pattern: Pattern) -> Term:
    return lambda block: block.containing(pattern.ends(block.read()))


def in_column(field: Field, test: Callable[[str], bool]) -> Term:
    cached_test = lru_cache(maxsize=50_000)(test)
    return lambda block: block.index.columns[field].where(cached_test)


class Remembered:
    """A term that judges each block once."""

    def __init__(self, term: Term) -> None:
        self._term = term
        self.masks: WeakKeyDictionary[Block, Mask] = WeakKeyDictionary()

    def __call__(self, block: Block) -> Mask:
        return self.masks[block] if block in self.masks else self.masks.setdefault(block, self._term(block))


def text(key: str, relation: str, value: str) -> tuple[Term, Pattern]:
    """The term for a text key, and what to highlight. `relation` is "" for a part, "=" for all and "~" for a regex."""
    expression = {"": escape(value), "=": f"^{escape(value)}$", "~": value}[relation]
    pattern = typed_pattern(expression)
    if key in ("tag", "package", "process"):
        return in_column("tag" if key == "tag" else "package", lambda name: pattern.found_in(name.encode())), pattern
    if key == "message":
        return _in_message(pattern, expression), pattern
    return matching(pattern) if relation else _with_text(pattern, value.lower()), pattern


def _with_text(pattern: Pattern, value: str) -> Term:
    """Select the lines that hold some plain text. Where it is common, testing each line is quicker than RE2."""

    def select(block: Block) -> Mask:
        data = block.read()
        if len(pattern.ends(data[:_SAMPLE_BYTES])) < _COMMON_IN_SAMPLE:
            return block.containing(pattern.ends(data))
        return int.from_bytes(bytes(map(operator.contains, data.decode().lower().split("\n")[:-1], repeat(value))))

    return select


def _in_message(pattern: Pattern, expression: str) -> Term:
    """Threadtime lines are searched all at once. Any others are parsed, one by one."""
    parts = pieces(expression)
    if "^" not in parts:
        search, possible = matching(typed_pattern(f": .*(?:{expression})")), matching(pattern)
    elif parts[0] == "^" and "^" not in parts[1:] and "|" not in parts:
        search, possible = matching(typed_pattern(BEFORE_MESSAGE + expression[1:])), everything
    else:
        return lambda block: _confirmed(pattern, block, block.everything)

    def select(block: Block) -> Mask:
        irregular = block.index.irregular
        found = search(block) & ~irregular
        if irregular:
            found |= _confirmed(pattern, block, irregular & possible(block))
        return found

    return select


def _confirmed(pattern: Pattern, block: Block, candidates: Mask) -> Mask:
    """Those of some lines whose message has a match."""
    numbers = list(block.numbers(candidates))
    messages = (parse(line.decode()).message.encode() for line in block.lines(numbers))
    return block.mask(compress(numbers, map(pattern.found_in, messages)))


def level(name: str) -> Term:
    """Select the lines of that level and those above it."""
    letters = {letter.lower(): letter for letter in LEVELS} | {"a": "F"} | LEVEL_NAMES
    if name.lower() not in letters:
        raise BadInput(f"There is no level {name}", nearest(name, LEVEL_NAMES))
    wanted = set(LEVELS[LEVELS.index(letters[name.lower()]) :])
    return everything if "V" in wanted else in_column("level", wanted.__contains__)


def pid(number: str) -> Term:
    if not (number.isascii() and number.isdigit()):
        raise BadInput(f"pid: takes a number, not {number}", "For a program's name, use tag: or package:.")
    return in_column("pid", lambda value: bool(value) and int(value) == int(number))


def kind(name: str, kinds: Mapping[str, Term]) -> Term:
    if name.lower() in LEVEL_NAMES:
        return in_column("level", LEVEL_NAMES[name.lower()].__eq__)
    if name.lower() not in kinds:
        raise BadInput(f"There is no is:{name}", nearest(name, kinds))
    return kinds[name.lower()]


KINDS: dict[str, Term] = {
    "run": in_column("tag", RUN_TAG.__eq__),
    "crash": matching(Pattern(*_CRASH)),
    "stacktrace": matching(Pattern(*_STACK_TRACE)),
}


def _starting(start: bytes, may_hold: Callable[[bytes], bool]) -> Term:
    def select(block: Block) -> Mask:
        if not may_hold(data := block.read()):
            return 0
        return int.from_bytes(bytes(line.startswith(start) for line in data.splitlines(keepends=True)))

    return select


# In one letter case, RE2 finds it three times as fast as `in` does.
notices = Remembered(_starting(NOTICE.encode(), Pattern(f"(?-i:{escape(NOTICE)})").found_in))
blanks = Remembered(_starting(b"\n", lambda data: data.startswith(b"\n") or b"\n\n" in data))
