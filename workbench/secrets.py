"""The one rule for values of variables and runtime arguments: only what is known to be harmless is shown or kept.

Any other value may be a key or a password, whatever its name. No list of secret-looking names could be complete.
"""

import re
from collections.abc import Iterable, Mapping

HIDDEN = "…"

_SETTING = (
    r"-?[\d.]{1,6}|0x[\da-f]{1,4}|on|off|true|false|auto|none|all|cpu|npu|opencl|vulkan|(?:i?q|b?f)\d\w{0,5}"
    r"|(?:HTP|Vulkan)\d|GPUOpenCL|v\d\d"
)
_HARMLESS = re.compile(rf"(?:{_SETTING})(?:,(?:{_SETTING})){{0,7}}|", re.IGNORECASE)
_FLAG = re.compile(r"-[A-Za-z][a-z]{0,5}|--[a-z][a-z\d]{0,15}(?:[-_][a-z\d]{1,16}){0,5}")
# These hold folders on the device, and no failure to load can be explained without them.
_SEARCH_PATHS = {"LD_LIBRARY_PATH", "ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH"}


class Secret(str):
    """A variable's value or an argument that was given for one run, and is not known to be harmless.

    It reaches the program as it is. Whatever prints or stores a command must leave it out.
    """


def shown_value(name: str, value: str) -> str:
    """Return a variable's value if it is harmless, and HIDDEN otherwise."""
    return value if name in _SEARCH_PATHS or _HARMLESS.fullmatch(value) else HIDDEN


def shown_argument(word: str) -> str:
    """Return a flag or a harmless value as it is, and any other argument with its value hidden."""
    flag, equals, value = word.partition("=")
    if _FLAG.fullmatch(flag):
        return flag + equals + shown_value(flag, value)
    return shown_value("", word)


def mark_env(env: Mapping[str, str]) -> dict[str, str]:
    """Mark as Secret each value that is not known to be harmless."""
    return {name: value if shown_value(name, value) == value else Secret(value) for name, value in env.items()}


def mark_arguments(words: Iterable[str]) -> tuple[str, ...]:
    """Mark as Secret each argument that is not known to be harmless."""
    return tuple(word if shown_argument(word) == word else Secret(word) for word in words)


def hide_env(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for printing, with each Secret hidden."""
    return {name: HIDDEN if isinstance(value, Secret) else value for name, value in env.items()}


def hide_arguments(words: Iterable[str]) -> tuple[str, ...]:
    """Return the arguments for printing, with each Secret hidden."""
    return tuple(shown_argument(word) if isinstance(word, Secret) else word for word in words)


def drop_env(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for storing, without those whose value is a Secret."""
    return {name: value for name, value in env.items() if not isinstance(value, Secret)}


def drop_arguments(words: Iterable[str]) -> tuple[str, ...]:
    """Return the arguments for storing, without each Secret and the flag that it was the value of."""
    kept: list[str] = []
    for word in words:
        if not isinstance(word, Secret):
            kept.append(word)
        elif not word.startswith("--") and kept and _FLAG.fullmatch(kept[-1]):
            kept.pop()
    return tuple(kept)
