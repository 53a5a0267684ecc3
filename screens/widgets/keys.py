"""The footer: the keys that work now, each of which can be clicked."""

from textual.content import Content
from textual.screen import Screen

from .bars import Bar

_TWO_ROWS_BELOW = 150


class KeyBar(Bar):
    """A screen's keys, in one centred row. Unlike Textual's Footer it is one widget, and never cuts a key short."""

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Content:
        inner, own = self._hints()
        return _fitted(inner + own, self.size.width)

    def _hints(self) -> tuple[list[Content], list[Content]]:
        """Return two lists of key hints: those of the focused widget and its page, and those of the screen itself."""
        inner: dict[str, Content] = {}
        own: dict[str, Content] = {}
        for node, binding, _, _ in self.screen.active_bindings.values():
            if binding.show and node is not self.app:
                key = self.app.get_key_display(binding)
                hint = self.hint(key, binding.description, f"app.simulate_key({binding.key!r})")
                (own if isinstance(node, Screen) else inner).setdefault(binding.description, hint)
        return list(inner.values()), list(own.values())


class FrameKeyBar(KeyBar):
    """The page's keys, then those that work everywhere: beside them if there is room, and else below."""

    def on_resize(self) -> None:
        self.styles.height = 2 if self.size.width < _TWO_ROWS_BELOW else 1

    def render(self) -> Content:
        inner, own = self._hints()
        everywhere = _fitted(own, self.size.width)
        if self.size.height > 1:
            return _fitted(inner, self.size.width) + "\n" + everywhere
        room = self.size.width - everywhere.cell_length
        return _fitted(inner, room).truncate(room, pad=True) + everywhere


def _fitted(hints: list[Content], width: int) -> Content:
    row = Content()
    for hint in hints:
        if row.cell_length + hint.cell_length <= width + 1:
            row += hint
    return row.truncate(width)
