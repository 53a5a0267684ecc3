"""One device's verdicts and facts, or two devices' side by side."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Container, VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget
from textual.widgets import Static

from workbench.errors import NothingAttached
from workbench.fleet import DISCONNECTED, FleetState
from workbench.text import sanitize

from ..page import Styled
from .cells import cell
from .device_list import name_of

if TYPE_CHECKING:
    from workbench.inventory.survey import Inventory

_LABEL, _GAP = 19, 2


class Sheet(Widget):
    """Rows of a label and values. Each value wraps within its column."""

    _rows: Sequence[Sequence[Content]] = ()
    _laid_out: tuple[int, list[Content]] = (0, [])

    def show(self, rows: Sequence[Sequence[Content]]) -> None:
        self._rows, self._laid_out = rows, (0, [])
        self.display = bool(rows)
        self.refresh(layout=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render(self) -> Content:
        return Content("\n").join(self._lines(self.size.width))

    def _lines(self, width: int) -> list[Content]:
        if self._laid_out[0] != width:
            self._laid_out = (width, [line for row in self._rows for line in _lay_out(row, width)])
        return self._laid_out[1]


def _lay_out(row: Sequence[Content], width: int) -> list[Content]:
    each = max(8, (width - _LABEL) // max(1, len(row) - 1) - _GAP)
    widths = [_LABEL, *[each] * (len(row) - 1)]
    columns = [text.wrap(room) for text, room in zip(row, widths, strict=True)]
    return [
        Content(" " * _GAP).join(part.truncate(room, pad=True) for part, room in zip(parts, widths, strict=True))
        for parts in zip_longest(*columns, fillvalue=Content())
    ]


class DeviceDetail(Styled, VerticalScroll):
    def __init__(self, *, classes: str) -> None:
        super().__init__(classes=classes)
        self._notice, self._glance = Static(id="notice"), Static(id="glance")
        self._verdicts, self._facts = Sheet(), Sheet()
        self._inventories: list[Inventory] = []
        self._with_issues = False
        self._heading: object = None

    def compose(self) -> ComposeResult:
        yield self._notice
        yield self._glance
        yield Container(self._verdicts, self._facts, id="sheets")

    def on_resize(self) -> None:
        self.set_class(self.outer_size.width >= 140, "-two-columns")
        if self._inventories:
            self._fill()

    def show(self, state: FleetState, inventories: list[Inventory]) -> None:
        heading = (_title(state, inventories), _notice(state), _hint(state, inventories))
        if heading != self._heading:
            self._heading = heading
            self.border_title, notice, self.border_subtitle = heading
            self._notice.update(notice)
            self._notice.display = bool(notice)
        if inventories != self._inventories:
            self._inventories = inventories
            self._fill()

    def toggle_issues(self) -> None:
        self._with_issues = not self._with_issues
        self._fill()
        self.scroll_home(animate=False)

    def _fill(self) -> None:
        # Imported late, to be off the path to the first frame.
        from . import device_rows

        alone = self._inventories[0] if len(self._inventories) == 1 else None
        self._glance.display = alone is not None
        if alone:
            roomy = self.has_class("-two-columns")
            self._glance.update(device_rows.glance(alone))
            self._verdicts.show(device_rows.verdicts(alone, roomy=roomy, with_issues=self._with_issues))
            self._facts.show(device_rows.facts(alone))
        else:
            self._verdicts.show(())
            self._facts.show(device_rows.side_by_side(self._inventories))


def _title(state: FleetState, inventories: Sequence[Inventory]) -> Content:
    if state.selected is None:
        return Content()
    what = "Side by side" if len(inventories) > 1 else name_of(state.selected, state)
    which = "SIMULATED" if state.selected.simulated else state.selected.serial
    return cell(what if what == which else f"{what} · {which}")


def _notice(state: FleetState) -> Content:
    """What is wrong with the selected device, if anything."""
    if (selected := state.selected) is None:
        return Content()
    if not selected.ready:
        lost = state.problem if selected.state == DISCONNECTED else None
        title, remedy = f"This device is {selected.state}", selected.remedy
        if selected.needs_terminal:
            remedy = f"Press Enter to sign in.\n\n{remedy}"
        if lost and not isinstance(lost, NothingAttached):
            title, remedy = lost.title, lost.remedy
        remedy += " What follows is from when it was last seen." if state.inventory else ""
    elif failure := state.failures.get(selected.serial):
        title, remedy = failure.title, f"{failure.remedy} Press k to ask again."
    else:
        return Content() if state.inventory else Content.styled("Reading…", "dim")
    return Content.assemble((f"✗ {sanitize(title)}\n", "bold $text-error"), sanitize(remedy).strip())


def _hint(state: FleetState, inventories: Sequence[Inventory]) -> str:
    if len(inventories) > 1:
        return "≠ marks a difference · c Back"
    if not inventories or not state.ready:
        return ""
    if state.serial in state.probing:
        return "Checking…"
    measured = state.serial in state.chosen or inventories[0].simulated
    return f"{'' if measured else 'k Check the NPU and GPU · '}i Advice · pgdn More"
