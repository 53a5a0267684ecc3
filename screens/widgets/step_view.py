"""One step of the bring-up: what it is about, what was found, and the keys that move it on."""

from dataclasses import replace

from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.reactive import reactive
from textual.widgets import Static

from workbench.bringup.steps import State, Step
from workbench.setups.setup import Setup
from workbench.text import sanitize

from ..page import Page, Styled
from .cells import short_paths
from .findings import FindingsList

STYLES = {
    State.DONE: "$text-success",
    State.UNCHECKED: "$text-primary",
    State.WARNING: "$text-warning",
    State.FAILED: "$text-error",
    State.TO_DO: "$text-primary",
    State.WAITING: "dim",
    State.NOT_NEEDED: "dim",
}


def for_display(step: Step, setup: Setup) -> Step:
    """Shorten a step's paths, and take remedies and commands out of its findings, since they have their own keys."""
    return replace(
        step,
        details=tuple(short_paths(detail, setup) for detail in step.details),
        action=step.action and replace(step.action, label=short_paths(step.action.label, setup)),
        findings=tuple(
            replace(each, evidence=tuple(short_paths(line, setup) for line in each.evidence), remedy=None, command=None)
            for each in step.findings
        ),
    )


class StepView(Styled, VerticalScroll, can_focus=False):
    step: reactive[Step | None] = reactive(None, recompose=True)

    def watch_step(self) -> None:
        self.scroll_home(animate=False)

    def compose(self) -> ComposeResult:
        if not (step := self.step):
            return
        yield Static(Content(step.explanation), classes="explanation")
        if step.key != "route" and step.summary not in [finding.title for finding in step.findings]:
            yield Static(Content.styled(f"{step.state.symbol} {sanitize(step.summary)}", f"bold {STYLES[step.state]}"))
        if step.findings:
            findings = FindingsList()
            findings.can_focus, findings.findings = False, step.findings
            yield findings
        for detail in step.details:
            yield Static(Content(sanitize(detail)))
        if step.command:
            yield Static(Content(sanitize(step.command)), classes="command")


class StepKeys(Styled, VerticalGroup):
    step: reactive[Step | None] = reactive(None, recompose=True)

    def compose(self) -> ComposeResult:
        if not (step := self.step):
            return
        if step.action:
            yield _Key("enter", step.action.label, "act")
        if step.pick:
            yield _Key("o" if step.action else "enter", f"Choose {step.pick.what}…", "pick")
        if step.command:
            yield _Key("y", "Copy the commands" if "\n" in step.command else "Copy the command", "copy")


class _Key(HorizontalGroup):
    def __init__(self, key: str, label: str, action: str) -> None:
        super().__init__(Static(key, classes="key"), Static(Content(sanitize(label)), classes="what"))
        self._action = action
        self.set_class(key == "enter", "-main")

    async def on_click(self) -> None:
        await self.query_ancestor(Page).run_action(self._action)
