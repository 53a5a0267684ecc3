"""The attached devices, kept current in the background: hot-plug, inventories and the selected one's telemetry."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from workbench.device.protocol import Attached, Hub
from workbench.errors import DeviceSilent, DeviceTimeout, NoDevice, WorkbenchError
from workbench.job import Job
from workbench.session import Session

if TYPE_CHECKING:
    from workbench.device.telemetry import Sample
    from workbench.inventory.survey import Inventory

SAMPLE_SECONDS = 2.0
_SAMPLES_KEPT = 120
DISCONNECTED = "disconnected"
"""The state of the selected device once its hub no longer lists it."""


@dataclass(frozen=True)
class FleetState:
    """What is known about the devices at one moment."""

    attached: tuple[Attached, ...] = ()
    """The selected device stays listed, as DISCONNECTED, while its cable is out."""
    listed: bool = False
    """The first hub has answered, or failed to."""
    problem: WorkbenchError | None = None
    """Why there are no devices."""
    serial: str | None = None
    inventories: Mapping[str, Inventory] = field(default_factory=dict)
    failures: Mapping[str, WorkbenchError] = field(default_factory=dict)
    """Why a usable device has no inventory."""
    chosen: frozenset[str] = frozenset()
    """Devices that the user picked. Only these are probed; plugging in only reads."""
    probing: frozenset[str] = frozenset()
    samples: tuple[Sample, ...] = ()
    """Of the selected device, oldest first."""

    @property
    def selected(self) -> Attached | None:
        return next((each for each in self.attached if each.serial == self.serial), None)

    @property
    def ready(self) -> bool:
        return self.selected is not None and self.selected.ready

    @property
    def why_not_ready(self) -> WorkbenchError:
        if selected := self.selected:
            return selected.problem
        return self.problem or NoDevice("There is no device yet")

    @property
    def inventory(self) -> Inventory | None:
        return self.inventories.get(self.serial or "")


class Fleet:
    """Follows a session's devices on threads of its own, and reports each change as a new FleetState."""

    def __init__(self, session: Session, on_change: Callable[[FleetState], object]) -> None:
        """`on_change` is called from any thread, in order, and must not block."""
        self.state = FleetState(serial=next(iter(session.serials), None), chosen=frozenset(session.serials))
        self._session, self._on_change = session, on_change
        self._job = Job()
        self._lock = threading.RLock()
        self._sample_now = threading.Event()
        self._news: dict[Hub, list[Attached] | WorkbenchError] = {}
        self._silent: dict[str, WorkbenchError] = {}
        """Devices that their hub takes for usable, but that have stopped answering."""

    def start(self) -> None:
        self._spawn(self._watch_hubs)
        self._spawn(self._sample)

    def close(self) -> None:
        self._job.cancel()
        self._sample_now.set()

    def choose(self, serial: str) -> None:
        """Select a device, and fill in its slow facts."""
        with self._lock:
            first_time = serial not in self.state.chosen
            self._update(chosen=self.state.chosen | {serial})
            self.select(serial)
            if first_time and serial in self.state.inventories:
                self.survey(serial)

    def select(self, serial: str) -> None:
        with self._lock:
            if serial != self.state.serial:
                present = tuple(each for each in self.state.attached if each.state != DISCONNECTED)
                self._update(serial=serial, samples=(), attached=present)
                self._sample_now.set()

    def survey(self, serial: str) -> None:
        """Take a device's inventory again."""
        self._spawn(self._survey, serial)

    def _watch_hubs(self) -> None:
        try:
            for hub in self._session.hubs:
                self._spawn(self._watch, hub)
        except WorkbenchError as error:
            self._listed([], error)

    def _watch(self, hub: Hub) -> None:
        try:
            for news in self._session.watch(hub, self._job):
                self._take_news(hub, news)
        except WorkbenchError as error:
            self._take_news(hub, error)

    def _take_news(self, hub: Hub, news: list[Attached] | WorkbenchError) -> None:
        with self._lock:
            self._news[hub] = news
            self._list_all()

    def _list_all(self) -> None:
        hubs = self._session.hubs
        if hubs[0] not in self._news:
            return
        news = [self._news.get(hub, []) for hub in hubs]
        attached = [each for listed in news if isinstance(listed, list) for each in listed]
        usable = {each.serial for each in attached if each.ready}
        self._silent = {serial: error for serial, error in self._silent.items() if serial in usable}
        attached = [
            replace(each, state="not answering", remedy=error.remedy)
            if (error := self._silent.get(each.serial))
            else each
            for each in attached
        ]
        self._listed(attached, news[0] if isinstance(news[0], WorkbenchError) and not attached else None)

    def _listed(self, attached: list[Attached], problem: WorkbenchError | None) -> None:
        with self._lock:
            before = self.state
            usable = [each.serial for each in attached if each.ready]
            serials = [each.serial for each in attached]
            serial = before.serial
            if serial not in usable and serial not in before.chosen and serial not in before.inventories:
                serial = next(iter(usable or serials), None)
            if serial and serial not in serials:
                remedy = "Plug the cable in again. Workbench carries on by itself."
                attached = [*attached, replace(before.selected or Attached(serial), state=DISCONNECTED, remedy=remedy)]
            if str(problem) == str(before.problem):
                problem = before.problem
            self._update(attached=tuple(attached), serial=serial, problem=problem, listed=True)
        for arrived in set(usable) - {each.serial for each in before.attached if each.ready}:
            self.survey(arrived)
            self._sample_now.set()

    def _survey(self, serial: str) -> None:
        from workbench.device.strays import end_strays
        from workbench.inventory.survey import probe_facts, read_facts

        device = self._session.open(serial)
        try:
            self._keep(read_facts(device))
            end_strays(device)
            with self._lock:
                if not (device.simulated or serial in self.state.chosen) or serial in self.state.probing:
                    return
                self._update(probing=self.state.probing | {serial})
            try:
                self._keep(probe_facts(device, self._job))
            finally:
                with self._lock:
                    self._update(probing=self.state.probing - {serial})
        except WorkbenchError as error:
            with self._lock:
                self._update(failures={**self.state.failures, serial: error})

    def _keep(self, inventory: Inventory) -> None:
        with self._lock:
            failures = {serial: error for serial, error in self.state.failures.items() if serial != inventory.serial}
            self._update(inventories={**self.state.inventories, inventory.serial: inventory}, failures=failures)
            # If -s named a chip that was not attached then, the first device that has it is meant.
            chip, named = inventory.facts.soc.value, self.state.serial
            if chip and named and chip.lower() == named.lower():
                self._update(chosen=self.state.chosen | {inventory.serial})
                self.select(inventory.serial)

    def _sample(self) -> None:
        while not self._job.cancelled:
            self._sample_now.clear()
            state = self.state
            if state.serial and (state.ready or state.serial in self._silent):
                self._take_sample(state.serial)
            self._sample_now.wait(SAMPLE_SECONDS)

    def _take_sample(self, serial: str) -> None:
        """Sample a device, which also shows whether it still answers."""
        from workbench.device.telemetry import sample

        try:
            latest = sample(self._session.open(serial))
        except (DeviceSilent, DeviceTimeout):
            with self._lock:
                self._silent[serial] = DeviceSilent(serial)
                self._list_all()
        except WorkbenchError:
            pass  # Its hub will say what has become of it.
        else:
            with self._lock:
                if self._silent.pop(serial, None):
                    self._list_all()
                if self.state.serial == serial:
                    self._update(samples=(*self.state.samples, latest)[-_SAMPLES_KEPT:])

    def _update(self, **changes: Any) -> None:
        if not self._job.cancelled:
            self.state = replace(self.state, **changes)
            self._on_change(self.state)

    def _spawn(self, work: Callable[..., None], *arguments: object) -> None:
        threading.Thread(target=work, args=arguments, daemon=True).start()
