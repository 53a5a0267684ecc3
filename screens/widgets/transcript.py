"""Prompts and their streaming answers."""

from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from workbench.text import plain

from ..page import Styled

_LONGEST_PROMPT_SHOWN = 2000
_MOST_ENTRIES = 300


class Transcript(Styled, VerticalScroll):
    def __init__(self, welcome: str, *, classes: str | None = None) -> None:
        super().__init__(Static(Content(welcome), classes="empty"), classes=classes)
        self._answer = Static()
        self._text = ""

    @property
    def last_answer(self) -> str:
        return self._text

    def begin(self, prompt: str) -> None:
        self.query_one(".empty").display = False
        self.remove_children(self.children[1:-_MOST_ENTRIES])
        shown = plain(prompt[:_LONGEST_PROMPT_SHOWN]) + "…" * (len(prompt) > _LONGEST_PROMPT_SHOWN)
        self._answer, self._text = Static(Content.styled("…", "dim"), classes="answer"), ""
        self.mount(Static(Content(shown), classes="prompt"), self._answer)
        self.anchor()

    def add(self, piece: str) -> None:
        self._text += piece
        self._answer.update(Content(plain(self._text)))

    def end(self, remark: str, style: str = "$text-muted") -> None:
        self._answer.display = bool(self._text)
        self.mount(Static(Content.styled(plain(remark), style), classes="remark"))

    def clear(self) -> None:
        self.remove_children(self.children[1:])
        self.query_one(".empty").display = True
        self._text = ""
