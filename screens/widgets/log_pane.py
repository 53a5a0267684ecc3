"""The log pane: a live log, with its filter, its search and its keys."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from workbench.diagnosis.live import LiveLog
from workbench.diagnosis.relevance import NPU_AND_GPU, errors
from workbench.diagnosis.viewer import Lens, Update, Viewer
from workbench.findings import Finding
from workbench.logs.formats import parse
from workbench.logs.query import EVERYTHING, Query, quoted
from workbench.text import counted, sanitize

from ..dialogs import Ask, ShowText
from ..page import Styled
from . import log_status
from .log_lines import LogLines
from .log_query import QueryField
from .log_text import details

_CONTEXT_LINES = 3
_COPY_LIMIT = 10_000


class LogPane(Styled, Vertical):
    KEYS_HEADING = "In the log"
    BINDINGS = [
        Binding("F", "filter", "Filter", tooltip="Show only the lines that a query selects, past ones too"),
        Binding("slash", "search", "Search", tooltip="Go to a match, and keep the lines around it"),
        Binding("n", "next_match(False)", "Next match", show=False, tooltip="Go to the search's next match"),
        Binding("N", "next_match(True)", "Previous match", show=False, tooltip="Go to the search's previous match"),
        Binding("]", "next_error(False)", "Error", tooltip="Go to the next error"),
        Binding("[", "next_error(True)", "Previous error", show=False, tooltip="Go to the previous error"),
        Binding("space", "pause", "Pause", tooltip="Hold the lines still, or carry on. Capture continues"),
        Binding("end,G", "follow", "Follow", show=False, tooltip="Go to the newest line, and stay there"),
        Binding("a", "everything", "All lines", show=False, tooltip="Show everything, or go back to the filter"),
        Binding("C", "context", "Context", show=False, tooltip="Show the lines around each that matches"),
        Binding("w", "wrap", "Wrap", show=False, tooltip="Wrap long lines. Unwrapped, ← and → scroll them"),
        Binding("z", "fold", "Fold repeats", show=False, tooltip="Show a line that repeats once, with a count"),
        Binding("equals_sign", "tag('')", "Only this tag", show=False, tooltip="Show only the cursor's tag"),
        Binding("minus", "tag('-')", "Hide this tag", show=False, tooltip="Hide the lines with the cursor's tag"),
        Binding("enter", "details", "Line details", show=False, tooltip="The whole line, with its codes explained"),
        Binding("V", "select", "Select", show=False, tooltip="Start or end a selection; or drag, or Shift+↑↓"),
        Binding("y", "copy", "Copy", tooltip="Copy the selection, the cursor's line, or else the screenful"),
        Binding("ctrl+s", "save", "Save", tooltip="Write the lines that the view selects to a file"),
        Binding("ctrl+l", "clear", "Clear", show=False, tooltip="Forget the lines so far, here but not on the device"),
    ]

    @dataclass
    class Updated(Message, bubble=False):
        update: Update
        viewer: Viewer | None

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, LogPane.Updated)

    @dataclass
    class FindingsChanged(Message):
        findings: list[Finding]

    def __init__(self, log: LiveLog, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.add_class("panel")
        self.source, self.file_name = log, ""
        self.lines = LogLines()
        self.lens = Lens()
        self._filter = QueryField("Filter", "tag:adsprpc  level:warn  -tag:chatty  is:npu  line~:regex")
        self._search = QueryField("Search", "text or a query; then n and N")
        self._empty = Static(classes="why-empty")
        self._viewer: Viewer | None = None
        self._update: Update | None = None
        self._findings: list[Finding] = []
        self._revealing: int | None = None
        self._borders = ("", "")
        self._why_empty = ""

    def compose(self) -> ComposeResult:
        yield self.lines
        yield self._empty
        yield self._filter
        yield self._search

    def show_log(self, log: LiveLog, file_name: str = "") -> None:
        self.on_hide()
        self.source, self.file_name = log, file_name
        self.on_show()

    def reveal(self, number: int) -> None:
        """Put the cursor on a line, showing everything if the filter hides it."""
        view = self.lines.view
        self.lines.selected_from = None
        if view and not (line := view.store.line(number)):
            self.app.say("That line is older than what the log keeps.")
        elif view and view.matches(line):
            self.lines.go_to(number, centre=True)
        else:
            self._revealing = number
            self._look(query=EVERYTHING)

    def on_show(self) -> None:
        if self._viewer is None:
            viewer = Viewer(self.source, self.lens, lambda update: self.post_message(self.Updated(update, viewer)))
            self._viewer = viewer
            viewer.start()

    def on_hide(self) -> None:
        if self._viewer:
            self._viewer.close()
        self._viewer = None

    def on_unmount(self) -> None:
        self.on_hide()

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and event.widget is self.lines:
            self.action_details()

    def on_log_pane_updated(self, event: Updated) -> None:
        if event.viewer is not self._viewer:
            return
        self._update = update = event.update
        if update.progress is None:
            self.lines.show_view(update.view, update.diagnosed)
            if self._revealing and update.view.query == self.lens.query:
                self.lines.go_to(self._revealing, centre=True)
                self._revealing = None
            if update.findings != self._findings:
                self._findings = update.findings
                self.lines.restyle()
                self.post_message(self.FindingsChanged(update.findings))
        self._describe()

    @on(LogLines.Moved)
    @on(events.DescendantFocus)
    @on(events.DescendantBlur)
    def _describe(self) -> None:
        if self._update:
            title = log_status.title(self.source, self.file_name, self._update, self.lines)
            switches = log_status.switches(self.lens, self.lines)
            empty = log_status.why_empty(self.source, self.file_name, self._update, self.lines)
            if (title, switches) != self._borders:
                self._borders = (title, switches)
                self.border_title, self.border_subtitle = Content(sanitize(title)), Content.from_markup(switches)
            # This lays the whole screen out again.
            if empty != self._why_empty:
                self._why_empty = empty
                self._empty.display = bool(empty)
                self._empty.update(Content(sanitize(empty)))

    def on_query_field_changed(self, event: QueryField.Changed) -> None:
        if event.field is self._filter:
            self._look(query=self._filter.parsed or NPU_AND_GPU)
        else:
            self.lines.restyle(self._search.parsed.highlights if self._search.parsed else ())

    def on_query_field_left(self, event: QueryField.Left) -> None:
        self.lines.focus()
        if event.field is self._search and self._search.parsed:
            self.action_next_match(backwards=self.lines.cursor is None)

    def action_filter(self) -> None:
        self._filter.edit()

    def action_search(self) -> None:
        self._search.edit()

    def action_next_match(self, backwards: bool) -> None:
        if self._search.parsed:
            self._find(self._search.parsed, backwards, "No line in this view matches.")
        else:
            self.action_search()

    def action_next_error(self, backwards: bool) -> None:
        self._find(errors(self._findings), backwards, "There is no error in this view.")

    def action_pause(self) -> None:
        if self.lines.following:
            self.lines.following, self.lines.paused = False, True
            self._describe()
        else:
            self.lines.follow()

    def action_follow(self) -> None:
        self.lines.follow()

    def action_everything(self) -> None:
        self._look(query=(self._filter.parsed or NPU_AND_GPU) if self.lens.query is EVERYTHING else EVERYTHING)

    def action_context(self) -> None:
        self._look(context=0 if self.lens.context else _CONTEXT_LINES)

    def action_fold(self) -> None:
        self._look(fold=not self.lens.fold)

    def action_wrap(self) -> None:
        self.lines.wrap = not self.lines.wrap
        self.lines.restyle()
        if self.lines.cursor:
            self.lines.go_to(self.lines.cursor)
        self._describe()

    def action_tag(self, sign: str) -> None:
        if tag := parse(self._line_under_cursor()).tag:
            self._filter.set_text(f"{self.lens.query.text} {sign}tag=:{quoted(tag)}".strip())

    def action_details(self) -> None:
        if (line := self._line_under_cursor()) and (number := self.lines.cursor):
            mark = self.source.current.diagnoser.mark(number, line)
            self.app.push_screen(ShowText(f"Line {number:,}", details(line, mark)))

    def action_select(self) -> None:
        self.lines.toggle_selecting()

    def action_copy(self) -> None:
        rows = self.lines.selected_rows
        if len(rows) > _COPY_LIMIT:
            self.app.say(f"A terminal cannot copy more than {_COPY_LIMIT:,} lines. S saves any number to a file.")
        elif rows and self.lines.view:
            self.app.copy(sanitize(b"".join(self.lines.view.text(rows)).decode()), counted(len(rows), "line"))
            if self.lines.selected_from:
                self.action_select()

    def action_save(self) -> None:
        view = self.lines.view

        def save(answers: list[str] | None) -> None:
            if view and answers and answers[0]:
                path = Path(answers[0]).expanduser().absolute()
                self.app.tasks.start(
                    "Saving the log",
                    lambda job: view.save(path, job),
                    lambda count: self.app.say(str(path), f"Saved {counted(count, 'line')}"),
                )

        note = (
            "This saves every line."
            if self.lens.query is EVERYTHING
            else "This saves what the filter selects. To save every line, press a first."
        )
        self.app.push_screen(
            Ask("Save the log", {"File": f"{datetime.now():log-%Y%m%d-%H%M%S.txt}"}, note, "Save"), save
        )

    def action_clear(self) -> None:
        self.source.clear()

    def _look(self, **changes: object) -> None:
        self.lens = replace(self.lens, **changes)  # type: ignore[arg-type]
        if self._viewer:
            self._viewer.change(self.lens)

    def _line_under_cursor(self) -> str:
        self.lines.step(0)
        return self.lines.view.store.line(self.lines.cursor) if self.lines.view and self.lines.cursor else ""

    def _find(self, query: Query, backwards: bool, otherwise: str) -> None:
        if view := self.lines.view:
            start = self.lines.cursor or view.store.end

            def arrive(number: int | None) -> None:
                if number:
                    self.lines.go_to(number, centre=True)
                else:
                    self.app.say(otherwise + ("" if view.query is EVERYTHING else " Press a for all lines."))

            self.app.tasks.start(
                None, lambda job: view.find(query, start, job, backwards=backwards), arrive, group="log-find"
            )
