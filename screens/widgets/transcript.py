"""Prompts and their streaming answers."""

from textual.containers import VerticalGroup, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from workbench.text import sanitize

from ..page import Styled
from .cells import MUTED

_LONGEST_PROMPT_SHOWN = 2000
_MOST_ENTRIES = 300


class Transcript(Styled, VerticalScroll):
    def __init__(self, welcome: str) -> None:
        self._entries = VerticalGroup()
        super().__init__(Static(Content(welcome), classes="empty"), self._entries)
        self._answer = Static()
        self._text = ""

    @property
    def last_answer(self) -> str:
        return self._text

    def begin(self, prompt: str) -> None:
        self.add_class("-begun")
        self._entries.remove_children(self._entries.children[:-_MOST_ENTRIES])
        shown = sanitize(prompt[:_LONGEST_PROMPT_SHOWN]) + "…" * (len(prompt) > _LONGEST_PROMPT_SHOWN)
        self._answer, self._text = Static(Content.styled("…", "dim"), classes="answer"), ""
        self._entries.mount(Static(Content(shown), classes="prompt"), self._answer)
        self.anchor()

    def add(self, piece: str) -> None:
        self._text += piece
        self._answer.update(Content(sanitize(self._text)))

    def end(self, remark: str, style: str = MUTED) -> None:
        self._answer.display = bool(self._text)
        self._entries.mount(Static(Content.styled(sanitize(remark), style), classes="remark"))

    def clear(self) -> None:
        self._entries.remove_children()
        self.remove_class("-begun")
        self._text = ""
