"""The rows of a log view. Only those on screen are ever parsed or styled."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.message import Message
from textual.reactive import Reactive
from textual.scroll_view import ScrollView
from textual.strip import Strip

from workbench.diagnosis.live import Diagnosed
from workbench.logs.patterns import Pattern
from workbench.logs.view import View

from ..page import Styled
from .log_text import PARTS, LogText


class LogLines(Styled, ScrollView, can_focus=True):
    """Draws a log's visible rows. It scrolls by whole rows even where they wrap, so none off screen is measured."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES = {f"log--{part}" for part in (*PARTS, "cursor")}
    BINDINGS = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("shift+up", "extend(-1)", show=False),
        Binding("shift+down", "extend(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home,g", "first", show=False),
        Binding("left", "pan(-1)", show=False),
        Binding("right", "pan(1)", show=False),
    ]

    virtual_size = Reactive(Size(0, 0))
    """Textual's own would lay out the whole screen again for each new line."""

    class Moved(Message):
        """The cursor or the selection changed, or following began or ended."""

    def __init__(self) -> None:
        super().__init__()
        self.styles.scrollbar_size_horizontal = 0  # It would take a row from a pane that may have four.
        self.view: View | None = None
        self.following = True
        self.paused = False
        self.wrap = False
        self.cursor: int | None = None
        """A line's number, so that it stays put when the filter changes."""
        self.selected_from: int | None = None
        self.count = 0
        """The rows on show. While paused, the view has more."""
        self._diagnosed: Diagnosed | None = None
        self._rows = array("I")
        self._search: Sequence[Pattern] = ()
        self._styled: LRUCache[tuple[int, int], list[list[Segment]]] = LRUCache(500)
        self._to_paint: list[tuple[int, list[Segment]]] = []
        self._widest = 0
        self._held_selection: int | None = None
        """A selection that was started by key outlasts plain moves; one made with Shift or the mouse does not."""

    @property
    def selected_rows(self) -> Sequence[int]:
        """The selection, else the row under the cursor, else those on screen."""
        if self.cursor is None:
            return sorted({number for number, _ in self._visible()})
        low, high = sorted((self.cursor, self.selected_from or self.cursor))
        return self._rows[bisect_left(self._rows, low) : bisect_right(self._rows, high)]

    def show_view(self, view: View, diagnosed: Diagnosed) -> None:
        """Take up a new view, or the rows that this one has gained."""
        rows, top = view.rows, self.scroll_offset.y
        if rows is self._rows and (self.paused or (len(rows) == self.count and not view.fold)):
            return
        if diagnosed is not self._diagnosed:
            self.following, self.paused, self.cursor, self.selected_from = True, False, None, None
        elif rows is not self._rows and self.count:
            held = self.cursor or self._rows[min(top, self.count - 1)]
            top += bisect_left(rows, held) - bisect_left(self._rows, held)
        if rows is not self._rows:
            self._forget()
        self.count = len(rows)
        self.view, self._diagnosed, self._rows = view, diagnosed, rows
        if self.cursor and self.count:
            self.cursor = rows[self._index(self.cursor)]
        self._fit(top)

    def restyle(self, search: Sequence[Pattern] | None = None) -> None:
        self._search = self._search if search is None else search
        self._forget()
        self._fit(self.scroll_offset.y)

    def follow(self) -> None:
        self.following, self.paused, self.cursor, self.selected_from = True, False, None, None
        self.count = len(self._rows)
        self._fit(0)
        self.post_message(self.Moved())

    def go_to(self, number: int, *, centre: bool = False) -> None:
        """Put the cursor on a line, or on the nearest row before it."""
        if self._rows and (not self.count or number > self._rows[self.count - 1]):
            self.count = len(self._rows)
        if not self.count:
            return
        index, top = self._index(number), self.scroll_offset.y
        self.cursor, self.following = self._rows[index], False
        height = self._area.height
        self._fit(self._top_for(index, height // 2) if centre else min(max(top, self._top_for(index, height)), index))
        self.post_message(self.Moved())

    def toggle_selecting(self) -> None:
        self.step(0)
        self.selected_from = None if self.selected_from else self.cursor
        self._held_selection = self.selected_from
        self.refresh()

    def step(self, step: int) -> None:
        """Move the cursor by some rows. If there is no cursor yet, only make it appear."""
        if self.cursor is not None:
            index = self._index(self.cursor) + step
        elif on_screen := self.selected_rows:
            index = self._index(on_screen[-1 if self.following or step < 0 else 0])
        else:
            return
        self.go_to(self._rows[max(0, min(index, self.count - 1))] if self.count else 0)

    def action_move(self, step: int) -> None:
        if self.selected_from != self._held_selection:
            self.selected_from = None
        self.step(step)

    def action_extend(self, step: int) -> None:
        self.step(0)
        self.selected_from = self.selected_from or self.cursor
        self.step(step)

    def action_page(self, direction: int) -> None:
        self.step(0)
        self.action_move(direction * max(1, len({number for number, _ in self._visible()}) - 1))

    def action_first(self) -> None:
        self.go_to(0)

    def action_pan(self, direction: int) -> None:
        self.scroll_relative(x=direction * 16, animate=False)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if number := self._number_at(event):
            self.selected_from = (self.selected_from or self.cursor) if event.shift else None
            self.go_to(number)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and (number := self._number_at(event)) and number != self.cursor:
            self.selected_from = self.selected_from or self.cursor
            self.go_to(number)

    def on_resize(self) -> None:
        self.restyle()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        vars(self).pop("_part_styles", None)
        self._forget()

    def watch_virtual_size(self, size: Size) -> None:
        self.vertical_scrollbar.window_virtual_size = size.height

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        following = new_value >= self.max_scroll_y and self.cursor is None and not self.paused
        if following != self.following:
            self.following = following
            self.post_message(self.Moved())
        self.call_next(self._widen)

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._text.width != self._area.width:  # Textual can lose a new widget's first Resize.
            self._forget()
            self.call_next(self.restyle)
        self._to_paint = self._visible()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        number, row = self._to_paint[y] if y < len(self._to_paint) else (0, [])
        width, left = self._text.width, self.scroll_offset.x
        if left:
            row = list(Strip(row).crop(left))
        row = Segment.adjust_line_length(row, width, self._text.styles["plain"])
        if self.cursor and (number - self.cursor) * (number - (self.selected_from or self.cursor)) <= 0:
            match, tint = self._text.styles["match"], self.get_component_rich_style("log--cursor").background_style
            row = [Segment(text, style if style is match else Style.null() + style + tint) for text, style, _ in row]
        return Strip(row, width)

    @cached_property
    def _part_styles(self) -> dict[str, Style]:
        return {part: self.get_component_rich_style(f"log--{part}") for part in PARTS}

    @cached_property
    def _text(self) -> LogText:
        highlights = (*(self.view.query.highlights if self.view else ()), *self._search)
        return LogText(self._part_styles, self._area.width, self.wrap, highlights)

    @property
    def _area(self) -> Size:
        return self.scrollable_content_region.size

    def _index(self, number: int) -> int:
        return max(0, bisect_right(self._rows, number, hi=self.count) - 1)

    def _number_at(self, event: events.MouseEvent) -> int | None:
        visible = self._visible()
        return visible[event.y][0] if 0 <= event.y < len(visible) else None

    def _top_for(self, index: int, height: int) -> int:
        """Return the earliest top row from which the given row still ends within the height."""
        if not self.wrap:
            return max(0, index + 1 - height)
        top = index
        height -= len(self._row(index))
        while top and (height := height - len(self._row(top - 1))) >= 0:
            top -= 1
        return top

    def _fit(self, top: int) -> None:
        height, following = self._area.height, self.following
        last_top = self._top_for(self.count - 1, height) if self.count else 0
        self.virtual_size = Size(self.virtual_size.width, last_top + height)
        self.scroll_to(y=last_top if following else top, animate=False, immediate=True, force=True)
        self.following = following
        self._widen()
        self.refresh()

    def _widen(self) -> None:
        if not self.wrap:
            self._widest = max([self._widest, *(Segment.get_line_length(row) for _, row in self._visible())])
        self.virtual_size = Size(self._widest, self.virtual_size.height)
        self.scroll_target_x = self.scroll_x = min(self.scroll_x, self.max_scroll_x)

    def _forget(self) -> None:
        self._styled.clear()
        vars(self).pop("_text", None)
        self._widest = 0

    def _visible(self) -> list[tuple[int, list[Segment]]]:
        top, height = self.scroll_offset.y, self._area.height
        indexes = range(top, min(top + height, self.count))
        return list(islice(((self._rows[index], row) for index in indexes for row in self._row(index)), height))

    def _row(self, index: int) -> list[list[Segment]]:
        assert self.view and self._diagnosed
        number = self._rows[index]
        repeats = self.view.repeats.get(number, 1)
        if (number, repeats) not in self._styled:
            line = self.view.store.line(number)
            faint = bool(self.view.context) and not self.view.matches(line)
            mark = self._diagnosed.diagnoser.mark(number, line)
            self._styled[number, repeats] = self._text.rows(line, mark, repeats, faint)
        return self._styled[number, repeats]
