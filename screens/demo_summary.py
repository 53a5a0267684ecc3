"""The last screen of a demo."""

from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from workbench.present.summary import Summary, save_page
from workbench.text import sanitize

from .page import Styled
from .widgets.keys import KeyBar
from .widgets.large_type import LargeFigure


class SummaryScreen(Styled, Screen[bool]):
    """Sums up a demo. Returns whether to leave presenter mode."""

    BINDINGS = [
        Binding("ctrl+s", "save", "Save as a page", tooltip="With the questions and answers, to send round"),
        Binding("enter", "dismiss(False)", "Back to the demo", tooltip="Ask more"),
        Binding("escape", "dismiss(True)", "Leave", tooltip="Go back to the app"),
        Binding("q", "app.quit", "Quit", show=False),
    ]

    def __init__(self, summary: Summary) -> None:
        super().__init__()
        self._summary = summary

    def compose(self) -> ComposeResult:
        summary = self._summary
        with Vertical():
            if summary.simulated or summary.measured.recorded_at:
                yield Static("SIMULATED" if summary.simulated else "FROM A RECORDING", id="label")
            yield Static(Content(sanitize(summary.headline)), id="headline")
            yield HorizontalGroup(*(LargeFigure(figure.value, figure.caption) for figure in summary.figures))
            yield Static(Content(sanitize("\n".join(summary.comparisons))), id="comparisons")
            yield Static(Content(summary.method), id="method")
        yield Static(id="saved")
        yield KeyBar()

    def action_save(self) -> None:
        try:
            news = f"✓ Saved as {save_page(self._summary, Path.cwd()).name}, in the current folder"
        except OSError as error:
            news = f"✗ The page could not be saved in the current folder: {error.strerror}"
        self.query_one("#saved", Static).update(Content(news))
