"""The Bring-up page: a route from a cable to first tokens, in steps, each of which checks itself."""

from collections.abc import Callable
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from workbench.bringup import actions
from workbench.bringup.checklist import assess, without_device
from workbench.bringup.partial import EMPTY, with_picked
from workbench.bringup.progress import recall
from workbench.bringup.routes import is_open, key_of, route_step
from workbench.bringup.steps import Checklist, State, Step
from workbench.device.protocol import Device
from workbench.errors import NoDevice, WorkbenchError
from workbench.job import Job
from workbench.runtimes.events import Event, LogLine
from workbench.setups.setup import Setup
from workbench.text import sanitize

from .browse import Browse
from .dialogs import Choose
from .page import Page
from .setup_form import SetupForm
from .widgets.findings import FindingsList
from .widgets.step_view import STYLES, StepKeys, StepView, for_display


class BringupPage(Page):
    HELP = """\
The steps from a cable to first tokens, on the route in the top row. Each checks itself, and the cursor goes to the
first that needs you.

**Enter** does what the step offers: it applies a fix, opens a folder picker, stages or tests. Where the fix is a
command for you to run, **y** copies it; come back, or press **k**, and everything is checked again.

The setup that you build here is remembered for this device, and the other pages use it. Once it has answered, it
is saved under a name of its own.
"""
    BINDINGS = [
        Binding("enter", "act", "Do it", priority=True, show=False, tooltip="Do what the step offers"),
        Binding("f", "act", show=False),
        Binding("o", "pick", "Open", show=False, tooltip="Point at this step's folder or file"),
        Binding("y", "copy", "Copy", show=False, tooltip="Copy this step's command"),
        Binding("x", "explain", "Explain", show=False, tooltip="What this step's fault means"),
        Binding("k", "check", "Check again", tooltip="Look at the files and the device again"),
        Binding("e", "edit", "Edit setup", tooltip="Change any part of the setup"),
        Binding("ctrl+n", "start_over", "Start over", tooltip="Begin again; saved setups and staged files stay"),
        Binding("pagedown", "page(1)", "More", priority=True, show=False, tooltip="Scroll the step's text"),
        Binding("pageup", "page(-1)", priority=True, show=False),
    ]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.checklist: Checklist | None = None
        self._setup: Setup | None = None
        """None until the device's last bring-up has been looked up."""
        self._remembered: Setup | None = None
        """The last bring-up's setup when this page last looked. `workbench bringup` in a terminal changes it."""
        self._rows: list[Step] = []
        self._acting = False
        self._resume = True
        """The next checklist moves the cursor, even if nothing in it has changed."""

    def compose(self) -> ComposeResult:
        yield OptionList(id="steps", classes="panel", compact=True)
        with Vertical(id="step", classes="panel"):
            yield StepView()
            yield StepKeys()

    def on_mount(self) -> None:
        self.query_one(OptionList).border_title = "Checking…"
        self.watch(self.query_one(StepView), "show_vertical_scrollbar", self._say_there_is_more)
        self.watch(self.app, "serial", self._forget, init=False)
        self.watch(self.app, "ready", self._check_if_shown, init=False)
        self.watch(self.app, "state", self._explain_absence, init=False)
        self.watch(self.app, "inventory", self._check_if_shown, init=False)
        self.watch(self.app, "setup", self._follow_app)

    def on_page_shown(self) -> None:
        self._resume = True
        self.action_check()

    @property
    def step(self) -> Step | None:
        index = self.query_one(OptionList).highlighted
        return self._rows[index] if self.checklist and index is not None else None

    def on_option_list_option_highlighted(self) -> None:
        self._show_step()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "edit" or bool(self._setup and self._setup.model)

    def action_check(self) -> None:
        if self._acting and self.app.device:
            return
        session, setup, usual, remembered = self.app.session, self._setup, self.app.setup, self._remembered

        def check(device: Device, job: Job) -> Checklist:
            saved = session.setups.all()
            if setup is None or (self.checklist and recall(device.serial).setup != remembered):
                return assess(device, actions.resumed_setup(device, saved, usual), saved, job)
            return assess(device, setup, saved, job)

        self._work(None, check)

    def action_act(self) -> None:
        step, setup, app = self.step, self._setup, self.app
        if step and step.pick and not step.action:
            self.action_pick()
        elif not (step and step.action and setup):
            self._nothing_to("do")
        elif step.action.kind == "route":
            self._choose_route(setup)
        elif step.action.kind == "probe" and app.serial:
            # The new inventory reaches every page, and has this one check again.
            ask = app.fleet.survey if app.serial in app.state.chosen else app.fleet.choose
            ask(app.serial)
        elif self._acting:
            app.say("A step is still at work. Escape stops it.")
        elif step.action.kind == "download" and (offered := step.action.setup):
            session = app.session
            self._work(
                "Downloading", lambda device, job: actions.download(device, offered, session.sites, session.setups, job)
            )
        else:

            def hear(event: Event) -> None:
                if isinstance(event, LogLine):
                    app.live_log.add_output(event.text)

            self._work(
                step.title, lambda device, job: actions.carry_out(device, setup, step, app.session.setups, job, hear)
            )

    def action_pick(self) -> None:
        pick, setup = self.step and self.step.pick, self._setup
        if not (pick and setup):
            self._nothing_to("choose")
            return

        def use(path: Path | None) -> None:
            if path:
                self._change(with_picked(setup, pick.field, path))

        known = [each for each in (setup, self.app.setup) if each]
        models = [each.model for each in known if pick.field == "model"]
        places = [*models, *(place for each in known for place in (each.runtime, *each.libs))]
        near = next((f"{place.parent.as_posix()}/" for place in places if isinstance(place, Path)), "")
        self.app.push_screen(Browse(f"Choose {pick.what}", near), use)

    def action_copy(self) -> None:
        if self.step and self.step.command:
            self.app.copy(self.step.command, "the command")
        else:
            self._nothing_to("copy")

    def action_explain(self) -> None:
        if findings := self.query(FindingsList):
            findings.first().action_explain()
        else:
            self._nothing_to("explain")

    def action_edit(self) -> None:
        self.app.push_screen(SetupForm(self._setup), lambda setup: self._change(setup) if setup else None)

    def action_start_over(self) -> None:
        session = self.app.session

        def start_over(device: Device, job: Job) -> Checklist:
            return actions.start_over(device, session.setups, job)

        self._work("Starting over", start_over)

    def action_page(self, direction: int) -> None:
        view = self.query_one(StepView)
        view.scroll_relative(y=direction * (view.size.height - 1), animate=False)

    def _choose_route(self, setup: Setup) -> None:
        routes = {each.title: each for each in self.checklist.routes if is_open(each)} if self.checklist else {}
        saved = self.app.session.setups

        def use(title: str | None) -> None:
            if title:
                key = key_of(routes[title])
                self._work("Checking", lambda device, job: actions.choose_route(device, setup, key, saved, job))

        times = {title: each.cost.partition(":")[0] for title, each in routes.items()}
        current = self.checklist and self.checklist.route
        self.app.push_screen(Choose("Choose a route", times, current.title if current else None), use)

    def _nothing_to(self, verb: str) -> None:
        if step := self.step:
            self.app.say(step.summary, f"This step has nothing to {verb}")

    def _change(self, setup: Setup) -> None:
        self._work("Checking", lambda device, job: actions.change(device, setup, self.app.session.setups, job))

    def _work(self, title: str | None, work: Callable[[Device, Job], Checklist]) -> None:
        """Run work that returns a new checklist. With a title it shows its progress, and routine checks wait for it."""
        if not (device := self.app.device):
            self._acting = False
            # Between one usable device and the next, there is none for a moment.
            if not self.app.state.ready:
                self._show(without_device(self.app.state.why_not_ready, self._setup or EMPTY))
            return

        def done(checklist: Checklist) -> None:
            if device.serial != self.app.serial:
                return
            self._acting, self._setup, self._remembered = False, checklist.setup, recall(device.serial).setup
            self._show(checklist)
            # Only looking at this page leaves the other pages' setup alone.
            if title and checklist["build"].state.passed and checklist.setup.model:
                self.app.setup = checklist.setup

        def failed(error: WorkbenchError) -> None:
            self._acting = False
            if isinstance(error, NoDevice):
                self._show(without_device(error, self._setup or EMPTY))
            elif self.checklist is None:
                self._show_obstacle(error)
            else:
                self.app.tasks.complain(error)
                if title:
                    self.action_check()

        self._acting = title is not None
        self.app.tasks.start(title, lambda job: work(device, job), done, failed, group="bringup")

    def _say_there_is_more(self, scrolls: bool) -> None:
        self.query_one("#step").border_subtitle = "pgdn More" if scrolls else ""

    def _forget(self) -> None:
        self._setup, self._acting, self.checklist = None, False, None
        self.query_one(OptionList).clear_options().border_title = "Checking…"
        self.query_one("#step").border_title = ""
        self.query_one(StepView).step = self.query_one(StepKeys).step = None
        self._check_if_shown()

    def _follow_app(self, setup: Setup | None) -> None:
        if setup not in (None, self.app.offered, self._setup):
            self._setup = setup
            self._check_if_shown()

    def _explain_absence(self) -> None:
        if not self.app.state.ready:
            self._check_if_shown()

    def _check_if_shown(self) -> None:
        if self.display:
            self.action_check()

    def _show(self, checklist: Checklist) -> None:
        options, before = self.query_one(OptionList), self.checklist
        if checklist == before and not self._resume:
            return
        self.checklist, cursor = checklist, options.highlighted
        route, steps = route_step(checklist), checklist.shown
        self._rows = [route, *steps] if route else steps
        options.set_options(Option(_row(self._heading(step, ""), step)) for step in self._rows)
        states = [[step.state for step in each.steps] if each else [] for each in (before, checklist)]
        moved_on = states[0] != states[1] or self._resume or (before and before.undecided != checklist.undecided)
        self._resume = False
        next_step = route if route and checklist.undecided else checklist.current or steps[-1]
        options.highlighted = self._rows.index(next_step) if moved_on else cursor
        options.border_title = f"{sum(step.state.passed for step in steps)} of {len(steps)} done"
        options.border_subtitle = "simulated" if checklist.simulated else ""
        self._show_step()
        self.refresh_bindings()

    def _show_obstacle(self, error: WorkbenchError) -> None:
        """Show an error that keeps every step from being checked, such as a mistake in workbench.toml."""
        self.query_one(OptionList).border_title = "Not checked"
        self.query_one(StepView).step = Step(
            key="",
            title="",
            state=State.FAILED,
            summary=error.title,
            explanation="The steps cannot be checked yet.",
            details=(error.remedy, "Then press k to check again."),
        )

    def _show_step(self) -> None:
        if self.checklist and (step := self.step):
            self.query_one("#step").border_title = self._heading(step, "Step ", ":")
            self.query_one(StepView).step = self.query_one(StepKeys).step = for_display(step, self.checklist.setup)

    def _heading(self, step: Step, before: str, after: str = "") -> str:
        """Put a step's number before its title. The route has none."""
        steps = self.checklist.shown if self.checklist else []
        return f"{before}{steps.index(step) + 1}{after} {step.title}" if step in steps else step.title


def _row(heading: str, step: Step) -> Content:
    style = STYLES[step.state]
    title = (heading, "dim" if style == "dim" else "bold")
    summary = sanitize(step.summary).replace("\n", " ")
    return Content.assemble((f"{step.state.symbol} ", f"bold {style}"), title, "\n  ", (summary, "dim"))
