"""Commands that are printed for a user to type, whether into sh, cmd.exe or PowerShell."""

import base64
import re
import shlex
import sys

_NEEDS_NO_QUOTES = re.compile(r"[\w./:=+-][\w./:=+@-]*")
# Inside double quotes, sh still acts on " $ ` \ and !, PowerShell on " $ ` and curly quotes, and cmd.exe on " and %.
_ACTIVE_ON_WINDOWS = re.compile(r'["$`%“”„\x00-\x1f]|\\$')
_ACTIVE_IN_SH = re.compile(r'["$`\\!]')


def command_line(*words: str) -> str:
    """Join a program and its arguments into a line for this computer's shells.

    Double quotes are used wherever they will do, since they are the only ones that cmd.exe knows.
    """
    return " ".join(map(_quoted, words))


def device_flags(serial: str, simulated: bool) -> str:
    """Return the flags that aim a printed `workbench` command at one device. Without them it may reach another."""
    return command_line(*(["--simulate"] if simulated else []), "-s", serial)


def remote_script(script: str) -> str:
    """Return a script for a device's shell in a form that `command_line` can carry unchanged.

    cmd.exe and PowerShell have no way in common to protect some characters. On Windows such a script is encoded.
    """
    if on_windows() and _ACTIVE_ON_WINDOWS.search(script):
        return f"echo {base64.b64encode(script.encode(errors='surrogateescape')).decode()} | base64 -d | sh"
    return script


def _quoted(word: str) -> str:
    if _NEEDS_NO_QUOTES.fullmatch(word):
        return word
    if not on_windows():
        return shlex.quote(word) if _ACTIVE_IN_SH.search(word) else f'"{word}"'
    # A program on Windows takes backslashes before a quote for escapes.
    return '"' + re.sub(r'(\\+)("|$)', r"\1\1\2", word).replace('"', '""') + '"'


def on_windows() -> bool:
    return sys.platform == "win32"
