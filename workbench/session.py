"""What the app and the commands start from: where devices come from, which are meant, and the saved setups."""

import dataclasses
import itertools
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from workbench import storage
from workbench.device import hubs
from workbench.device.protocol import Attached, Device, Hub
from workbench.errors import BadInput, Cancelled, DeviceTimeout, NoDevice
from workbench.job import Job
from workbench.setups import file as setups_file
from workbench.setups.setup import Setup
from workbench.text import nearest, sanitize

_RECONNECT_SECONDS = 12
"""adb tries a lost network device again every ten seconds."""


class Session:
    def __init__(
        self,
        *,
        simulate: bool = False,
        serials: Sequence[str] = (),
        host: str | None = None,
        port: int | None = None,
        notify: Callable[[str], object] = lambda message: None,
    ) -> None:
        self.simulate = simulate
        self._named = tuple(dict.fromkeys(map(hubs.spelled, serials)))
        default = None if simulate else hubs.default_serial()
        self.serials = self._named or ((hubs.spelled(default),) if default else ())
        self._host, self._port, self._notify = host, port, notify
        self._opened: dict[str, Device] = {}
        self._as_opened: dict[str, Setup] = {}
        """Each saved setup as it was handed out, so that saving it can tell what its user has changed."""

    @cached_property
    def hubs(self) -> list[Hub]:
        if self.simulate:
            from workbench.simulator.hub import PracticeHub

            return [PracticeHub()]
        return hubs.real_hubs(self.serials, self._host, self._port)

    def hub_of(self, serial: str) -> Hub:
        """Return the hub that a serial or an address belongs to."""
        return next(hub for hub in self.hubs if hub.owns(serial))

    def open(self, serial: str) -> Device:
        """Return a device without reaching it: the same one each time, so that it keeps its journal."""
        return self._opened.setdefault(serial, self._opened.get(serial) or self.hub_of(serial).open(serial))

    def attached(self) -> list[Attached]:
        """List the devices that were named with -s, or else those of every hub, whether usable or not."""
        if self.serials:
            return self._find_named(whole_chips=True)
        return [each for listed in self._listings() for each in listed]

    def devices(self) -> list[Device]:
        """Return the devices that were named with -s, or else the usable ones of the first hub that has any.

        There is at least one. So a board that is remembered, and perhaps switched off, costs a phone's user nothing.
        """
        return self._usable(lambda: self._find_named() if self.serials else next(filter(None, self._listings()), []))

    def every_device(self) -> list[Device]:
        """Return all usable devices, whatever ANDROID_SERIAL says, and tell the user of those that are not."""
        self.serials = self._named
        return self._usable(self.attached, tell_of_others=True)

    def device(self) -> Device:
        """Return the one device that is meant."""
        devices = self.devices()
        if len(devices) > 1:
            serials = ", ".join(device.serial for device in devices)
            raise BadInput("This needs one device, and there are several", f"Choose one with -s: {serials}")
        return devices[0]

    def no_device(self) -> NoDevice:
        """Return the error that explains an empty list."""
        return self.hubs[0].no_device()

    def watch(self, hub: Hub, job: Job) -> Iterator[list[Attached] | NoDevice]:
        """Yield a hub's devices now and at each change, or why there are none. It outlives the hub's server."""
        with suppress(Cancelled):
            while True:
                try:
                    for attached in hub.watch(job):
                        yield attached or hub.no_device()
                except NoDevice as error:
                    yield error
                job.sleep(1)

    def _listings(self) -> Iterator[list[Attached]]:
        """Yield each hub's list. A hub that cannot be reached is an error only if no other lists a device."""
        failures, found_any = [], False
        for hub in self.hubs:
            try:
                listed = hub.attached()
            except NoDevice as failure:
                failures.append(failure)
            else:
                found_any |= bool(listed)
                yield listed
        if failures and not found_any:
            raise failures[0]

    def _find_named(self, whole_chips: bool = False) -> list[Attached]:
        """Look up what -s named. A chip's name stands for its first device, or with `whole_chips`, for all."""
        found: list[Attached] = []
        for name in self.serials:
            hub = self.hub_of(name)
            listed = {each.serial: each for each in hub.attached([name])}
            if name in listed:
                found.append(listed[name])
            elif of_chip := self._with_chip(name):
                found += of_chip if whole_chips else of_chip[:1]
            else:
                raise NoDevice(f"{name} is not attached", nearest(name, listed) or hub.no_device().remedy)
        return list(dict.fromkeys(found))

    def _with_chip(self, chip: str) -> list[Attached]:
        from workbench.inventory.survey import read_facts

        if not re.fullmatch(r"[A-Za-z]{1,4}\d{2,4}\w{0,4}(-\w+)?", chip):
            return []
        found = []
        for each in itertools.chain.from_iterable(self._listings()):
            with suppress(NoDevice, DeviceTimeout):
                if each.ready and (read_facts(self.open(each.serial)).facts.soc.value or "").lower() == chip.lower():
                    found.append(each)
        return sorted(found, key=lambda each: each.serial)

    def _usable(self, list_devices: Callable[[], list[Attached]], tell_of_others: bool = False) -> list[Device]:
        """Open the usable devices of a list. Waits a little for one that is needed and is coming back."""
        attached = list_devices()
        give_up = time.monotonic() + _RECONNECT_SECONDS
        told = False
        while missing := self._awaited(attached):
            if not missing.coming_back or time.monotonic() > give_up:
                raise missing.problem
            if not told:
                self._notify(f"Waiting to reconnect to {missing.serial}, which is {missing.state}")
                told = True
            time.sleep(0.1)
            attached = list_devices()
        if not attached:
            raise self.no_device()
        for each in attached:
            if tell_of_others and not each.ready:
                self._notify(f"Left out {sanitize(each.serial)}, which is {each.state}")
        return [self.open(each.serial) for each in attached if each.ready]

    @cached_property
    def setups_path(self) -> Path:
        """Practice setups are kept apart, so that none strays into a project's file."""
        if self.simulate:
            return storage.data_folder() / "practice" / setups_file.NAME
        return setups_file.find_file(Path.cwd())

    @property
    def setups(self) -> dict[str, Setup]:
        saved = setups_file.load(self.setups_path)
        if self.simulate:
            from workbench.simulator.kit import practice_setups

            saved = practice_setups() | setups_file.load(setups_file.find_file(Path.cwd())) | saved
        self._as_opened = saved | self._as_opened
        return saved

    def setup(self, name: str) -> Setup:
        """A saved setup. A practice setup also chooses its practice device, unless -s did."""
        setups = self.setups
        found = setups.get(name) or next((setups[key] for key in setups if key.lower() == name.lower()), None)
        if found is None:
            how = "Give --runtime and --model, or save a setup from the app's Launch page."
            raise BadInput(f"There is no setup named {name} in {self.setups_path}", nearest(name, setups) or how)
        self.mark_opened(found)
        if self.simulate and not self.serials:
            from workbench.simulator.hub import serial_for

            self.serials = (serial,) if (serial := serial_for(found.label)) else ()
        return found

    def mark_opened(self, setup: Setup) -> None:
        """Note that the user goes on from this saved setup, which was taken from `setups`."""
        self._as_opened[setup.label] = setup

    def usual_setup(self, serial: str) -> Setup | None:
        """What the app starts with on a device: its practice setup, or the first one saved."""
        if self.simulate:
            from workbench.simulator.hub import setup_for

            return self.setups[setup_for(serial)]
        return next(iter(self.setups.values()), None)

    def save(self, setup: Setup, *, with_secrets: bool = False) -> Setup:
        """Write what has changed since the setup was opened, and return it as saved.

        One-off values that may be secrets are left out, unless the user asked to save this very setup.
        """
        named = self.named(setup if with_secrets else setup.without_secrets())
        saved = setups_file.save(self.setups_path, named, self._as_opened.get(named.label))
        self.mark_opened(saved)
        return saved

    def save_tuned(self, tuned: Setup, origin: str | None) -> Setup:
        """Save the backend and cores that tuning chose. `origin` names the saved setup that tuning began with.

        A setup that is new to the file gets its origin's variables and arguments, and none that were given once.
        """
        opened = self._as_opened.get(origin or "", Setup())
        setup = dataclasses.replace(tuned, env=opened.env, args=opened.args)
        if setup.name != origin:
            return self.save(setup)
        before = setups_file.load(self.setups_path).get(setup.label, setup)
        saved = setups_file.save(self.setups_path, _with_tuning_of(tuned, before), before)
        self.mark_opened(saved)
        return saved

    def named(self, setup: Setup) -> Setup:
        """With its own name, or else a free one after its model: a name also says where a setup is staged."""
        return dataclasses.replace(setup, name=setup.name or self.free_name(setup.model_name))

    def named_for_tuning(self, setup: Setup) -> Setup:
        """Tuning may change a saved setup's backend and cores. One that differs in more gets a name of its own."""
        saved = self._as_opened.get(setup.name or "")
        if saved and _with_tuning_of(setup, saved) != dataclasses.replace(setup, env=saved.env, args=saved.args):
            return dataclasses.replace(setup, name=self.free_name(saved.label))
        return self.named(setup)

    def free_name(self, wanted: str) -> str:
        """A valid name like this one, which no saved setup has."""
        stem = re.sub(r"[^\w.-]+", "-", wanted).strip(".-")[:56] or "setup"
        taken = {name.lower() for name in self.setups}
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(name for name in names if name.lower() not in taken)

    def _awaited(self, attached: list[Attached]) -> Attached | None:
        """Return the unusable device that stands in the way, if one does."""
        unusable = [each for each in attached if not each.ready]
        return unusable[0] if unusable and (self.serials or len(unusable) == len(attached)) else None


def _with_tuning_of(tuned: Setup, setup: Setup) -> Setup:
    return dataclasses.replace(setup, backend=tuned.backend, threads=tuned.threads, cpu_mask=tuned.cpu_mask)
