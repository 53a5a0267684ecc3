"""Draws a model's Markdown as styled text, while it is still being written. The terminal and the app both use it.

Nothing that the model wrote is hidden or made active: HTML, links, images and entities are shown as typed.
"""

from collections.abc import Iterator
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from workbench.text import sanitize

LONGEST_BLOCK = 20_000
"""Characters. A longer paragraph, list or table is shown as plain text, since each new word redraws its block."""
_MOST_TOKENS = 3000
"""So is one of about a thousand table cells, or 600 list items."""

_PARSER = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_PARSER.disable(["link", "image", "autolink", "reference", "entity"])
_THEME = Theme(
    {
        **{f"markdown.h{level}": "bold blue" for level in range(1, 7)},
        **dict.fromkeys(("markdown.item.bullet", "markdown.item.number"), "blue"),
        "markdown.code": "cyan",
        "markdown.block_quote": "italic",
        "markdown.table.border": "dim",
        "markdown.table.header": "bold",
    }
)


class MarkdownLines:
    """The lines of one growing text at one width. Only its last block can still change, so only that is redrawn."""

    def __init__(self, width: int, dark: bool = True) -> None:
        self.finished: list[Text] = []
        self.unfinished: list[Text] = []
        self._console = Console(width=max(width, 10), theme=_THEME, markup=False, emoji=False, highlight=False)
        self._code_theme = "ansi_dark" if dark else "ansi_light"
        self._finished_length = 0

    def update(self, text: str) -> None:
        """`text` is the whole text so far, which starts with the text of the previous call."""
        rest = text[self._finished_length :]
        if end := _end_of_finished_blocks(rest):
            self.finished += [*self._draw(rest[:end]), Text()]
            self._finished_length += end
        self.unfinished = self._draw(rest[end:])

    def _draw(self, source: str) -> list[Text]:
        source = sanitize(source)
        markdown = _Markdown(source, self._code_theme) if len(source) <= LONGEST_BLOCK else None
        drawn = markdown if markdown and len(markdown.parsed) <= _MOST_TOKENS else Text(source)
        lines = [_as_text(line) for line in self._console.render_lines(drawn, pad=False)]
        filled = [number for number, line in enumerate(lines) if line]
        return lines[filled[0] : filled[-1] + 1] if filled else []


def to_html(source: str) -> str:
    """The text as HTML, in which nothing that the model wrote is a tag of its own."""
    return str(_PARSER.render(sanitize(source)))


def _end_of_finished_blocks(source: str) -> int:
    """Where the last block starts. A line that is not complete may yet join the block before it, so it is not read."""
    lines = source.split("\n")[:-1]
    tokens = _PARSER.parse("".join(f"{sanitize(line)}\n" for line in lines))
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    return sum(len(line) + 1 for line in lines[: starts[-1]]) if len(starts) > 1 else 0


def _as_text(line: list[Segment]) -> Text:
    text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
    text.rstrip()
    return text


class _LeftHeading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        self.text.justify = "left"
        yield self.text


class _IndentedCode(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Syntax]:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme=self.theme, word_wrap=True, padding=(0, 0, 0, 2))


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "heading_open": _LeftHeading,
        "fence": _IndentedCode,
        "code_block": _IndentedCode,
    }

    def __init__(self, source: str, code_theme: str) -> None:
        super().__init__("", code_theme)
        self.parsed = _PARSER.parse(source)
        # Models break lines where they mean to, as in a poem.
        for token in self.parsed:
            for child in token.children or ():
                if child.type == "softbreak":
                    child.type = "hardbreak"
