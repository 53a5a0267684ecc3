"""Keeps serial numbers, home folders, prompts and keys out of text that will be shared."""

import re
from collections.abc import Iterable
from pathlib import Path

from workbench.device.protocol import Device
from workbench.device.requests import ReadEach, Run
from workbench.job import Job

SERIAL = "[serial]"
PROMPT = "[prompt]"

# Anything shorter would blank ordinary words and numbers.
_SHORTEST_SERIAL = 4
_SHORTEST_PROMPT = 8
_ARGUMENT = r"""(?:'[^']*'|"[^"]*"|\S)+"""
_RULES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"(testsig-)0x[0-9a-f]+", rf"\1{SERIAL}"),
        (r"""(serial[ _]?(?:no|num|number)\]?\s*[:=]\s*["'\[]?|\badb -s )[\w.:-]+""", rf"\1{SERIAL}"),
        (r"""(?:\b[a-z]:|/mnt/[a-z]|/[a-z](?=/))[\\/]+Users[\\/]+(?:[^\\/\n"':]{1,64}(?=[\\/])|[^\s\\/"']+)""", "~"),
        (r"""(?<![\w.-])/(?:var/|usr2/|local/mnt/)?(?:home|Users)/[^\s/:;"']+""", "~"),
        (
            rf"(?<![\w-])((?:-p|-sys|--[\w-]*(?:prompt|prefix|suffix))[ =]){_ARGUMENT}(?: (?!-\w|--)\S+)*",
            rf"\1{PROMPT}",
        ),
        (r"""(\bprompt"?\s*[:=]\s*)(?!\[prompt\])\S.*""", rf"\1{PROMPT}"),
        (rf"((?:--[\w-]*(?:key|token)[ =])|\b[A-Z_]*(?:KEY|TOKEN|SECRET|PASSWORD)=){_ARGUMENT}", r"\1[secret]"),
    )
]


class Redactor:
    def __init__(self, serials: Iterable[str], prompts: Iterable[str], home: Path) -> None:
        homes = {str(home), home.as_posix()} if home.name else set()
        known = [(PROMPT, prompt.strip()) for prompt in prompts if len(prompt.strip()) >= _SHORTEST_PROMPT]
        known += [(SERIAL, serial) for serial in serials if len(serial) >= _SHORTEST_SERIAL]
        known.sort(key=lambda pair: -len(pair[1]))
        self._rules = [(re.compile(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", re.I), "~") for path in homes]
        self._rules += [(re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", re.I), mask) for mask, text in known]
        self._rules += _RULES

    def __call__(self, text: str) -> str:
        for pattern, replacement in self._rules:
            text = pattern.sub(replacement, text)
        return text


def serials_of(device: Device, job: Job) -> set[str]:
    """Every number that identifies this one unit, in the forms that logs print them."""
    properties = [Run(("getprop", name)) for name in ("ro.serialno", "ro.boot.serialno")]
    chip = ReadEach(("/sys/devices/soc[0-9]/serial_number",))
    answers = device.ask(*properties, chip, job=job)
    serials = {device.serial, *(done.stdout.strip() for done in map(answers.get, properties) if done)}
    for text in (answers.get(chip) or {}).values():
        serials.add(text)
        if text.isdecimal():
            serials |= {f"{prefix}{int(text):{width}x}" for prefix in ("", "0x") for width in ("", "08")}
    return serials
