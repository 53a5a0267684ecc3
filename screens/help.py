"""Help for the page in view: what it is for, and every key."""

from collections.abc import Iterable, Mapping
from textwrap import dedent

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, VerticalScroll
from textual.content import Content
from textual.widgets import Markdown, Static

from .actions import Action
from .dialogs import Dialog


class HelpScreen(Dialog[None]):
    BINDINGS = [Binding("question_mark,q,f1", "cancel", show=False)]

    def __init__(self, heading: str, text: str, sections: Mapping[str, Iterable[Action]]) -> None:
        super().__init__(f"Help: {heading}")
        self._text = dedent(text)
        self._sections = {title: list(actions) for title, actions in sections.items()}

    def compose(self) -> ComposeResult:
        with self.box("↑↓ Scroll · esc Close"), VerticalScroll():
            yield Markdown(self._text)
            for title, actions in self._sections.items():
                yield Static(title, classes="section")
                for action in actions:
                    yield HorizontalGroup(
                        Static(Content(action.key), classes="key"),
                        Static(Content(action.binding.description), classes="name"),
                        Static(Content(action.binding.tooltip), classes="tooltip"),
                    )
