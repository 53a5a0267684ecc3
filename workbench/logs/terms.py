"""What each key of the query language selects from a block."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import compress
from typing import TypeAlias
from weakref import WeakKeyDictionary

from workbench.errors import BadInput
from workbench.logs.block import BEFORE_MESSAGE, Block, Field, Mask
from workbench.logs.formats import LEVEL_NAMES, LEVELS, NOTICE, RUN_TAG, parse
from workbench.logs.patterns import Pattern, TypedPattern, escape, pieces
from workbench.text import nearest

Term: TypeAlias = Callable[[Block], Mask]

_TOMBSTONE = r" F DEBUG +: |[AF]/DEBUG\b| DEBUG +\S+ +[AF]  "
# By message, because FastRPC logs under each program's own name, and a DSP crash comes from another process.
_NPU_AND_GPU = (
    *("qnn", "qairt", "snpe", r"\bgenie", "fastrpc", "dsprpc", "cdsp", "dspqueue", "dsp.?client", r"\bdsp\b"),
    *("hexagon", r"\bhtp", r"\bhvx", r"\bhmx", "vtcm", r"skel(?:\b|_)", "rpcmem", "remote_handle", "apps_std"),
    *("remoteproc", "subsys.restart", "ggml", "llama", "gguf", "powerserve", "executorch"),
    *("opencl", "vulkan", "adreno", "kgsl", "lowmemorykiller", "oom.kill", "out of memory"),
    *("cannot link executable", "dlopen failed", "fatal signal", _TOMBSTONE),
    f" {RUN_TAG:8}: ",
)
_CRASH = ("FATAL EXCEPTION", "Fatal signal", _TOMBSTONE, "Process on .{1,12} CRASHED", " E AndroidRuntime: ")
_STACK_TRACE = (r"[ \t]at [\w$.<>]+\(", r" #\d\d pc [0-9a-f]", r"\[<[0-9a-f]{8}>\]")

# A search of a whole block lets such an expression run on into the next line, so its matches need confirming.
_MAY_MATCH_NEWLINE = re.compile(r"\\(?![dwbBS])\w|\[[\^:]|\(\?[^:]|\$.|[\0-\n]")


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


def remembered(term: Term) -> Term:
    masks: WeakKeyDictionary[Block, Mask] = WeakKeyDictionary()
    return lambda block: masks[block] if block in masks else masks.setdefault(block, term(block))


def text(key: str, relation: str, value: str) -> tuple[Term, Pattern]:
    """`relation` is "" for a part, "=" for the whole and "~" for a regular expression."""
    expression = {"": escape(value), "=": f"^{escape(value)}$", "~": value}[relation]
    pattern = TypedPattern(expression)
    if key in ("tag", "package", "process"):
        return in_column("tag" if key == "tag" else "package", lambda name: _found(pattern, name.encode())), pattern
    exact = relation != "~" or not _MAY_MATCH_NEWLINE.search(value)
    return _in_line(pattern, exact) if key == "line" else _in_message(pattern, expression, exact), pattern


def _in_line(pattern: Pattern, exact: bool) -> Term:
    search = matching(pattern)
    return search if exact else lambda block: _confirmed(pattern, block, search(block), lambda line: line)


def _in_message(pattern: Pattern, expression: str, exact: bool) -> Term:
    """Threadtime lines are searched all at once. Any others are parsed, one by one."""
    parts = pieces(expression)
    if "^" not in parts:
        search, possible = matching(TypedPattern(f": .*(?:{expression})")), matching(pattern)
    elif parts[0] == "^" and "^" not in parts[1:] and "|" not in parts:
        search, possible = matching(TypedPattern(BEFORE_MESSAGE + expression[1:])), everything
    else:
        return lambda block: _confirmed(pattern, block, block.everything, _message)

    def select(block: Block) -> Mask:
        irregular = block.index.irregular
        found = search(block) & ~irregular
        if not exact:
            found = _confirmed(pattern, block, found, _message)
        if irregular:
            found |= _confirmed(pattern, block, irregular & possible(block), _message)
        return found

    return select


def _confirmed(pattern: Pattern, block: Block, candidates: Mask, part: Callable[[bytes], bytes]) -> Mask:
    numbers = list(block.numbers(candidates))
    if not numbers:
        return 0
    return block.mask(compress(numbers, (_found(pattern, part(line)) for line in block.lines(numbers))))


def _found(pattern: Pattern, subject: bytes) -> bool:
    return bool(pattern.ends(subject + b"\n"))


def _message(line: bytes) -> bytes:
    return parse(line.decode()).message.encode()


def level(name: str) -> Term:
    """That level and those above it."""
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
names_npu_or_gpu = matching(Pattern(*_NPU_AND_GPU))
notices = remembered(matching(Pattern(f"^{escape(NOTICE)}")))
blanks = remembered(matching(Pattern(r"^\n")))
