"""The error codes of FastRPC, QNN, Genie, OpenCL and Vulkan, in every form that logs print them."""

import csv
import re
from dataclasses import dataclass, replace
from functools import cache

from workbench.storage import asset

DSP_OFFSET = 0x80000400
"""Code that runs on the DSP adds this to nearly every FastRPC error."""

_LINE_LIMIT = 2_000
_NO_OFFSET = {0x27, 0x2E, 0x204, 0xFFFFFFFF}
_NUMBER = re.compile(r"(?<![\w.])(?:0x[0-9a-f]{1,16}|8000[0-9a-f]{4}|f{8}|-?\d{1,10})(?![\w]|\.\d)", re.IGNORECASE)
_NAME = re.compile(r"\b(?:AEE|QNN|GENIE|CL|VK)_[A-Z_]+\b")
_AFTER_A_FAILURE = re.compile(
    r"(?:err(?:or)?|code|status|fail(?:ed|ure)?|returned|ret|result|symbols|config|info|side|(?:create|execute|open)\w*)\W{0,4}$",
    re.IGNORECASE,
)
_ENDS_A_FAILURE = re.compile(r"(?=.*fail).*(?<!size)(?<!length)(?<!fd): ?[-\w]+\W*", re.IGNORECASE)
_PRINTED_BY = {
    "FastRPC": re.compile(r"remote.handle|fastrpc|ggml-hex|dspqueue|qnn_open|rpc status|listener|apps_dev", re.I),
    "QNN": re.compile(r"qnn|<[EW]>|context|genie|backend|device|graph|skel", re.IGNORECASE),
    "Genie": re.compile(r"genie", re.IGNORECASE),
    "OpenCL": re.compile(r"(?i:opencl)|\bCL ERROR|\bcl[A-Z]"),
    "Vulkan": re.compile(r"(?i:vulkan)|\bvk[A-Z:]"),
}
_PRINTS_ERRNO = re.compile(r"apps_std|mod_table|open_shell")


@dataclass(frozen=True)
class Code:
    family: str
    """The component whose code it is."""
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
        """The ways in which logs print it."""
        signed = [str(self.value - 2**32)] if self.value >= 2**31 else []
        return [hex(self.value), str(self.value), *signed] if self.value >= 0 else [str(self.value)]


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


@cache
def _by_name() -> dict[str, Code]:
    return {code.name: code for code in _table()}


def look_up(word: str) -> list[Code]:
    """The codes with this name, or this number in hex, decimal or signed form. A number may have several meanings."""
    if named := _by_name().get(word.upper()):
        return [named]
    return [code for value in _readings(word) for code in _by_value().get(value, ())]


def candidates(line: str) -> list[Code]:
    """Every meaning of the error codes in a line. A small number counts only where the line calls it an error."""
    found = [
        replace(_by_name()[name[0]], start=name.start(), end=name.end())
        for name in _NAME.finditer(line, 0, _LINE_LIMIT)
        if name[0] in _by_name() and _by_name()[name[0]].value
    ]
    for number in _NUMBER.finditer(line, 0, _LINE_LIMIT):
        found += (replace(code, start=number.start(), end=number.end()) for code in _meanings(number, line))
    return found


def annotate(line: str) -> list[Code]:
    """The error codes that a line gives by number, each in the meaning of the component that printed the line."""
    by_place: dict[int, Code] = {}
    for code in candidates(line):
        if line[code.start : code.end] != code.name and (code.on_dsp or _PRINTED_BY[code.family].search(line)):
            by_place.setdefault(code.start, code)
    return list(by_place.values())


def _meanings(number: re.Match[str], line: str) -> list[Code]:
    codes = [code for value in _readings(number[0])[:2] if value for code in _by_value().get(value, ())]
    if not codes or codes[0].on_dsp:
        return codes[:1]
    ends_a_failure = _ENDS_A_FAILURE.fullmatch(line) and not line[number.end() :].strip('". ')
    if not (ends_a_failure or _AFTER_A_FAILURE.search(line, max(number.start() - 24, 0), number.start())):
        return []
    # FastRPC prints its own codes in hex, and in some messages an errno in their place.
    from_fastrpc = number[0].lower().startswith(("0x", "ff")) and not _PRINTS_ERRNO.search(line)
    return [code for code in codes if from_fastrpc or code.family != "FastRPC"]


def _readings(word: str) -> list[int]:
    """The values that a number may have, likeliest first. Old FastRPC prints hex with no 0x."""
    word = word.lower()
    values = []
    if re.fullmatch(r"-?\d{1,20}", word, re.ASCII) and not re.fullmatch(r"8000\d{4}", word):
        values.append(int(word))
    if re.fullmatch(r"0x[0-9a-f]{1,16}|[0-9a-f]{1,2}|[0-9a-f]{8}|(?=.*[a-f])[0-9a-f]{3,4}", word):
        values.append(int(word, 16))
    # A negative code may have been widened to 64 bits on its way to the log.
    fitting = (value for value in values if -(2**31) <= value < 2**32 or value >> 31 == 2**33 - 1)
    return list(dict.fromkeys([*(value & 0xFFFFFFFF for value in fitting), *(value for value in values if value < 0)]))
