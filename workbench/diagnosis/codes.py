"""FastRPC's and QNN's error codes, in every form that logs print them."""

import csv
import re
from dataclasses import dataclass, replace
from functools import cache

from workbench.storage import asset

DSP_OFFSET = 0x80000400
"""Code that runs on the DSP adds this to nearly every FastRPC error."""

_NO_OFFSET = {0x27, 0x2E, 0x204, 0xFFFFFFFF}
_NUMBER = re.compile(r"(?<![\w.])(?:0x[0-9a-f]{1,16}|8000[0-9a-f]{4}|f{8}|-?\d{1,10})(?![\w]|\.\d)", re.IGNORECASE)
_AFTER_A_FAILURE = re.compile(r"(?:err(?:or)?|code|status|fail(?:ed|ure)?|returned|symbols|config|info)\W{0,4}$", re.I)
_FROM_QNN = re.compile(r"qnn|<[EW]>|context|genie|backend|device|graph|skel", re.IGNORECASE)
_FROM_FASTRPC = re.compile(r"remote.handle|fastrpc|ggml-hex|dspqueue|qnn_open|rpc status|listener|apps_dev", re.I)
_PRINTS_ERRNO = re.compile(r"apps_std|mod_table|open_shell")


@dataclass(frozen=True)
class Code:
    family: str
    """FastRPC or QNN."""
    value: int
    name: str
    meaning: str
    causes: tuple[str, ...] = ()
    """Ids of the causes that are known to end in this code."""
    start: int = 0
    end: int = 0
    """Where `annotate` found it."""

    @property
    def on_dsp(self) -> bool:
        return self.family == "FastRPC" and self.value >> 16 == DSP_OFFSET >> 16

    @property
    def forms(self) -> list[str]:
        signed = [str(self.value - 2**32)] if self.value >= 2**31 else []
        return [hex(self.value), str(self.value), *signed]


@cache
def _table() -> list[Code]:
    with asset("error-codes.csv").open(encoding="utf-8", newline="") as file:
        return [
            Code(row["family"], int(row["code"], 0), row["name"], row["meaning"], tuple(row["causes"].split()))
            for row in csv.DictReader(file)
        ]


@cache
def _by_value() -> dict[int, list[Code]]:
    codes: dict[int, list[Code]] = {}
    for code in _table():
        codes.setdefault(code.value, []).append(code)
        if code.family == "FastRPC" and code.value not in _NO_OFFSET and code.name != "AEE_ECONNRESET":
            codes.setdefault(code.value + DSP_OFFSET, []).append(replace(code, value=code.value + DSP_OFFSET))
    del codes[DSP_OFFSET]
    return codes


def names() -> list[str]:
    return [code.name for code in _table()]


def look_up(word: str) -> list[Code]:
    """By name, or by number in hex, decimal or signed form. A number may have several meanings."""
    named = [code for code in _table() if code.name == word.upper()]
    return named or [code for value in _readings(word) for code in _by_value().get(value, ())]


def annotate(line: str) -> list[Code]:
    """The error codes in a log line. A small number counts only where the line says it is an error."""
    codes = []
    for number in _NUMBER.finditer(line, 0, 2_000):
        if code := _meant(number, line):
            codes.append(replace(code, start=number.start(), end=number.end()))
    return codes


def _meant(number: re.Match[str], line: str) -> Code | None:
    value = next(iter(_readings(number[0])), 0)
    if not value or value not in _by_value():
        return None
    code = _by_value()[value][0]
    if code.on_dsp:
        return code
    if not _AFTER_A_FAILURE.search(line, max(number.start() - 16, 0), number.start()):
        return None
    if code.family == "QNN":
        return code if _FROM_QNN.search(line) else None
    in_hex = number[0].lower().startswith(("0x", "ff"))
    return code if in_hex and _FROM_FASTRPC.search(line) and not _PRINTS_ERRNO.search(line) else None


def _readings(word: str) -> list[int]:
    """Old FastRPC prints hex with no 0x, so digits alone are tried both ways, likelier first."""
    word = word.lower()
    values = []
    if re.fullmatch(r"-?\d{1,20}", word, re.ASCII) and not re.fullmatch(r"8000\d{4}", word):
        values.append(int(word))
    if re.fullmatch(r"0x[0-9a-f]{1,16}|[0-9a-f]{1,2}|[0-9a-f]{8}|(?=.*[a-f])[0-9a-f]{3,4}", word):
        values.append(int(word, 16))
    # A negative code may have been widened to 64 bits on its way to the log.
    fitting = (value for value in values if -(2**31) <= value < 2**32 or value >> 31 == 2**33 - 1)
    return list(dict.fromkeys(value & 0xFFFFFFFF for value in fitting))
