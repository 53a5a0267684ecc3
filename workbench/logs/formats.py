"""One line of any log, taken apart: logcat's formats, Android Studio's, the kernel's, syslog, bare stderr."""

import re
from functools import lru_cache
from typing import NamedTuple

LEVELS = "VDIWEF"
"""Least severe first."""

LEVEL_NAMES = {
    "verbose": "V",
    "trace": "V",
    "debug": "D",
    "info": "I",
    "warn": "W",
    "warning": "W",
    "error": "E",
    "fatal": "F",
    "assert": "F",
}

RUN_TAG = "run"
"""The tag of what a runtime printed, once it is merged with logcat."""

NOTICE = "--------- Workbench: "
"""Starts a line that Workbench itself put into a log, as to mark a gap."""

SIMULATED = f"{NOTICE}this log comes from a simulated device\n".encode()


class Record(NamedTuple):
    """The fields of one line. What the line does not say is empty."""

    message: str
    time: str = ""
    pid: int | None = None
    tid: int | None = None
    level: str = ""
    """One of LEVELS."""
    tag: str = ""
    package: str = ""

    def threadtime(self) -> str:
        """The line as `logcat -v threadtime` prints it."""
        return threadtime_prefix(self.time, self.pid or 0, self.tid or 0, self.level or "I", self.tag) + self.message


def threadtime_prefix(time: str, pid: int | str, tid: int | str, level: str, tag: str) -> str:
    return f"{time} {pid:>5} {tid:>5} {level} {tag:8}: "


# No prefix is longer than this, which also bounds the time that a line can take.
_PREFIX_LIMIT = 400

TIME = r"(?P<time>(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d\.\d{3,9}(?: [+-]\d{4})?|\d+\.\d{3,9})"
_LEVEL = r"(?P<level>[VDIWEFA])"
_PID = r"(?P<pid>\d{1,9})"
_TID = r"(?P<tid>\d{1,9})"
_UID = r"(?: *+\w+:)?? *+"
_TAG = r"(?P<tag>.{0,128}?)"
_COLON = r":(?: |$)"

LONG_HEADING = rf"\[ ++{TIME} {_UID}{_PID}: *+{_TID} {_LEVEL}/{_TAG} *+\] *$"
"""In `logcat -v long`, the line above each message."""

_FORMATS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        # threadtime
        rf" *+{TIME} ++(?:\w+:? ++)??{_PID} ++{_TID} {_LEVEL} {_TAG}{_COLON}",
        # Android Studio before 2022
        rf"(?:{TIME} )?{_PID}-{_TID}(?:/(?P<package>\S+))? {_LEVEL}/{_TAG}{_COLON}",
        # time and brief
        rf"(?: *+{TIME} )?{_LEVEL}/{_TAG}\({_UID}{_PID}\){_COLON}",
        # tag
        rf"(?: *+{TIME} )?{_LEVEL}/{_TAG}{_COLON}",
        # thread and process
        rf"{_LEVEL}\((?: *+[a-z]\w*:| *+\d+:(?= *\d+:))? *+{_PID}(?:: *+{_TID})?\) ",
        LONG_HEADING,
        # Android Studio, whose columns can each be switched off
        rf"(?=\d.*? [VDIWEFA]  |.*?  [VDIWEFA]  )(?:{TIME} ++)?(?:{_PID}-{_TID} {{1,5}})?"
        rf"(?P<tag>\S.{{0,40}}?)??(?: ++(?P<package>\S++))? *+(?<= ){_LEVEL}  ",
        # kernel
        r"(?:<(?P<priority>\d{1,3})>)?\[ *+(?P<time>\d+\.\d{6})\](?:\[ *+[TC]\d+\])? ?(?P<kernel>)",
        # syslog and the journal
        r"(?:(?P<time>[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d(?:\.\d+)?) \S+ |(?=\S+\[\d+\]: ))"
        rf"(?P<tag>[^\s:\[]+|[^:\[]{{1,64}}(?=\[\d+\]))(?:\[{_PID}\])?{_COLON}",
        # threadtime, cut down by whoever pasted it
        rf"{_LEVEL} (?P<tag>[A-Za-z][\w.-]*) *{_COLON}",
    )
]

_NAMES = "|".join(name.upper() for name in LEVEL_NAMES)
_STATED_LEVEL = re.compile(rf"[\[<] ?({_NAMES}|[VDIWEF]) *[\]>:]|^({_NAMES}):|^([VDIWEF])(?: |\d{{4}} )[\d\[]")
_PROCESS_TAG = re.compile(r"  \(([^()]*)\)$")
_KERNEL_LEVELS = "FFFEWIID"


@lru_cache(maxsize=256)  # A flood repeats one line.
def parse(line: str) -> Record:
    """Take a line apart. One in no known format is all message."""
    start = len(line) - len(line.lstrip("> ")) if line.startswith(">") else 0  # Quoted in Markdown.
    for pattern in _FORMATS:
        if found := pattern.match(line, start, _PREFIX_LIMIT):
            return _record(found.groupdict(""), line[found.end() :])
    return Record(line, level=stated_level(line))


def stated_level(message: str) -> str:
    """The level that a program wrote into its own text, as in `[ERROR]` or `QnnDsp <W>`."""
    found = _STATED_LEVEL.search(message, 0, 80)
    if not found:
        return ""
    word = "".join(found.groups(""))
    return LEVEL_NAMES.get(word.lower(), word)


def _record(fields: dict[str, str], message: str) -> Record:
    pid, tid, tag = fields.get("pid"), fields.get("tid"), fields.get("tag", "")
    level = fields.get("level", "").replace("A", "F")
    if "kernel" in fields:
        tag = "kernel"
        level = _KERNEL_LEVELS[int(fields["priority"]) % 8] if fields["priority"] else ""
    elif "tag" not in fields and (suffix := _PROCESS_TAG.search(message)):
        tag, message = suffix[1], message[: suffix.start()]
    return Record(
        message,
        fields.get("time", ""),
        int(pid) if pid else None,
        int(tid) if tid else None,
        level or stated_level(message),
        tag.rstrip(" "),
        fields.get("package", ""),
    )
