"""The state that outlasts a page. Pages and widgets know the app only as this, which imports none of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from textual.app import App
from textual.reactive import var

from workbench.errors import WorkbenchError
from workbench.fleet import Fleet, FleetState
from workbench.job import Job
from workbench.session import Session
from workbench.setups.setup import Setup
from workbench.text import sanitize

from .tasks import Tasks

if TYPE_CHECKING:
    from workbench.device.protocol import Device
    from workbench.diagnosis.live import LiveLog
    from workbench.inventory.survey import Inventory
    from workbench.planning.plan import Plan


class BaseApp(App[None]):
    state: var[FleetState] = var(FleetState, init=False)
    """Changes with each telemetry sample. To hear less, watch one of the next three."""
    serial: var[str | None] = var(None, init=False)
    ready: var[bool] = var(False, init=False)
    """The selected device is usable now."""
    inventory: var[Inventory | None] = var(None, init=False)
    setup: var[Setup | None] = var(None, init=False)
    """Assign to it to change the setup everywhere."""
    plan: var[Plan | WorkbenchError | None] = var(None, init=False)
    """The setup, checked against the selected device, or why it could not be read or checked. None until then."""

    def __init__(self, session: Session, setup: Setup | None, on_activity: Callable[[], object]) -> None:
        super().__init__()
        self.session = session
        self.tasks = Tasks(self, on_activity)
        self.fleet = Fleet(session, lambda state: self.call_later(setattr, self, "state", state))
        self.offered: Setup | None = None
        """The setup that the app picked by itself."""
        self.set_reactive(BaseApp.setup, setup)

    @property
    def device(self) -> Device | None:
        """The selected device, while it is usable."""
        return self.session.open(self.serial) if self.ready and self.serial else None

    @cached_property
    def live_log(self) -> LiveLog:
        from workbench.diagnosis.live import LiveLog

        return LiveLog()

    def require_device(self) -> Device | None:
        """Return the selected device. If there is none, tell the user why."""
        if self.device is None:
            self.tasks.complain(self.state.why_not_ready)
        return self.device

    async def show_page(self, name: str) -> None:
        """Go to one of the frame's pages."""
        await self.run_action(f"show('{name}')", self.screen_stack[0])

    def say(self, message: str, title: str = "") -> None:
        """Show a toast. Its text is never read as markup."""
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

    def on_unmount(self) -> None:
        self.fleet.close()
        self.tasks.cancel_all()
        if "live_log" in vars(self):
            self.live_log.close()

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

        def look(_: Job) -> Setup | None:
            self.session.open(serial)  # It refuses a name that no simulated device has.
            return self.session.usual_setup(serial)

        self.tasks.start(None, look, offer, unreadable, group="offer")
