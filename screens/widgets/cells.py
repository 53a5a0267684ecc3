"""Foreign text, fitted to a column."""

import os

from textual.content import Content

from workbench.setups.setup import Setup
from workbench.text import sanitize

MUTED = "$foreground 65%"
"""$text-muted is resolved only in CSS. In Content it comes out at full strength."""


def cell(text: str, width: int | None = None, style: str = "") -> Content:
    """Make one line of any text, cut or padded to `width`."""
    content = Content.styled(sanitize(text).replace("\n", " ").replace("\t", " "), style)
    return content if width is None else content.truncate(max(width, 1), ellipsis=True, pad=True)


def path_end(path: str, width: int) -> str:
    """Shorten a path to `width`, keeping its end, which says the most."""
    return path if len(path) <= width else "…" + path[len(path) - width + 1 :]


def short_paths(text: str, setup: Setup | None) -> str:
    """Shorten the paths in a text by the folder that all the setup's parts share."""
    parts = setup.host_paths if setup else []
    # The root and the folders in it are short enough as they are.
    for folder in parts[0].parents[:-2] if parts else ():
        if all(folder in part.parents for part in parts):
            return text.replace(f"{folder}{os.sep}", f"…{os.sep}")
    return text
