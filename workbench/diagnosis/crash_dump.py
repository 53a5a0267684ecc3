"""Reads the DSP's crash dumps out of a log, where other lines come between theirs and Markdown has mangled them."""

import re
from dataclasses import dataclass, field

from workbench.text import sanitize

_MOST_DUMPS = 500
_MOST_FRAMES = 32
_LONGEST_GAP = 300
_LONGEST_LINE = 1_000

# Pasting into an issue tracker turns `__Fault PC : 0xE5B87384__` into `__Fault PC : 0xE5B8738_4_`.
_HEX = r"(?:0x)?([0-9a-f][0-9a-f_*]{0,15})\b"
_COLON = r"[\s_*]*:[\s_*]*"
_BANNER = re.compile(r"Process on \w+ CRASHED")
_PROCESS = re.compile(r'process "?.*? crashed in thread "[^"]*"\s*(.*)', re.IGNORECASE)
_OBJECT = re.compile(rf'Crashed Shared Object "?([^\s"]+)"?(?:\s+load address{_COLON}{_HEX})?', re.IGNORECASE)
_SHELL = re.compile(rf"(\w+)\s+load address{_COLON}{_HEX}\s+and size{_COLON}{_HEX}", re.IGNORECASE)
_REGISTER = re.compile(rf"(?<![a-z])(Fault PC|LR|SP|Bad VA|FP|SSR|Error code){_COLON}(?=0x){_HEX}", re.IGNORECASE)
_FRAME = re.compile(rf"\[(?:<|&lt;)?{_HEX}(?:>|&gt;)?\]\s*(\S*?)(?:\+0x([0-9a-f]+))?:\s*\(([^()]*)\)", re.IGNORECASE)
_END = "End of Crash Report"


@dataclass(frozen=True)
class Frame:
    address: int
    symbol: str
    offset: int
    library: str


@dataclass(frozen=True)
class Shell:
    """The DSP process's own program, which holds its C library."""

    name: str
    start: int
    size: int


@dataclass
class Dump:
    """One crash report from the DSP. A log may hold any part of one."""

    reason: str | None = None
    library: str | None = None
    load_address: int | None = None
    shell: Shell | None = None
    registers: dict[str, int] = field(default_factory=dict)
    """By the dump's own labels, in lower case: "fault pc", "bad va"."""
    frames: list[Frame] = field(default_factory=list)
    lines: dict[int, str] = field(default_factory=dict)
    count: int = 1


class CrashReader:
    def __init__(self) -> None:
        self._dumps: list[Dump] = []
        self._next_number = 0
        self._open_until = 0

    def begin(self, chunk: bytes, start: int, number: int) -> None:
        """Read on from a line that belongs to a dump."""
        if number >= self._next_number and len(self._dumps) < _MOST_DUMPS:
            self._dumps.append(Dump())
            self._open_until = number + _LONGEST_GAP
            self._read(chunk, start, number)

    def resume(self, chunk: bytes, number: int) -> bool:
        """Go on with a dump that the last chunk left open, and say whether there was one."""
        if number > self._open_until:
            return False
        self._read(chunk, 0, number)
        return True

    def distinct(self) -> list[Dump]:
        """The first of each different crash, with a count of those like it."""
        alike: dict[object, list[Dump]] = {}
        for dump in self._dumps:
            if dump.library or dump.registers:
                place = [(frame.symbol, frame.offset) for frame in dump.frames[:1]]
                alike.setdefault((dump.library, dump.reason, *place), []).append(dump)
        for same in alike.values():
            same[0].count = len(same)
        return [same[0] for same in alike.values()]

    def _read(self, chunk: bytes, start: int, number: int) -> None:
        while start < len(chunk) and number <= self._open_until:
            end = chunk.find(b"\n", start) + 1 or len(chunk)
            line = sanitize(chunk[start : min(end, start + _LONGEST_LINE)].decode(errors="replace"))
            dump = self._dumps[-1]
            if _starts_another(dump, line):
                self._open_until = 0
                if len(self._dumps) == _MOST_DUMPS:
                    return
                self._dumps.append(dump := Dump())
                self._open_until = number + _LONGEST_GAP
            if found := _take(dump, line.replace("\\_", "_")):
                dump.lines[number] = found[0].strip()
                self._open_until = number + _LONGEST_GAP
            elif _END in line:
                self._open_until = 0
            start, number = end, number + 1
            self._next_number = number


def _starts_another(dump: Dump, line: str) -> bool:
    if dump.lines and (_BANNER.search(line) or _PROCESS.search(line)):
        return True
    return bool(dump.library and _OBJECT.search(line))


def _take(dump: Dump, line: str) -> re.Match[str] | None:
    if "crashed in thread" in line and (found := _PROCESS.search(line)):
        dump.reason = found[1].strip()
    elif found := _OBJECT.search(line):
        dump.library = _file_name(found[1])
        dump.load_address = _number(found[2]) if found[2] else None
    elif not dump.shell and "and size" in line and (found := _SHELL.search(line)):
        dump.shell = Shell(found[1], _number(found[2]), _number(found[3]))
    elif not dump.frames and (found := _REGISTER.search(line)) and found[1].lower() not in dump.registers:
        dump.registers[found[1].lower()] = _number(found[2])
    elif len(dump.frames) < _MOST_FRAMES and (found := _FRAME.search(line)):
        dump.frames.append(Frame(_number(found[1]), found[2], _number(found[3] or "0"), _file_name(found[4])))
    else:
        return None
    return found


def _number(digits: str) -> int:
    return int(re.sub("[_*]", "", digits), 16)


def _file_name(path: str) -> str:
    return path.strip().rpartition("/")[2]
