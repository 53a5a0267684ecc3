"""What the app and every command start from."""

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
from workbench.downloads.sites import Sites, sites
from workbench.errors import BadInput, Cancelled, DeviceTimeout, NoDevice
from workbench.job import Job
from workbench.setups import file as setups_file
from workbench.setups.saved import SavedSetups
from workbench.setups.setup import Setup
from workbench.text import nearest, sanitize

_RECONNECT_SECONDS = 12
"""A hub tries a lost network device again about every ten seconds."""
_CHIP_NAME = re.compile(r"[A-Za-z]{1,4}\d{2,4}\w{0,4}(-\w+)?")


class Session:
    """Turns the global flags into devices: it holds the hubs, and knows which of their devices are meant."""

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

    @cached_property
    def hubs(self) -> list[Hub]:
        if self.simulate:
            from workbench.simulator.hub import SimulatedHub

            return [SimulatedHub()]
        return hubs.real_hubs(self.serials, self._host, self._port)

    @cached_property
    def setups(self) -> SavedSetups:
        project_file = setups_file.find_file(Path.cwd())
        if not self.simulate:
            return SavedSetups(project_file)
        from workbench.simulator.kit import practice_setups

        # Practice setups are saved apart, so that none strays into a project's file.
        practice_file = storage.data_folder() / "practice" / setups_file.NAME
        return SavedSetups(practice_file, lambda: practice_setups() | setups_file.load(project_file))

    @cached_property
    def sites(self) -> Sites:
        """Where downloads come from and go to. For simulated devices they come from a folder, which this makes."""
        if self.simulate:
            from workbench.simulator.site import make_practice_site

            make_practice_site()
        return sites(self.simulate)

    def setup(self, name: str) -> Setup:
        """Open the setup that a command names. A practice setup also chooses its simulated device, unless -s did."""
        found = self.setups.open(name)
        if self.simulate:
            from workbench.simulator.hub import serial_for

            self.prefer(serial_for(found.label))
        return found

    def usual_setup(self, serial: str) -> Setup | None:
        """Return the setup that the app starts with on a device: its practice setup, or the first one saved."""
        if self.simulate:
            from workbench.simulator.hub import setup_for

            return self.setups.all()[setup_for(serial)]
        return next(iter(self.setups.all().values()), None)

    def prefer(self, serial: str | None) -> None:
        """Use this device, unless the user named any."""
        if serial and not self.serials:
            self.serials = (serial,)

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
        return self._usable(lambda: self._find_named() if self.serials else self._find_unnamed())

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

    def sign_in(self) -> None:
        """Let each named device ask for its password now, before something else takes over the terminal."""
        for serial in self.serials:
            if (hub := self.hub_of(serial)).may_need_terminal:
                self._notify(f"Connecting to {serial}")
                hub.attached([serial])

    def resolve_chips(self) -> None:
        """Replace each chip that -s named with its device's serial. A name that fits no device is left as it is."""
        if any(map(_CHIP_NAME.fullmatch, self.serials)):
            with suppress(NoDevice):
                self.serials = tuple(each.serial for each in self._find_named())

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

    def _find_unnamed(self) -> list[Attached]:
        """List the first hub that has devices. A board that is the only one is then treated as if it were named."""
        listed = next(filter(None, self._listings()), [])
        if len(listed) == 1 and self.hub_of(serial := listed[0].serial).may_need_terminal:
            self._notify(f"Using {serial}, the only device")
            self.prefer(serial)
            return self._find_named() if listed[0].needs_terminal else listed
        return listed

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

        if not _CHIP_NAME.fullmatch(chip):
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

    def _awaited(self, attached: list[Attached]) -> Attached | None:
        """Return the unusable device that stands in the way, if one does."""
        unusable = [each for each in attached if not each.ready]
        return unusable[0] if unusable and (self.serials or len(unusable) == len(attached)) else None
