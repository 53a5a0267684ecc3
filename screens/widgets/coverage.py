"""A table of each SDK against each Hexagon arch."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.content import Content
from textual.widgets import OptionList, Static

from workbench.artifacts.describe import summary
from workbench.doctor.coverage import Collection, archs_of
from workbench.inventory.facts import Facts
from workbench.planning.plan import Plan
from workbench.text import counted

from ..dialogs import ShowText
from ..page import Styled
from .cells import MUTED, cell, path_end, short_paths

_VERDICTS = {True: ("✓ ", "$text-success"), False: ("! ", "$text-warning"), None: ("  ", MUTED)}
_MOST_TITLE, _MOST_VERDICT = 24, 48


class CoverageTable(Styled, VerticalGroup):
    def __init__(self, *, classes: str) -> None:
        super().__init__(classes=classes)
        self.border_title = "SDKs and libraries found"
        self._heading = Static()
        self._rows = OptionList(compact=True)
        self._collections: Sequence[Collection] = ()
        self._facts = Facts()
        self._plan: Plan | None = None

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self._rows

    def say(self, message: str) -> None:
        self._collections, self.border_subtitle = (), ""
        self._heading.update(cell(message))
        self._rows.clear_options()

    def show(self, collections: Sequence[Collection], facts: Facts) -> None:
        self._collections, self._facts = collections, facts
        self._draw()

    def mark_used(self, plan: Plan | None) -> None:
        self._plan = plan
        self._draw()

    def on_resize(self) -> None:
        self._draw()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_index < len(self._collections):
            self.border_subtitle = cell(
                path_end(self._place(self._collections[event.option_index]), self.size.width - 4)
            )

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        chosen = self._collections[event.option_index]
        lines = [chosen.place, chosen.verdict and f"For this device: {chosen.verdict}"]
        lines += [f"{arch} lacks {', '.join(names)}" for arch, names in sorted(chosen.lacking.items()) if names]
        files = [
            f"{str(found.source).removeprefix(chosen.place)[1:] or found.source.name}\n    {summary(found)}"
            for found in chosen.files
        ]
        heading = f"{chosen.title}: {counted(len(files), 'file')}"
        self.app.push_screen(ShowText(heading, "\n".join([*filter(None, lines), "", *files])))

    def _place(self, collection: Collection) -> str:
        return short_paths(collection.place, self.app.setup)

    def _draw(self) -> None:
        if not self._collections:
            return
        archs, own = archs_of(self._collections, self._facts), self._facts.htp_arch.value
        title_width = min(max(len(each.title) for each in self._collections), _MOST_TITLE)
        room = self.size.width - title_width - 4 * len(archs) - 6
        verdict_width = min(
            max(16, *(len(each.verdict) + 2 for each in self._collections)), max(room, 16), _MOST_VERDICT
        )
        place_width = room - verdict_width - 3

        def row(each: Collection) -> Content:
            symbol, style = _VERDICTS[each.complete]
            return Content.assemble(
                ("● ", "$text-primary") if self._plan and each.used_by(self._plan) else "  ",
                cell(each.title, title_width),
                " ",
                *(_mark(each.lacking.get(arch), matters=own in (None, arch)) for arch in archs),
                "  ",
                cell(symbol + each.verdict, verdict_width, style),
                cell(f"  {path_end(self._place(each), place_width)}" if place_width > 24 else "", style=MUTED),
            )

        self._heading.update(
            Content.assemble(
                " " * (title_width + 3),
                *((f"{arch:>4}", "bold $text-primary" if arch == own else "") for arch in archs),
                "  " + ("For this device" if own else "").ljust(verdict_width),
                "  Where" if place_width > 24 else "",
            )
        )
        cursor = min(self._rows.highlighted or 0, len(self._collections) - 1)
        self._rows.set_options(map(row, self._collections)).highlighted = cursor


def _mark(lacking: tuple[str, ...] | None, matters: bool) -> tuple[str, str]:
    if lacking is None:
        return "  · ", MUTED
    symbol, style = _VERDICTS[not lacking]
    return f"  {symbol}", f"bold {style}" if matters else MUTED
