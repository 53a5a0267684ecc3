"""A simulated program accepts exactly the flags that its help text lists."""

import re

from workbench.storage import asset

_ENTRY = re.compile(r"^ {0,10}((?:--?[a-zA-Z][\w-]*, +)*--?[a-zA-Z][\w-]*)( [^ \n])?", re.MULTILINE)


class BadFlag(Exception):
    """An argument could not be used. The message names it."""


def help_text(*parts: str) -> str:
    return "".join(asset(f"practice/help/{part}.txt").read_text("utf-8") for part in parts)


class Flags(dict[str, str]):
    """The value of each flag given, under the first of its names. A switch has an empty one."""

    def __init__(self, help_: str, arguments: list[str]) -> None:
        known = {
            name: (names.split(",")[0], bool(value))
            for names, value in _ENTRY.findall(help_)
            for name in re.split(", +", names)
        }
        words = iter(arguments)
        for word in words:
            if word not in known:
                raise BadFlag(word)
            name, takes_value = known[word]
            if (value := next(words, None) if takes_value else "") is None:
                raise BadFlag(word)
            self[name] = value

    def number(self, name: str, default: int) -> int:
        try:
            return int(self.get(name, default))
        except ValueError as error:
            raise BadFlag(name) from error
