"""Picking a file or folder on the host: type it with completion, or walk to it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.suggester import Suggester
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from workbench.text import sanitize

from .dialogs import Dialog

_MOST_LISTED = 500


def completions(typed: str) -> list[str]:
    """The paths that begin as typed, folders first and with a closing slash."""
    head, start = os.path.split(typed)
    stem = typed.removesuffix(start)
    with suppress(OSError, ValueError, RuntimeError), os.scandir(Path(head or ".").expanduser()) as entries:
        found = [
            (not entry.is_dir(), entry.name)
            for entry in entries
            if entry.name.lower().startswith(start.lower()) and (start or not entry.name.startswith("."))
        ]
        return [stem + name + ("" if is_file else "/") for is_file, name in sorted(found)[:_MOST_LISTED]]
    return []


class PathSuggester(Suggester):
    def __init__(self) -> None:
        super().__init__(use_cache=False, case_sensitive=True)

    async def get_suggestion(self, value: str) -> str | None:
        return next((path for path in completions(value) if path.startswith(value)), None)


class Browse(Dialog[Path]):
    """Lets the user choose a file or folder. Returns an absolute path that exists."""

    BINDINGS = [
        Binding("down", "move(1)", show=False),
        Binding("up", "move(-1)", show=False),
        Binding("tab", "enter_highlighted", show=False),
    ]

    def __init__(self, heading: str, start: str = "") -> None:
        super().__init__(heading)
        self._start = start or f"{Path.cwd().as_posix().rstrip('/')}/"
        self._paths: list[str] = []

    def compose(self) -> ComposeResult:
        with self.box("↑↓ Move · tab Open · enter Choose · esc Close"):
            yield Input(self._start, compact=True, select_on_focus=False)
            yield OptionList(compact=True)
            yield self.buttons("Choose")

    def on_mount(self) -> None:
        self.query_one(OptionList).can_focus = False
        self._type(self._start)

    def on_input_changed(self, event: Input.Changed) -> None:
        # A full path that is typed or pasted after the folder on offer replaces it.
        if restart := re.search(r"./(/[^/].*|~/.*|[A-Za-z]:[\\/].*)", event.value):
            self._type(restart[1])
            return
        paths = completions(event.value)
        names = [Path(path).name + "/" * path.endswith("/") for path in paths]
        if event.value.endswith("/"):
            parent = Path(os.path.expanduser(event.value)).absolute().parent  # noqa: PTH111
            paths, names = [f"{parent.as_posix().rstrip('/')}/", *paths], ["../", *names]
        self._paths = paths
        rows = (Option(Content.styled(sanitize(name), "$text-primary" if name.endswith("/") else "")) for name in names)
        self.query_one(OptionList).set_options(rows).highlighted = None

    def on_input_submitted(self) -> None:
        highlighted = self.query_one(OptionList).highlighted
        if highlighted is None:
            self.action_accept()
        else:
            self._open(highlighted)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._open(event.option_index)

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        options.action_cursor_down() if step > 0 else options.action_cursor_up()

    def action_enter_highlighted(self) -> None:
        index = self.query_one(OptionList).highlighted
        first = int(self.query_one(Input).value.endswith("/"))
        if (index := first if index is None else index) < len(self._paths):
            self._type(self._paths[index])

    def action_accept(self) -> None:
        path = Path(os.path.expanduser(self.query_one(Input).value.strip())).absolute()  # noqa: PTH111
        if os.path.exists(path):  # noqa: PTH110
            self.dismiss(path)
        else:
            self.app.say(f"{path} does not exist.")

    def _open(self, index: int) -> None:
        """Go into a folder; choose a file."""
        self._type(path := self._paths[index])
        if not path.endswith("/"):
            self.action_accept()

    def _type(self, path: str) -> None:
        field = self.query_one(Input)
        field.value, field.cursor_position = path, len(path)
