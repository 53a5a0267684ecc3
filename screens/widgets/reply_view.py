"""A model's reply as it streams in: its thinking, set apart, and its answer as Markdown."""

from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.content import Content
from textual.widgets import Static

from workbench.markdown import MarkdownLines
from workbench.runtimes.events import split_thinking
from workbench.text import counted, sanitize

from ..page import Styled

_REDRAW_SECONDS = 0.04
_THINKING_ROWS = 3


class ReplyView(Styled, VerticalGroup):
    """Shows one reply. A model's thinking shows as it comes, then folds into a line that a click opens."""

    def __init__(self, placeholder: str = "…") -> None:
        super().__init__()
        self._thinking, self._answer = Static(classes="thinking"), Static(classes="answer")
        self._placeholder, self._text = placeholder, ""
        self._is_open = self._is_finished = self._redraw_is_due = False
        self._lines = MarkdownLines(0)
        self._finished_lines: list[Content] = []
        self._drawn_for: tuple[int, str] | None = None

    @property
    def answer(self) -> str:
        """The answer as the model wrote it, without the thinking."""
        return split_thinking(self._text).answer

    def compose(self) -> ComposeResult:
        yield self._thinking
        yield self._answer

    def on_mount(self) -> None:
        self.watch(self.app, "theme", self._redraw_soon, init=False)
        self._redraw()

    def on_resize(self) -> None:
        if self._drawn_for != (self.size.width, self.app.theme):
            self._redraw()

    def on_click(self) -> None:
        if self._thinking.is_mouse_over:
            self.toggle_thinking()

    def add(self, piece: str) -> None:
        self._text += piece
        self._redraw_soon()

    def finish(self) -> None:
        self._is_finished = True
        self._redraw()

    def clear(self) -> None:
        self._placeholder, self._text, self._drawn_for = "…", "", None
        self._is_open = self._is_finished = False
        self._redraw()

    def toggle_thinking(self) -> None:
        self._is_open = not self._is_open
        self._redraw()

    def _redraw_soon(self) -> None:
        if not self._redraw_is_due and self.is_attached:
            self._redraw_is_due = True
            self.set_timer(_REDRAW_SECONDS, self._redraw)

    def _redraw(self) -> None:
        self._redraw_is_due = False
        if not self.is_attached:
            return
        reply = split_thinking(self._text)
        waiting = not (reply.answer or reply.thinking or self._is_finished)
        self._thinking.display, self._answer.display = bool(reply.thinking), bool(reply.answer) or waiting
        if reply.thinking:
            self._thinking.update(self._thinking_text(sanitize(reply.thinking), bool(reply.answer)))
        self._answer.update(Content.styled(self._placeholder, "dim") if waiting else self._answer_text(reply.answer))

    def _thinking_text(self, thinking: str, is_answering: bool) -> Content:
        if self._is_open:
            return Content(f"▾ Thinking\n{thinking}")
        if is_answering or self._is_finished:
            return Content(f"▸ Thought for {counted(len(thinking.split()), 'word')}")
        rows = Content(" ".join(thinking.split())).wrap(max(self.size.width, 10))
        return Content("\n").join([Content("Thinking…"), *rows[-_THINKING_ROWS:]])

    def _answer_text(self, answer: str) -> Content:
        if not self.size.width:
            return Content(sanitize(answer))  # Not laid out yet.
        if self._drawn_for != (now := (self.size.width, self.app.theme)):
            self._drawn_for, self._finished_lines = now, []
            self._lines = MarkdownLines(self.size.width, self.app.current_theme.dark)
        self._lines.update(answer)
        self._finished_lines += map(Content.from_rich_text, self._lines.finished[len(self._finished_lines) :])
        return Content("\n").join([*self._finished_lines, *map(Content.from_rich_text, self._lines.unfinished)])
