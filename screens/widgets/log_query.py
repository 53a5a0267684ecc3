"""A field for a log query, which shows only while it is being edited or holds one."""

from dataclasses import dataclass

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.message import Message
from textual.suggester import Suggester
from textual.widgets import Input, Label, Static

from workbench.diagnosis.relevance import parse_query
from workbench.errors import WorkbenchError
from workbench.job import Job
from workbench.logs.query import LENGTH_LIMIT, Query, completed
from workbench.text import sanitize

from ..page import Styled


class _Keys(Suggester):
    async def get_suggestion(self, value: str) -> str | None:
        return completed(value)


class QueryField(Styled, VerticalGroup):
    BINDINGS = [
        Binding("escape", "discard", "Drop the query", tooltip="Empty the filter or search. Enter keeps it"),
        Binding("slash", "", show=False),  # The field takes it, so the footer must not offer the pane's.
    ]

    @dataclass
    class Changed(Message):
        field: "QueryField"

    @dataclass
    class Left(Message):
        field: "QueryField"

    def __init__(self, label: str, example: str) -> None:
        super().__init__()
        self.parsed: Query | None = None
        """The last text that was a valid query, or None for no text."""
        self._accepted = ""
        self._label = label
        self._input = Input(
            placeholder=example, compact=True, max_length=LENGTH_LIMIT, suggester=_Keys(case_sensitive=True)
        )
        self._input.can_focus = False  # Only while it is edited, so that Tab goes from the lines to the findings.
        self._problem = Static()
        self.display = self._problem.display = False

    def compose(self) -> ComposeResult:
        yield HorizontalGroup(Label(self._label), self._input)
        yield self._problem

    def edit(self) -> None:
        self.display = self._input.can_focus = True
        self._input.focus()

    def on_click(self) -> None:
        self.edit()

    def set_text(self, text: str) -> None:
        self.display = bool(text)
        self._input.value = text

    def action_discard(self) -> None:
        self.set_text("")
        self.parsed, self._accepted = None, ""
        self.post_message(self.Left(self))

    def on_input_blurred(self, event: Input.Blurred) -> None:
        event.stop()
        self.display = bool(event.value)
        # When the terminal loses the focus, the field must be able to get it back.
        self._input.can_focus = self._input.has_focus or not self.app.app_focus

    @on(Input.Changed)
    @on(Input.Submitted)
    def _parse(self, event: Input.Changed | Input.Submitted) -> None:
        event.stop()
        # Leaving later, after a needless parse, would take the focus from wherever the next keys had put it.
        if isinstance(event, Input.Submitted) and event.value == self._accepted:
            self.post_message(self.Left(self))
            return

        def parse(_: Job) -> Query:
            return parse_query(event.value)

        def accept(query: Query) -> None:
            self.parsed, self._accepted = query if query.text else None, event.value
            self._problem.display = False
            self.post_message(self.Changed(self))
            if isinstance(event, Input.Submitted):
                self.post_message(self.Left(self))

        self.app.tasks.start(None, parse, accept, self._refuse, group=f"log-query-{id(self)}")

    def _refuse(self, error: WorkbenchError) -> None:
        self._problem.update(Content(sanitize(f"! {error.title}. {error.remedy}")))
        self._problem.display = True
