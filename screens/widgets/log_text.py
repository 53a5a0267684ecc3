"""How one line of a log looks."""

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style

from workbench.diagnosis.codes import annotate
from workbench.diagnosis.engine import Mark
from workbench.logs.formats import NOTICE, Record, parse
from workbench.logs.patterns import Pattern
from workbench.text import sanitize

PARTS = ("plain", "muted", "tag", "warning", "error", "evidence", "harmless", "code", "match", "notice")

_MARKS = {"evidence": ("▶", "error"), "consequence": ("↳", "muted"), "harmless": ("✓", "harmless")}
_LEVEL_PARTS = {"W": "warning", "E": "error", "F": "error"}
_CLOCK = re.compile(r"\d\d:\d\d:\d\d(?:\.\d{3})?")
# FastRPC starts each message with the path of its source file, which alone can fill a narrow pane.
_SOURCE_FOLDERS = re.compile(r"^(?:[\w.+-]*/){2,}(?=[\w.+-]+:\d+:)")
_SOURCE = re.compile(r"^[\w.+/-]+\.c:\d+:(?:0x[0-9a-f]+:\d+:|:)? *")
_ROOM_FOR_SOURCE = 96
# From each width of pane: the room for the time, whether the pid shows, and the room for the tag.
_COLUMNS = ((130, (12, True, 18)), (96, (12, False, 12)), (64, (8, False, 8)), (0, (0, False, 0)))
_MOST_HIGHLIGHTS = 50

_Span = tuple[int, int, str]
"""A start, an end and one of PARTS. Of two that overlap, the later wins."""
_END = sys.maxsize


@dataclass(frozen=True)
class LogText:
    """Turns log lines into styled segments. By way of Rich's Text, a screenful would take several times as long."""

    styles: Mapping[str, Style]
    """For each of PARTS."""
    width: int
    wrap: bool
    highlights: Iterable[Pattern]

    def rows(self, line: str, mark: Mark | None, repeats: int, faint: bool) -> list[list[Segment]]:
        """Draw a line as one row of segments, or as several if it wraps."""
        if line.startswith(NOTICE):
            margin, text, spans = [], f"── {sanitize(line.removeprefix(NOTICE))} ──", [(0, _END, "notice")]
        else:
            record, kind = parse(sanitize(line).expandtabs(4)), mark.kind if mark else ""
            margin = self._margin(record, kind)
            text, spans = self._message(record, kind, repeats, faint or kind in ("consequence", "harmless"))
        indent = Segment.get_line_length(margin)
        breaks = _breaks(text, max(10, self.width - indent)) if self.wrap else [0, len(text)]
        rows: list[list[Segment]] = []
        for start, end in pairwise(breaks):
            cuts = sorted({start, end, *(at for span in spans for at in span[:2] if start < at < end)})
            row = [Segment(" " * indent, self.styles["plain"])] if rows else margin
            for left, right in pairwise(cuts):
                part = next(part for low, high, part in reversed(spans) if low <= left < high)
                row.append(Segment(text[left:right], self.styles[part]))
            rows.append(row)
        return rows

    def _message(self, record: Record, kind: str, repeats: int, faint: bool) -> tuple[str, list[_Span]]:
        spans = [(0, _END, "muted" if faint else kind or _LEVEL_PARTS.get(record.level, "plain"))]
        text = ""

        def add(words: str, part: str) -> None:
            nonlocal text
            spans.append((len(text), len(text := text + words), part))

        if repeats > 1:
            add(f"×{repeats:,} ", "code")
        if kind == "harmless":
            add("harmless ", "harmless")
        message, copied = self._shortened(record.message), 0
        for code in sorted(annotate(message), key=lambda code: code.end):
            if code.name not in message:
                text += message[copied : code.end]
                copied = code.end
                add(f" ‹{code.name}›", "muted" if faint else "code")
        text += message[copied:]
        matches = (span for pattern in self.highlights for span in islice(pattern.spans(text), _MOST_HIGHLIGHTS))
        return text, [*spans, *((start, end, "match") for start, end in matches)]

    def _shortened(self, message: str) -> str:
        return _SOURCE_FOLDERS.sub("…/", message) if self.width >= _ROOM_FOR_SOURCE else _SOURCE.sub("… ", message)

    def _margin(self, record: Record, kind: str) -> list[Segment]:
        clock_room, with_pid, tag_room = next(columns for least, columns in _COLUMNS if self.width >= least)
        cells = [_MARKS.get(kind, (" ", "muted"))]
        if record.time and clock_room:
            clock = found[0][:clock_room] if (found := _CLOCK.search(record.time)) else record.time
            cells.append((clock.rjust(clock_room), "muted"))
        if record.pid is not None and with_pid:
            cells.append((f"{record.pid or '':>5}", "muted"))
        if record.tag or record.pid is not None:
            cells.append((record.level or " ", _LEVEL_PARTS.get(record.level, "muted")))
            if tag_room:
                tag = record.tag.rpartition("/")[2] or record.tag  # Programs log under their paths.
                cut = cell_len(tag) > tag_room
                cells.append((set_cell_size(tag, tag_room - cut) + "…" * cut, "tag"))
        return [Segment(f"{text} ", self.styles[part]) for text, part in cells]


def _breaks(text: str, room: int) -> list[int]:
    """Where each row starts, and the end. A row ends after a space unless that would waste half of it."""
    breaks = [0]
    while cell_len(text[(start := breaks[-1]) : start + room + 1]) > room:
        row = text[start : start + room]
        row = row if row.isascii() else chop_cells(row, room)[0]
        breaks.append(start + (row.rfind(" ", room // 2) + 1 or len(row)))
    return [*breaks, len(text)]


def details(line: str, mark: Mark | None) -> str:
    """Describe one line: its whole text, and all that is known about it."""
    paragraphs = [line, *(f"{code.name}: {code.meaning}" for code in annotate(line))]
    if mark:
        paragraphs.append(f"{mark.kind.capitalize()}: {mark.note}")
    return "\n\n".join(paragraphs)
