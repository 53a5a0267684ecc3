"""A figure three rows high, with its caption, for the back of the room."""

from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.widgets import Digits, Static

from ..page import Styled

# The processors' names, to match Textual's digits.
_LETTERS = {
    "C": ("┏━╸", "┃  ", "┗━╸"),
    "G": ("┏━╸", "┃╺┓", "┗━┛"),
    "N": ("┏┓╻", "┃┗┫", "╹ ╹"),
    "P": ("┏━┓", "┣━┛", "╹  "),
    "U": ("╻ ╻", "┃ ┃", "┗━┛"),
}


def large(word: str) -> str:
    return "\n".join("".join(_LETTERS[letter][row] for letter in word) for row in range(3))


class LargeFigure(Styled, VerticalGroup):
    """Shows a number, or the name of a processor. It keeps its place, but is blank, while it has no value."""

    def __init__(self, value: str = "", caption: str = "") -> None:
        super().__init__()
        self._digits, self._word, self._caption = Digits(), Static(classes="word"), Static(classes="caption")
        self.value, self.caption = value, caption

    def compose(self) -> ComposeResult:
        yield from (self._digits, self._word, self._caption)

    def on_mount(self) -> None:
        self._draw()

    def show(self, value: str, caption: str) -> None:
        if (value, caption) != (self.value, self.caption):
            self.value, self.caption = value, caption
            self._draw()

    def _draw(self) -> None:
        is_word = self.value.isalpha()
        self._digits.display, self._word.display = not is_word, is_word
        self._digits.update("" if is_word else self.value)
        self._word.update(large(self.value) if is_word else "")
        self._caption.update(self.caption if self.value else "")
