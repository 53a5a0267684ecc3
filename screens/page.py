"""What pages, and the widgets in them, are built on."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from textual.widget import Widget

from .base_app import BaseApp

if TYPE_CHECKING:
    from textual.dom import DOMNode as _Node
else:
    # Textual gathers styles along a class's first DOMNode base, which must stay the widget.
    _Node = object


class Styled(_Node):
    """Mix in ahead of a widget or screen class to take its styles from the .tcss file beside its module.

    The rules apply within that class. Unlike CSS_PATH, this works for a widget that is imported late.
    """

    app: BaseApp

    def __init_subclass__(cls, **options: Any) -> None:
        styles = Path(sys.modules[cls.__module__].__file__ or "").with_suffix(".tcss")
        if styles.exists():
            cls.DEFAULT_CSS = styles.read_text(encoding="utf-8")
        super().__init_subclass__(**options)


class Page(Styled, Widget):
    """One of the app's numbered pages. It is imported and mounted when it is first shown, and then kept.

    Read the app's state with `self.watch(self.app, "plan", callback)`, and call the engine by `self.app.tasks.start`.
    Each binding of a page, or of a widget in it, is in the help and the palette (with its tooltip); one with
    `show=True` is in the footer too, while it fits. The app keeps the keys 1 to 5, s, r, l, p, d, q, ? and
    Escape. Give a bordered area the class "panel", and an empty state the class "empty".
    """

    HELP: ClassVar[str] = ""
    """Markdown, shown above the keys."""

    def toggle_log(self) -> bool:
        """Show or hide the page's own log, if it has no room to show it always. Returns whether it did."""
        return False

    def on_page_shown(self) -> None:
        """Called each time the user comes to the page, after the first of its widgets has the focus."""
