"""Prompts and their streaming answers."""

from textual.containers import VerticalGroup, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from workbench.text import sanitize

from ..page import Styled
from .cells import MUTED
from .reply_view import ReplyView

_LONGEST_PROMPT_SHOWN = 2000
_MOST_ENTRIES = 300


class Transcript(Styled, VerticalScroll):
    def __init__(self, welcome: str) -> None:
        self._entries = VerticalGroup()
        self.welcome = Static(Content(welcome), classes="empty")
        super().__init__(self.welcome, self._entries)
        self.reply: ReplyView | None = None
        """The latest."""

    @property
    def is_empty(self) -> bool:
        return not self.has_class("-begun")

    def begin(self, prompt: str) -> None:
        """Show a prompt, and make room for its reply."""
        self._entries.remove_children(self._entries.children[:-_MOST_ENTRIES])
        shown = sanitize(prompt[:_LONGEST_PROMPT_SHOWN]) + "…" * (len(prompt) > _LONGEST_PROMPT_SHOWN)
        self.reply = ReplyView()
        self._append(Static(Content(shown), classes="prompt"), self.reply)
        self.anchor()

    def add(self, piece: str) -> None:
        if self.reply:
            self.reply.add(piece)

    def remark(self, text: str, style: str = MUTED) -> None:
        """End the latest reply, and add a line of Workbench's own."""
        if self.reply:
            self.reply.finish()
        self._append(Static(Content.styled(sanitize(text), style), classes="remark"))

    def clear(self) -> None:
        self._entries.remove_children()
        self.remove_class("-begun")
        self.reply = None

    def _append(self, *entries: Static | ReplyView) -> None:
        self.add_class("-begun")
        self._entries.mount(*entries)
