"""A field for a prompt of one line or many, which recalls earlier ones."""

from dataclasses import dataclass

from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.widgets import TextArea

from workbench.text import sanitize

from ..page import Styled


class PromptInput(Styled, TextArea):
    KEYS_HEADING = "In the prompt"
    BINDINGS = [
        Binding("enter", "submit", "Send", priority=True, tooltip="Send the prompt"),
        Binding("ctrl+j,shift+enter,alt+enter", "new_line", "New line", tooltip="Start a new line of the prompt"),
        Binding("up", "recall(-1)", "Recall", tooltip="Bring back an earlier prompt"),
        Binding("escape", "screen.back", "Stop, or leave", tooltip="Stop the answer, or else leave this field"),
        Binding("down", "recall(1)", show=False),
    ]

    @dataclass
    class Submitted(Message):
        """Enter was pressed. Whoever takes the prompt calls `accept`."""

        prompt: str

    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, compact=True, highlight_cursor_line=False)
        self._earlier: list[str] = []
        self._place = 0
        """Which of the earlier prompts is shown. One past the last stands for `_draft`."""
        self._draft = ""

    @property
    def prompt(self) -> str:
        return self.text.strip()

    def accept(self) -> None:
        """Empty the field, and keep its prompt for recall."""
        if self.prompt and self._earlier[-1:] != [self.prompt]:
            self._earlier.append(self.prompt)
        self._place = len(self._earlier)
        self.text = ""

    def on_paste(self, event: events.Paste) -> None:
        event.text = sanitize("\n".join(event.text.splitlines()))
        event.stop()

    def action_submit(self) -> None:
        # Behind the letters that are still on their way to this field.
        self.call_later(lambda: self.post_message(self.Submitted(self.prompt)))

    def action_new_line(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)

    def action_recall(self, step: int) -> None:
        """Recall an earlier or later prompt. Within a prompt of several rows, move the cursor first."""
        if step < 0 and not self.navigator.is_first_wrapped_line(self.cursor_location):
            self.action_cursor_up()
        elif step > 0 and not self.navigator.is_last_wrapped_line(self.cursor_location):
            self.action_cursor_down()
        elif 0 <= self._place + step <= len(self._earlier):
            if self._place == len(self._earlier):
                self._draft = self.text
            self._place += step
            self.text = [*self._earlier, self._draft][self._place]
            self.move_cursor(self.document.end)
