"""Help for the page in view: what it is for, and every key."""

from collections.abc import Iterable, Mapping
from textwrap import dedent

from rich.style import Style
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.color import Color
from textual.containers import VerticalScroll
from textual.widgets import Markdown, Static

from .actions import Action
from .dialogs import Dialog


class HelpScreen(Dialog[None]):
    BINDINGS = [Binding("question_mark,q,f1", "cancel", show=False)]

    def __init__(self, heading: str, text: str, sections: Mapping[str, Iterable[Action]]) -> None:
        super().__init__(f"Help: {heading}")
        self._text = dedent(text)
        self._sections = sections

    def compose(self) -> ComposeResult:
        with self.box("↑↓ Scroll · esc Close"), VerticalScroll():
            yield Markdown(self._text)
            for title, actions in self._sections.items():
                yield Static(title, classes="section")
                yield Static(self._table(actions))

    def _table(self, actions: Iterable[Action]) -> Table:
        """Lay out keys and what they do. One table opens much faster than a widget for each row."""
        table = Table.grid()
        accent = Color.parse(self.app.theme_variables["text-accent"]).rich_color
        table.add_column(width=8, style=Style(color=accent, bold=True))
        table.add_column(width=18)
        table.add_column(style="dim")
        for action in actions:
            table.add_row(*map(Text, (action.key, action.binding.description, action.binding.tooltip)))
        return table
