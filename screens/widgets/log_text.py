"""How one line of a log looks."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rich.style import Style
from rich.text import Text

from workbench.diagnosis.codes import annotate
from workbench.diagnosis.engine import Mark
from workbench.logs.formats import NOTICE, Record, parse
from workbench.logs.patterns import Pattern
from workbench.text import plain

PARTS = ("muted", "tag", "warning", "error", "evidence", "harmless", "code", "match", "notice")

_MARKS = {"evidence": ("▶", "error"), "consequence": ("↳", "muted"), "harmless": ("✓", "harmless")}
_LEVEL_PARTS = {"W": "warning", "E": "error", "F": "error"}
_CLOCK = re.compile(r"\d\d:\d\d:\d\d(?:\.\d{3})?")
# FastRPC starts each message with the path of its source file, which alone can fill a narrow pane.
_SOURCE_FOLDERS = re.compile(r"^(?:[\w.+-]*/){2,}(?=[\w.+-]+:\d+:)")
# From each width of pane: the room for the time, whether the pid shows, and the room for the tag.
_COLUMNS = ((130, (12, True, 18)), (96, (12, False, 12)), (64, (8, False, 8)), (0, (0, False, 0)))


@dataclass(frozen=True)
class LogText:
    styles: Mapping[str, Style]
    """For each of PARTS."""
    width: int
    highlights: Iterable[Pattern]

    def line(self, line: str, mark: Mark | None, repeats: int, faint: bool) -> tuple[Text, Text]:
        """Its margin and its message."""
        if line.startswith(NOTICE):
            return Text("  "), Text(f"── {plain(line.removeprefix(NOTICE))} ──", self.styles["notice"])
        record = parse(plain(line).expandtabs(4))
        kind = mark.kind if mark else ""
        level_part = _LEVEL_PARTS.get(record.level, "muted")
        faint = faint or kind in ("consequence", "harmless")

        message = Text(_SOURCE_FOLDERS.sub("…/", record.message))
        if faint:
            message.stylize(self.styles["muted"])
        elif kind == "evidence" or level_part != "muted":
            message.stylize(self.styles["evidence" if kind else level_part])
        for pattern in self.highlights:
            for start, end in pattern.spans(message.plain):
                message.stylize(self.styles["match"], start, end)
        for code in sorted(annotate(message.plain), key=lambda code: -code.end):
            if code.name not in record.message:
                name = Text.assemble((f" ‹{code.name}›", self.styles["muted" if faint else "code"]))
                message = message[: code.end] + name + message[code.end :]
        if kind == "harmless":
            message = Text.assemble(("harmless ", self.styles["harmless"]), message)
        if repeats > 1:
            message = Text.assemble((f"×{repeats:,} ", self.styles["code"]), message)
        return self._margin(record, kind), message

    def _margin(self, record: Record, kind: str) -> Text:
        clock_room, with_pid, tag_room = next(columns for least, columns in _COLUMNS if self.width >= least)
        symbol, symbol_part = _MARKS.get(kind, (" ", "muted"))
        margin = Text.assemble((f"{symbol} ", self.styles[symbol_part]))
        if record.time and clock_room:
            clock = found[0][:clock_room] if (found := _CLOCK.search(record.time)) else record.time
            margin.append(f"{clock:>{clock_room}} ", self.styles["muted"])
        if record.pid is not None and with_pid:
            margin.append(f"{record.pid or '':>5} ", self.styles["muted"])
        if record.tag or record.pid is not None:
            margin.append(f"{record.level or ' '} ", self.styles[_LEVEL_PARTS.get(record.level, "muted")])
            if tag_room:
                # Programs log under their paths, where the end says the most.
                tag = Text(record.tag.rpartition("/")[2] or record.tag)
                tag.truncate(tag_room, overflow="ellipsis", pad=True)
                margin.append(f"{tag.plain} ", self.styles["tag"])
        return margin


def details(line: str, mark: Mark | None) -> str:
    """The whole line, and all that is known about it."""
    paragraphs = [line, *(f"{code.name}: {code.meaning}" for code in annotate(line))]
    if mark:
        paragraphs.append(f"{mark.kind.capitalize()}: {mark.note}")
    return "\n\n".join(paragraphs)
