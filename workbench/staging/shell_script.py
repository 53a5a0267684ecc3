"""What a launch script sets up, as far as that can be told without running it."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from workbench.staging.loaders import SEARCH_PATHS

_HERE = "${_script_folder}"
_IDIOMS = (
    (r'\$\((?:realpath|readlink -f) +"?\$0"?\)', "$0"),
    (r'\$\(dirname +"?\$0"?\)|`dirname +"?\$0"?`|\$\{0%/\*\}', _HERE),
    (rf'\$\(cd +"?{re.escape(_HERE)}"? *(?:&&|;) *pwd\)', _HERE),
    (r"\$\(pwd\)|`pwd`", "${PWD}"),
)
"""The usual ways to name the script's own folder and the working one."""
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_SEPARATORS = frozenset({";", "&&", "||", "&", "|"})
_UNKNOWN = "$"
_LONGEST_VALUE = 4096


@dataclass(frozen=True)
class Script:
    search_paths: dict[str, str]
    """Without those whose value takes a shell to work out."""
    cwd: str | None
    """None if it cannot be told."""
    words: tuple[str, ...]

    def option(self, *flags: str) -> str | None:
        """The value that is last given to one of a program's flags."""
        values = [value for flag, value in pairwise(self.words) if flag in flags]
        return values[-1] if values and _is_known(values[-1]) else None


def read_script(text: str, folder: str) -> Script:
    """`folder` holds the script, which is taken to be started there."""
    for idiom, variable in _IDIOMS:
        text = re.sub(idiom, variable, text)
    variables = {"_script_folder": folder, "PWD": folder}
    words: list[str] = []
    for command in _commands(text):
        match [_expanded(word, variables) for word in command]:
            case ["echo" | "printf", *_]:
                pass
            case ["cd", place, *_]:
                place = posixpath.join(variables.get("PWD", _UNKNOWN), place)
                variables["PWD"] = posixpath.normpath(place) if _is_known(place) else _UNKNOWN
            case ["unset", *names]:
                variables = {name: value for name, value in variables.items() if name not in names}
            case others:
                settings = (word.partition("=") for word in others)
                variables |= {name: value for name, equals, value in settings if equals and name.isidentifier()}
                words += others
    known = {name: value for name, value in variables.items() if _is_known(value)}
    return Script({name: known[name] for name in SEARCH_PATHS if name in known}, known.get("PWD"), tuple(words))


def _commands(text: str) -> Iterator[list[str]]:
    for line in text.splitlines():
        lexer = shlex.shlex(line.removesuffix("\\"), posix=True, punctuation_chars=";&|")
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:
            continue
        yield from (list(command) for is_gap, command in groupby(words, _SEPARATORS.__contains__) if not is_gap)


def _expanded(word: str, variables: dict[str, str]) -> str:
    def value_of(reference: re.Match[str]) -> str:
        name = reference[1] or reference[2]
        value = variables.get(name, "" if name in SEARCH_PATHS else _UNKNOWN)
        return value if len(value) <= _LONGEST_VALUE else _UNKNOWN

    return _VARIABLE.sub(value_of, word)


def _is_known(value: str) -> bool:
    return not any(sign in value for sign in "$`")
