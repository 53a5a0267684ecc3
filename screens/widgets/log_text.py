"""How one line of a log looks."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rich.style import Style
from rich.text import Text
from workbench.diagnosis.codes import annotate

from workbench.diagnosis.engine import Mark
from workbench.logs.formats import NOTICE, parse
from workbench.logs.patterns import Pattern
from workbench.text import plain

PARTS = ("muted", "tag", "warning", "error", "evidence", "harmless", "code", "match", "notice")

_MARKS = {"evidence": ("▶", "error"), "consequence": ("↳", "muted"), "harmless": ("✓", "harmless")}
_LEVEL_PARTS = {"W": "warning", "E": "error", "F": "error"}
_CLOCK = re.compile(r"\d\d:\d\d:\d\d(?:\.\d{3})?")
# FastRPC starts each message with the path of its source file, which alone can fill a narrow pane.
_SOURCE_FOLDERS = re.compile(r"^(?:[\w.+-]*/){2,}(?=[\w.+-]+:\d+:)")
_WIDE = 130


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
        symbol, symbol_part = _MARKS.get(kind, (" ", "muted"))

        margin = Text()
        margin.append(f"{symbol} ", self.styles[symbol_part])
        if record.time:
            clock = _CLOCK.search(record.time)
            margin.append(f"{clock[0] if clock else record.time:>12} ", self.styles["muted"])
        if record.pid is not None and self.width >= _WIDE:
            margin.append(f"{record.pid:5} ", self.styles["muted"])
        if record.tag or record.pid is not None:
            margin.append(f"{record.level or ' '} ", self.styles[level_part])
            margin.append(self._tag(record.tag), self.styles["tag"])

        message = Text(_SOURCE_FOLDERS.sub("…/", record.message))
        if faint or kind in ("consequence", "harmless"):
            message.stylize(self.styles["muted"])
        elif kind == "evidence" or level_part != "muted":
            message.stylize(self.styles["evidence" if kind else level_part])
        for pattern in self.highlights:
            for start, end in pattern.spans(message.plain):
                message.stylize(self.styles["match"], start, end)
        for code in sorted(annotate(message.plain), key=lambda code: -code.end):
            if code.name not in record.message:
                name = Text.assemble((f" ‹{code.name}›", self.styles["code"]))
                message = message[: code.end] + name + message[code.end :]
        if kind == "harmless":
            message = Text.assemble(("harmless ", self.styles["harmless"]), message)
        if repeats > 1:
            message = Text.assemble((f"×{repeats:,} ", self.styles["code"]), message)
        return margin, message

    def _tag(self, tag: str) -> str:
        """Programs log under their paths, where the end says the most."""
        room = 18 if self.width >= _WIDE else 10
        name = Text(tag.rpartition("/")[2] or tag)
        name.truncate(room, overflow="ellipsis", pad=True)
        return f"{name.plain} "


def details(line: str, mark: Mark | None) -> str:
    """The whole line, and all that is known about it."""
    paragraphs = [line, *(f"{code.name}: {code.meaning}" for code in annotate(line))]
    if mark:
        paragraphs.append(f"{mark.kind.capitalize()}: {mark.note}")
    return "\n\n".join(paragraphs)
