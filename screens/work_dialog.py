"""What the Bench and Profile screens share: one job at a time, started from a row of buttons."""

from collections.abc import Iterable, Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Button

from workbench.findings import Finding
from workbench.job import Job

from .dialogs import Dialog
from .widgets.bars import ActivityBar
from .widgets.findings import FindingsList


class WorkDialog(Dialog[None]):
    """A dialog that runs one job at a time. It has a FindingsList, and ends with `self.controls(...)`."""

    BINDINGS = [Binding("q", "cancel", show=False)]
    job: Job | None = None

    def controls(self, bindings: Iterable[Binding], classes: str = "") -> ComposeResult:
        """Yield a row of buttons, and the progress bar that takes its place during a job."""
        yield ActivityBar()
        yield Horizontal(*map(key_button, bindings), id="actions", classes=classes)

    def follow(self, job: Job | None) -> None:
        """Show the progress of a job that has just started. With None, show the buttons again."""
        self.job = job
        if self.is_attached:
            self.query_one(ActivityBar).follow(self.app.tasks.shown if job else None)
            self.query_one("#actions").display = job is None

    def show_findings(self, findings: Sequence[Finding]) -> None:
        self.query_one(FindingsList).show(findings)
        self.query_one(FindingsList).display = bool(findings)

    def action_cancel(self) -> None:
        """Stop the job, or if none is running, close."""
        if self.job and not self.job.cancelled:
            self.job.cancel()
        else:
            self.dismiss(None)

    def action_back(self) -> None:
        """Handle the progress bar's Cancel."""
        self.action_cancel()


def key_button(binding: Binding) -> Button:
    """Make a button that shows a key, and does what the key does."""
    label = Content.assemble((binding.key.replace("ctrl+", "^"), "bold $text-accent"), f" {binding.description}")
    return Button(label, compact=True, action=f"screen.{binding.action}", tooltip=binding.tooltip)
