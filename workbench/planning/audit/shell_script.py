"""What a launch script sets up, as far as that can be told without running it."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile, groupby, pairwise

from workbench.planning.loadcheck.loaders import SEARCH_PATHS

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
_PREAMBLE = re.compile(r"if|then|else|elif|do|!|\{|local|readonly|[^(=]*\)|")
"""Words before a command that change nothing here, a case's label among them."""
_LAUNCH_NOTHING = frozenset({"echo", "printf", "chmod", "cp", "ls", "test", "[", "[[", "pkill", "killall", "pidof"})
_UNKNOWN = "$"
_LONGEST_VALUE = 4096


@dataclass(frozen=True)
class Script:
    """A script's state when it last starts one of the programs, or at its end if it is not seen to start one."""

    search_paths: dict[str, str]
    """The exported search paths, less those whose value only a shell could work out."""
    cwd: str | None
    """The working folder, or None if it cannot be told."""
    words: tuple[str, ...]
    program: str | None = None
    left_unset: frozenset[str] = frozenset()
    """The search paths that the script certainly does not export."""

    @property
    def is_spelt_out(self) -> bool:
        """Whether a flag that is not among the words is sure not to be given."""
        return self.program is not None and all(map(_is_known, self.words))

    def option(self, *flags: str) -> str | None:
        """Return the last value that the script gives to any of these flags."""
        words = [part for word in self.words for part in (word.split("=", 1) if word.startswith("--") else [word])]
        values = [value for flag, value in pairwise(words) if flag in flags]
        return values[-1] if values and _is_known(values[-1]) else None


def read_script(text: str, folder: str, programs: Collection[str] = ()) -> Script:
    """Read a script from top to bottom, without running it. It is assumed to be started in `folder`, its own."""
    for idiom, variable in _IDIOMS:
        text = re.sub(idiom, variable, text)
    shell = _Shell(folder, programs)
    for command in _commands(text):
        shell.run(command)
    return shell.launch or shell.script(shell.variables | shell.passed_on, shell.words)


class _Shell:
    def __init__(self, folder: str, programs: Collection[str]) -> None:
        self.variables = {"_script_folder": folder, "PWD": folder}
        self.launch: Script | None = None
        self.words: list[str] = []
        self.passed_on: dict[str, str] = {}
        """What was set for one command alone."""
        self._programs = programs
        self._exported: set[str] = set()
        self._outside: dict[str, str] | None = None

    def run(self, command: list[str]) -> None:
        if command[0].startswith("("):
            self._outside, command[0] = dict(self.variables), command[0][1:]
        outside = self._outside if command[-1].endswith(")") and "(" not in command[-1] else None
        if outside:
            command[-1] = command[-1][:-1]
        self._run([part for word in dropwhile(_PREAMBLE.fullmatch, command) for part in self._expanded(word)])
        if outside:
            self.variables, self._outside = outside, None

    def script(self, env: dict[str, str], words: Iterable[str], program: str | None = None) -> Script:
        paths = {name: env[name] for name in SEARCH_PATHS if _is_known(env.get(name, _UNKNOWN))}
        cwd = self.variables.get("PWD", _UNKNOWN)
        unset = frozenset(name for name in SEARCH_PATHS if program and name not in env)
        return Script(paths, cwd if _is_known(cwd) else None, tuple(words), program, unset)

    def _run(self, words: list[str]) -> None:
        parts = [word.partition("=") for word in words]
        settings = {name: value for name, equals, value in parts if equals and name.isidentifier()}
        match words:
            case ["cd", place, *_]:
                place = posixpath.join(self.variables.get("PWD", _UNKNOWN), _UNKNOWN if place == "-" else place)
                self.variables["PWD"] = posixpath.normpath(place) if _is_known(place) else _UNKNOWN
            case ["unset", *names]:
                self.variables = {name: value for name, value in self.variables.items() if name not in names}
            case ["." | "source" | "eval", *_]:
                self.variables |= dict.fromkeys(SEARCH_PATHS, _UNKNOWN)
                self._exported.update(SEARCH_PATHS)
            case ["set", flags, *_] if "a" in flags:
                self._exported.update(SEARCH_PATHS)
            case ["export", *_]:
                self.variables |= settings
                self._exported.update(name for name, _, _ in parts)
            case _ if all(name in settings for name, _, _ in parts):
                self.variables |= settings
            case [first, *_] if first not in _LAUNCH_NOTHING:
                self._start(words, settings)

    def _start(self, words: list[str], settings: dict[str, str]) -> None:
        self.words += words
        self.passed_on |= settings
        if launch := list(dropwhile(lambda word: posixpath.basename(word) not in self._programs, words)):
            env = {name: value for name, value in self.variables.items() if name in self._exported} | settings
            self.launch = self.script(env, launch[1:], posixpath.basename(launch[0]))

    def _expanded(self, word: str) -> list[str]:
        def value_of(reference: re.Match[str]) -> str:
            name = reference[1] or reference[2]
            value = self.variables.get(name, "" if name in SEARCH_PATHS else _UNKNOWN)
            return value if len(value) <= _LONGEST_VALUE else _UNKNOWN

        expanded = _VARIABLE.sub(value_of, word)
        return expanded.split() if _VARIABLE.fullmatch(word) and expanded.startswith("-") else [expanded]


def _commands(text: str) -> Iterator[list[str]]:
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:
            continue
        yield from (list(command) for is_gap, command in groupby(words, _SEPARATORS.__contains__) if not is_gap)


def _is_known(value: str) -> bool:
    return not any(sign in value for sign in "$`")
