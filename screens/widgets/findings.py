"""A list of findings, each with its evidence and its fix."""

from collections.abc import Iterable
from dataclasses import dataclass

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from workbench.findings import Finding, Severity, tally
from workbench.setups.setup import Setup
from workbench.text import sanitize

from ..page import Styled
from .cells import short_paths

STYLES = {Severity.ERROR: "$text-error", Severity.WARNING: "$text-warning", Severity.NOTE: "$text-primary"}
_MOST_SHOWN = 50


def summary(findings: Iterable[Finding]) -> str:
    """Count findings for a panel's title, as in "2 errors, 1 note"."""
    return tally(findings) or "No problems"


class FindingsList(Styled, VerticalScroll):
    """Lists the findings given to `show`. With `brief`, only the one under the cursor shows its details."""

    KEYS_HEADING = "In the findings"
    BINDINGS = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("enter", "choose", show=False),
        Binding("f", "fix", "Fix", tooltip="Apply the fix of the finding under the cursor"),
        Binding("y", "copy", "Copy", tooltip="Copy the finding's command, or the whole finding"),
        Binding("x", "explain", "Explain", tooltip="What the finding's cause means"),
    ]

    @dataclass
    class Chosen(Message):
        """A finding was chosen, by Enter or a click."""

        finding: Finding

    def __init__(self, *, brief: bool = False, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.set_class(brief, "-brief")
        self.findings: tuple[Finding, ...] = ()
        self._empty_text = ""
        self._cursor = 0

    @property
    def current(self) -> Finding | None:
        return self.findings[self._cursor] if self.findings else None

    def show(self, findings: Iterable[Finding], empty_text: str = "✓ Nothing is wrong.") -> None:
        shown = tuple(findings)[:_MOST_SHOWN]
        if (shown, empty_text) != (self.findings, self._empty_text):
            self.findings, self._empty_text = shown, empty_text
            self._cursor = max(0, min(self._cursor, len(shown) - 1))
            self.refresh(recompose=True)
            self.refresh_bindings()

    def compose(self) -> ComposeResult:
        if not self.findings:
            yield Static(Content(sanitize(self._empty_text)), classes="empty")
        for index, finding in enumerate(self.findings):
            yield _Card(index, finding, self.app.setup).set_class(index == self._cursor, "-current")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "fix":
            return any(finding.remedy for finding in self.findings)
        return bool(self.findings) or action not in ("copy", "explain")

    def action_move(self, step: int) -> None:
        if 0 <= self._cursor + step < len(self.findings):
            self.point_at(self._cursor + step)
        else:
            self.scroll_relative(y=step, animate=False)

    def point_at(self, index: int) -> None:
        self._cursor = index
        for card in self.query(_Card):
            card.set_class(card.index == index, "-current")
            if card.index == index:
                self.call_after_refresh(card.scroll_visible, animate=False)

    def action_choose(self) -> None:
        if self.current:
            self.post_message(self.Chosen(self.current))

    def action_fix(self) -> None:
        """Apply the fix of the finding under the cursor, or else of the next finding that has one."""
        in_order = self.findings[self._cursor :] + self.findings[: self._cursor]
        if remedy := next((finding.remedy for finding in in_order if finding.remedy), None):
            self.app.setup = remedy.setup
            self.app.say(short_paths(remedy.label, remedy.setup), "Setup changed")

    def action_copy(self) -> None:
        if self.current and self.current.command:
            self.app.copy(self.current.command, "the command")
        elif self.current:
            rows = (f"  {label:8} {text}" for label, text in self.current.details())
            self.app.copy("\n".join([f"{self.current.title} [{self.current.cause}]", *rows]), "the finding")

    def action_explain(self) -> None:
        from workbench.diagnosis.catalogue import causes

        from ..dialogs import ShowText

        if self.current and (cause := causes().get(self.current.cause)):
            self.app.push_screen(ShowText(cause.id, f"{cause.title}\n\n{cause.explanation}\n\n{cause.fix}"))
        else:
            self.app.say("There is nothing more to explain here.")


class _Card(VerticalGroup):
    def __init__(self, index: int, finding: Finding, setup: Setup | None) -> None:
        super().__init__()
        self.index, self._finding, self._setup = index, finding, setup

    def compose(self) -> ComposeResult:
        finding, style = self._finding, f"bold {STYLES[self._finding.severity]}"
        symbol, title = Content.styled(finding.severity.symbol, style), Content.styled(sanitize(finding.title), style)
        yield HorizontalGroup(Static(symbol, classes="symbol"), Static(title, classes="text"))
        # The one-key fix comes first, so that a short panel shows it.
        if finding.remedy:
            yield self._row("press f", finding.remedy.label, "bold $text-success")
        for label, text in finding.details():
            yield self._row(label, text)

    def _row(self, label: str, text: str, style: str = "") -> HorizontalGroup:
        shown = text if label == "command" else short_paths(text, self._setup)
        value = Static(Content.styled(sanitize(shown), style), classes="text")
        return HorizontalGroup(Static(label, classes="label"), value, classes="detail")

    def on_click(self) -> None:
        findings = self.query_ancestor(FindingsList)
        findings.point_at(self.index)
        findings.action_choose()
