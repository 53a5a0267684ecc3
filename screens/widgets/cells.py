"""Foreign text, fitted to a column."""

from textual.content import Content

from workbench.text import plain

MUTED = "$foreground 60%"
"""$text-muted comes out at full strength in an OptionList."""


def cell(text: str, width: int | None = None, style: str = "") -> Content:
    """One line, cut or padded to `width`."""
    content = Content.styled(plain(text).replace("\n", " ").replace("\t", " "), style)
    return content if width is None else content.truncate(max(width, 1), ellipsis=True, pad=True)


def path_end(path: str, width: int) -> str:
    """The end of a path says the most."""
    return path if len(path) <= width else "…" + path[len(path) - width + 1 :]
