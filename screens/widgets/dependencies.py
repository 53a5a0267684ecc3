"""A plan's dependency tree, as the two loaders will resolve it."""

from collections.abc import Sequence

from textual.content import Content
from textual.widgets import OptionList

from workbench.planning.plan import SIDE_NAMES, Dependency, outline

from ..dialogs import ShowText
from ..page import Styled
from .cells import MUTED, cell, path_end, short_paths
from .findings import STYLES

_LEAST_ORIGIN = 20


class DependencyTree(Styled, OptionList):
    def __init__(self, *, classes: str) -> None:
        super().__init__(classes=classes)
        self._rows: list[tuple[str, Dependency]] = []

    def show(self, roots: Sequence[Dependency]) -> None:
        self._rows, side = [], None
        for guide, node in outline(roots):
            self._rows.append((f"{SIDE_NAMES[node.side] if node.side != side else '':3} {guide}", node))
            side = node.side
        self.border_subtitle = ""
        self._draw()
        self.highlighted = next((n for n, (_, each) in enumerate(self._rows) if each.problem), 0) if roots else None

    def on_resize(self) -> None:
        self._draw()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_index < len(self._rows):
            self.border_subtitle = cell(path_end(self._origin(self._rows[event.option_index][1]), self.size.width - 4))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        _, chosen = self._rows[event.option_index]
        rows = {
            "Runs on": SIDE_NAMES[chosen.side],
            "State": chosen.detail,
            "From": chosen.origin,
            "On the device": chosen.path or "not found",
            "Needs": ", ".join(need.name for need in chosen.needs),
        }
        self.app.push_screen(
            ShowText(chosen.name, "\n".join(f"{key:14} {value}" for key, value in rows.items() if value))
        )

    def _origin(self, node: Dependency) -> str:
        return short_paths(node.origin, self.app.setup)

    def _draw(self) -> None:
        room = self.size.width - 4  # The symbol, two spaces and a scroll bar.
        names = max((len(guide + each.name) for guide, each in self._rows), default=0)
        details = max((len(each.detail) for _, each in self._rows), default=0)
        origins = room - names - details - 2

        def line(guide: str, each: Dependency) -> Content:
            style = STYLES[each.problem] if each.problem else ""
            # In a narrow panel the details give way, not the names.
            width = max(min(names, room - len(each.detail)) - len(guide), len(each.name))
            origin = (
                f"{'':{details - len(each.detail)}}  {path_end(self._origin(each).removesuffix(each.name), origins)}"
            )
            return Content.assemble(
                (guide, MUTED),
                (f"{each.problem.symbol} ", style) if each.problem else ("✓ ", "$text-success"),
                cell(each.name, width, style),
                cell(f" {each.detail}", style=style),
                cell(origin if origins >= _LEAST_ORIGIN else "", style=MUTED),
            )

        cursor = self.highlighted
        self.set_options(line(*each) for each in self._rows).highlighted = cursor
