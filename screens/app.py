"""The app: the state that outlasts a page, and the actions that work on every page."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.reactive import var
from textual.screen import Screen

from workbench.errors import WorkbenchError
from workbench.fleet import Fleet, FleetState
from workbench.job import Job
from workbench.session import Session
from workbench.setups.setup import Setup
from workbench.text import sanitize

from . import themes
from .actions import actions_of, sections_within
from .frame import Frame
from .tasks import Tasks

if TYPE_CHECKING:
    from workbench.device.protocol import Device
    from workbench.diagnosis.live import LiveLog
    from workbench.inventory.survey import Inventory
    from workbench.planning.plan import Plan


class WorkbenchApp(App[None]):
    TITLE = "Workbench"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]
    BINDINGS = [Binding("ctrl+c", "copy_or_quit", show=False, priority=True)]

    state: var[FleetState] = var(FleetState, init=False)
    """Changes with each telemetry sample. To hear less, watch one of the next three."""
    serial: var[str | None] = var(None, init=False)
    ready: var[bool] = var(False, init=False)
    """The selected device is usable now."""
    inventory: var[Inventory | None] = var(None, init=False)
    setup: var[Setup | None] = var(None, init=False)
    """Assign to it to change the setup everywhere."""
    plan: var[Plan | WorkbenchError | None] = var(None, init=False, always_update=True)
    """The setup, checked against the selected device, or why it could not be read or checked. None until then."""

    def __init__(self, session: Session, presenting: Setup | None = None) -> None:
        super().__init__()
        # At the default of 700, painting a busy log sets off a full collection, and a stall, about once a second.
        gc.set_threshold(20_000)
        self.session = session
        self.frame = Frame()
        self.tasks = Tasks(self, self.frame.show_activity)
        self.fleet = Fleet(session, lambda state: self.call_later(setattr, self, "state", state))
        self._presenting = presenting
        self.offered: Setup | None = None
        """The setup that the app picked by itself."""
        self.set_reactive(WorkbenchApp.setup, presenting)
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.theme = name if (name := themes.remembered()) in self.available_themes else themes.DARK.name

    @property
    def device(self) -> Device | None:
        """The selected device, while it is usable."""
        return self.session.open(self.serial) if self.ready and self.serial else None

    @cached_property
    def live_log(self) -> LiveLog:
        from workbench.diagnosis.live import LiveLog

        return LiveLog()

    def require_device(self) -> Device | None:
        """The selected device; if there is none, says why."""
        if self.device is None:
            self.tasks.complain(self.state.why_not_ready)
        return self.device

    def say(self, message: str, title: str = "") -> None:
        """A toast that takes any text as text."""
        self.notify(sanitize(message), title=sanitize(title), markup=False)

    def copy(self, text: str, what: str) -> None:
        self.copy_to_clipboard(text)
        self.say(f"Copied {what}")

    def recheck(self) -> None:
        """Make the plan again, as after a change to the files."""
        device, setup = self.device, self.setup
        if setup is None and self.serial and isinstance(self.plan, WorkbenchError):
            self._offer_setup(self.serial)
        if device is None or setup is None:
            return

        def check(job: Job) -> Plan:
            from workbench.doctor.check import check

            return check(device, setup, job)

        keep = partial(setattr, self, "plan")
        self.tasks.start(None, check, keep, keep, group="plan")

    def get_key_display(self, binding: Binding) -> str:
        """Hints spell it out, and not every font has Textual's symbol."""
        return super().get_key_display(binding).replace("⏎", "enter")

    def get_default_screen(self) -> Screen[None]:
        return self.frame

    def on_ready(self) -> None:
        self.fleet.start()
        if self._presenting:
            self.frame.action_present()

    def on_unmount(self) -> None:
        themes.remember(self.theme)
        self.fleet.close()
        self.tasks.cancel_all()
        if "live_log" in vars(self):
            self.live_log.close()

    def action_copy_or_quit(self) -> None:
        if selected := self.screen.get_selected_text():
            self.copy(selected, "the selection")
            self.screen.clear_selection()
        else:
            self.exit()

    def watch_state(self, state: FleetState) -> None:
        moved = state.serial != self.serial
        if moved:
            self.ready = False
        self.serial, self.inventory = state.serial, state.inventory
        self.ready = state.ready
        if moved and state.serial:
            self.plan = None
            self._offer_setup(state.serial)

    def watch_ready(self) -> None:
        if device := self.device:
            self.tasks.start(None, lambda _: self.live_log.follow(device))
            self.recheck()

    def watch_setup(self) -> None:
        self.plan = None
        self.recheck()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        sections = sections_within(self.frame.workspace) if screen is self.frame else {}
        actions = [*chain.from_iterable(sections.values()), *actions_of(screen)]
        by_words = {(action.binding.description, action.binding.tooltip): action for action in actions}
        for (name, tooltip), action in by_words.items():
            if action.is_available and action.binding.key != self.COMMAND_PALETTE_BINDING:
                yield SystemCommand(name, f"{action.key}  {tooltip}", action.run)
        yield SystemCommand("Theme", "Change the colours", self.action_change_theme)

    def _offer_setup(self, serial: str) -> None:
        """Begin with the device's usual setup, but never replace one that the user made."""

        def offer(setup: Setup | None) -> None:
            if self.setup == self.offered:
                self.setup = self.offered = setup
            if self.setup is None:
                self.plan = None

        def unreadable(error: WorkbenchError) -> None:
            self.tasks.complain(error)
            if self.setup is None:
                self.plan = error

        self.tasks.start(None, lambda _: self.session.usual_setup(serial), offer, unreadable, group="offer")
