"""Keeps serial numbers, home folders, prompts and keys out of text that will be shared."""

import re
from collections.abc import Iterable
from pathlib import Path

from workbench.device.protocol import Device
from workbench.device.requests import ReadEach, Run
from workbench.job import Job
from workbench.secrets import HIDDEN, shown_value

SERIAL = "[serial]"
PROMPT = "[prompt]"
SECRET = "[secret]"

# Anything shorter would blank ordinary words and numbers.
_SHORTEST_SERIAL = 4
_SHORTEST_PROMPT = 8
_SHORTEST_VALUE = 6
_ARGUMENT = r"""(?:'[^']*'|"[^"]*"|\S)+"""
_MORE_WORDS = r"(?: (?!-\w|--)\S+)*"
_MASKS = {
    # Each pattern's first group stays, and the rest is replaced.
    SERIAL: (
        r"(testsig[-_])(?:0x[0-9a-f]+|[0-9a-f]{6,}\b)",
        r"""(serial[ _]?(?:no|num|number)?["'\]]?\s*[:=]\s*["'\[]?)(?!serial\])[\w.:-]+""",
        r"(\badb(?:\.exe)? (?:-[HPL] \S+ )*-s |--serial )[\w.:-]+",
        r"(\bdevice ')[\w.:-]+(?=' not found)",
        r"(\bserial (?:number )?)(?=[a-z]*\d)[\w.:-]{6,}",
    ),
    "~": (
        r"(?<![\w/~.-])()~[a-z_][\w.-]*(?=/)",
        r"""()(?:\b[a-z]:|/mnt/[a-z]|/[a-z](?=/))[\\/]+(?:Users|Documents and Settings)[\\/]+"""
        r"""(?:[^\\/\n"':]{1,64}(?=[\\/])|[^\s\\/"']+)""",
        r"""()(?:(?<![\w.-])|(?<=-[IL]))/(?:(?:var/|local/mnt/)?(?:home|Users)|usr2|(?:run/)?media)/[^\s/:;"']+""",
    ),
    # A home on another disk, or seen from Windows. Termux's has no user's name under it.
    "[user]": (r"""((?<!files)[\\/]home[\\/]+)[^\s\\/:;"']+""",),
    PROMPT: (
        rf"(?<![\w-])((?:(?-i:-p|-r)|-sys|--[\w-]*(?:prompt|prefix|suffix))[ =]){_ARGUMENT}{_MORE_WORDS}",
        r"""((?:(?<![a-z])prompt["'\]]?|"content")\s*[:=]\s*)(?!\[prompt\])\S.*""",
    ),
    SECRET: (r"(://)\S+(?=@)", r"(\b(?:Bearer|Authorization:(?: [a-z]+(?= \S))?) )(?!\[secret\])\S+"),
}
_RULES = [(re.compile(pattern, re.I), rf"\1{mask}") for mask, patterns in _MASKS.items() for pattern in patterns]


# The ways in which a log quotes a setting: NAME=value, --flag value, -f value, and "name": "value".
_SETTINGS = (
    re.compile(rf"(?<![\w?&./-])(?P<before>-{{0,2}}(?P<name>[A-Za-z_][\w.-]{{0,80}})=)(?P<value>{_ARGUMENT})"),
    re.compile(
        rf"(?<![^\s'\"\[(])(?P<before>--?(?P<name>[A-Za-z][\w-]{{0,80}}) +)(?!--?[A-Za-z])(?P<value>{_ARGUMENT})"
    ),
    re.compile(r"""(?P<before>\\?["'](?P<name>[\w.-]{1,80})\\?["']\s*:\s*)(?P<value>\\?"(?:[^"\\]|\\.)*"?|'[^']*')"""),
)
_AFTER_HOST = re.compile(r"(\b(?!file:)[a-z][a-z\d+]{1,15}://[^\s/?#]+[/?#])\S+", re.I)
# What the kernel, SELinux and FastRPC say of a failure in this form.
_SYSTEM_FIELDS = {"scontext", "tcontext", "tclass", "comm", "name", "path", "dev", "ino", "pid", "app", "type", "err"}
_ERROR_CODE = re.compile(r"0x[\da-f]{8}", re.I)


def hide_settings(line: str) -> str:
    """Hide each value that a line of a log gives to a variable, flag or JSON key, unless it is known to be harmless."""

    def hide(setting: re.Match[str]) -> str:
        name, value = setting["name"], setting["value"].strip("\\\"'.,;:()")
        harmless = name in _SYSTEM_FIELDS or _ERROR_CODE.fullmatch(value) or shown_value(name, value) != HIDDEN
        return setting[0] if harmless or value in (SERIAL, PROMPT) else setting["before"] + SECRET

    for pattern in _SETTINGS:
        line = pattern.sub(hide, line)
    return _AFTER_HOST.sub(rf"\1{SECRET}", line)


class Redactor:
    """Replaces private text with a mask. `values` are a setup's own, which a runtime may have quoted in any form."""

    def __init__(self, serials: Iterable[str], prompts: Iterable[str], home: Path, values: Iterable[str] = ()) -> None:
        homes = {str(home), home.as_posix()} if home.name else set()
        known = [(PROMPT, prompt.strip()) for prompt in prompts if len(prompt.strip()) >= _SHORTEST_PROMPT]
        known += [(SERIAL, serial) for serial in serials if len(serial) >= _SHORTEST_SERIAL]
        known += [(SECRET, value) for value in values if len(value) >= _SHORTEST_VALUE]
        known.sort(key=lambda pair: -len(pair[1]))
        self._rules = [(re.compile(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", re.I), "~") for path in homes]
        self._rules += [(re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", re.I), mask) for mask, text in known]
        self._rules += _RULES

    def __call__(self, text: str) -> str:
        for pattern, replacement in self._rules:
            text = pattern.sub(replacement, text)
        return text


def serials_of(device: Device, job: Job) -> set[str]:
    """Return every number that identifies this one unit, in the forms that logs print them."""
    properties = [Run(("getprop", name)) for name in ("ro.serialno", "ro.boot.serialno")]
    chip = ReadEach(("/sys/devices/soc[0-9]/serial_number",))
    answers = device.ask(*properties, chip, job=job)
    serials = {device.serial, *(done.stdout.strip() for done in map(answers.get, properties) if done)}
    serials.discard("local")  # It names no unit, and is a part of many paths.
    if board := re.match(r"ssh://(?:.*@)?([\w-]+\.[\w.-]+)", device.serial):
        serials.add(board[1])
    for text in (answers.get(chip) or {}).values():
        serials.add(text)
        if text.isdecimal():
            serials |= {f"{prefix}{int(text):{width}x}" for prefix in ("", "0x") for width in ("", "08")}
    return serials
