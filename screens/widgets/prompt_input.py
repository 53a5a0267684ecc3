"""A field for a prompt."""

from textual import events
from textual.widgets import Input

_LINE_BREAK = "↵"


class PromptInput(Input):
    """Textual's own keeps only the first line of a paste."""

    @property
    def prompt(self) -> str:
        return self.value.replace(_LINE_BREAK, "\n")

    def on_paste(self, event: events.Paste) -> None:
        event.text = _LINE_BREAK.join(event.text.splitlines())
