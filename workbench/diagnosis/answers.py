"""Finding a model's garbled answer among a log's lines. No message announces it, so no rule can."""

import re
from functools import cached_property

import hyperscan

from workbench.diagnosis.catalogue import causes
from workbench.diagnosis.garble import garbled, garbled_line
from workbench.findings import Finding
from workbench.text import sanitize

STAMPED_LINES = 2_000
"""Lines that a logger has stamped are read only this far into a log, since a long logcat has no other kind."""
SEARCHED_LINES = 200_000
"""Further into a logcat, a program's own output is looked for only in chunks that start or end with it."""
MOST_WORDINGS = 50_000

_STAMPED = re.compile(rb" *\d+[-.:]\d|[VDIWEF][/( ]|\[ *(?:\d|[A-Z]+ *\] )|\w+_\w+ *:|load:|\s+at ")
_USUAL_STAMP = re.compile(rb" *\d|[VDIWEF][/(]|\[[ \d]|\n")
_NO_USUAL_STAMP = rb"\n(?:[^\n 0-9VDIWEF\[]| +[^ 0-9]|[VDIWEF][^/(]|\[[^ 0-9])"
_LABELLED = re.compile(rb"\b(?:response|answer|reply|assistant|(?:generated|output)(?: text)?)\W{0,2}[:=] *(.+)", re.I)
_SHORTEST = 16
_NUMBERS = b"0123456789abcdef"


class AnswerReader:
    def __init__(self) -> None:
        self.finding: Finding | None = None
        """For the first garbled line."""
        self._seen: set[int] = set()

    @cached_property
    def _unstamped(self) -> hyperscan.Database:
        database = hyperscan.Database()
        database.compile([_NO_USUAL_STAMP])
        return database

    def feed(self, chunk: bytes, first_number: int) -> bool:
        """Whether this chunk gave the finding."""
        if self.finding or len(self._seen) >= MOST_WORDINGS:
            return False
        if first_number > STAMPED_LINES and self._is_all_stamped(chunk, first_number):
            return False
        wordings = list(map(hash, chunk.translate(None, _NUMBERS).split(b"\n")))
        if self._seen.issuperset(wordings):
            return False
        for number, (wording, line) in enumerate(zip(wordings, chunk.split(b"\n"), strict=True), first_number):
            if wording in self._seen or len(answer := _answer(line, number)) < _SHORTEST:
                continue
            self._seen.add(wording)
            if why := garbled_line(answer) or _undecodable(answer):
                cause, title = causes()["garbled-output"], f"The model's output {why}"
                evidence = (sanitize(answer.strip()[:160]),)
                self.finding = Finding(cause.id, cause.severity, title, evidence, cause.fix, lines=(number,))
                return True
        return False

    def _is_all_stamped(self, chunk: bytes, first_number: int) -> bool:
        """Whether each line is blank, or starts as those of logcat and the kernel do."""
        last = chunk.rfind(b"\n", 0, -1) + 1
        if not (_USUAL_STAMP.match(chunk) and _USUAL_STAMP.match(chunk, last)):
            return False
        try:
            if first_number < SEARCHED_LINES:
                self._unstamped.scan(chunk, lambda *_: True)
        except hyperscan.ScanTerminated:
            return False
        return True


def _undecodable(line: str) -> str | None:
    """Stray bytes are common in a log, so they count only where the line calls them an answer."""
    labelled = _LABELLED.search(line.encode()) if "\ufffd" in line else None
    return garbled(labelled[1].decode()) if labelled else None


def _answer(line: bytes, number: int) -> str:
    """The part of a line that a model may have written."""
    if _STAMPED.match(line):
        labelled = _LABELLED.search(line) if number <= STAMPED_LINES else None
        line = labelled[1] if labelled else b""
    return line.decode(errors="replace")
