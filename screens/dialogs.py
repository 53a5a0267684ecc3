"""Small modal screens. Each returns None when it is cancelled, and takes its text as text."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Label, OptionList, Static
from textual.widgets.option_list import Option

from workbench.text import sanitize

from .base_app import BaseApp
from .page import Styled

T = TypeVar("T")


class Dialog(Styled, ModalScreen[T | None]):
    """A modal screen. A subclass yields `self.box()` around its widgets, and may end with `self.buttons(...)`."""

    BINDINGS = [Binding("escape", "cancel", "Close", show=False)]

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading

    def box(self, hint: str = "esc Close") -> Vertical:
        box = Vertical(classes="dialog")
        box.border_title, box.border_subtitle = Content(sanitize(self.heading)), Content(hint)
        return box

    def buttons(self, accept: str) -> Horizontal:
        return Horizontal(
            Button(accept, "primary", id="accept", compact=True, action="screen.accept"),
            Button("Cancel", compact=True, action="screen.cancel"),
            classes="buttons",
        )

    def action_cancel(self) -> None:
        self.dismiss(None)


class Ask(Dialog[list[str]]):
    """Asks for some lines of text. `fields` gives each one's label and first value."""

    def __init__(self, heading: str, fields: Mapping[str, str], note: str = "", accept: str = "OK") -> None:
        super().__init__(heading)
        self._fields, self._note, self._accept = fields, note, accept

    def compose(self) -> ComposeResult:
        with self.box():
            if self._note:
                yield Static(Content(sanitize(self._note)), classes="note")
            for label, value in self._fields.items():
                yield Label(Content(label), classes="field")
                yield Input(value, compact=True)
            yield self.buttons(self._accept)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self.query(Input).last():
            self.action_accept()
        else:
            self.focus_next()

    def action_accept(self) -> None:
        self.dismiss([field.value.strip() for field in self.query(Input)])


class Confirm(Dialog[bool]):
    def __init__(self, heading: str, question: str, accept: str = "Yes", safe: bool = False) -> None:
        """Ask a question with two buttons. With `safe`, the focus starts on Cancel."""
        super().__init__(heading)
        self._safe = safe
        self._question, self._accept = question, accept

    def compose(self) -> ComposeResult:
        with self.box():
            yield Static(Content(sanitize(self._question)), classes="note")
            yield self.buttons(self._accept)

    def on_mount(self) -> None:
        if self._safe:
            self.query(Button).last().focus()

    def action_accept(self) -> None:
        self.dismiss(True)


class Choose(Dialog[str]):
    """Asks for one of some options, each a name with a few words beside it. Returns the name."""

    def __init__(self, heading: str, options: Mapping[str, str], current: str | None = None) -> None:
        super().__init__(heading)
        self._options, self._current = options, current

    def compose(self) -> ComposeResult:
        width = max(map(len, self._options), default=0)
        rows = (
            Option(Content.assemble((sanitize(name).ljust(width), "bold"), "  ", (sanitize(detail), "dim")), id=name)
            for name, detail in self._options.items()
        )
        with self.box("enter Choose · esc Close"):
            yield OptionList(*rows, compact=True)

    def on_mount(self) -> None:
        if self._current and self._current in self._options:
            self.query_one(OptionList).highlighted = list(self._options).index(self._current)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option.id)


class ShowText(Dialog[None]):
    BINDINGS = [Binding("y", "copy", "Copy"), Binding("q", "cancel", show=False)]

    def __init__(self, heading: str, text: str, from_end: bool = False) -> None:
        super().__init__(heading)
        self._text, self._from_end = text, from_end

    def compose(self) -> ComposeResult:
        with self.box("y Copy · esc Close"), VerticalScroll():
            yield Static(Content(sanitize(self._text)))

    def on_mount(self) -> None:
        if self._from_end:
            self.query_one(VerticalScroll).anchor()

    def action_copy(self) -> None:
        self.app.copy(self._text, "the text")


def ask_where_to_write(
    app: BaseApp, heading: str, label: str, name: str, note: str, write: Callable[[Path], None]
) -> None:
    """Ask for a file's name, and whether to replace the file if it exists. Then call `write`."""

    def named(answers: list[str] | None) -> None:
        if answers:
            path = Path(answers[0]).expanduser().absolute()
            if path.is_file():
                question = Confirm("Replace the file?", f"{path} exists.", "Replace", safe=True)
                app.push_screen(question, lambda agreed: write(path) if agreed else None)
            else:
                write(path)

    app.push_screen(Ask(heading, {label: name}, note, "Write"), named)
