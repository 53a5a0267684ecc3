"""What the app and the commands start from: where devices come from, which are meant, and the saved setups."""

import dataclasses
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from workbench import storage
from workbench.device.adb.address import server_address
from workbench.device.protocol import Attached, Device, Hub
from workbench.errors import BadInput, Cancelled, NoDevice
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
        default = None if simulate else os.environ.get("ANDROID_SERIAL")
        self._named = tuple(dict.fromkeys(serials))
        self.serials = self._named or ((default,) if default else ())
        self._host, self._port, self._notify = host, port, notify
        self._opened: dict[str, Device] = {}
        self._as_opened: dict[str, Setup] = {}
        """Each saved setup as it was handed out, so that saving it can tell what its user has changed."""

    @cached_property
    def hub(self) -> Hub:
        if self.simulate:
            from workbench.simulator.hub import PracticeHub

            return PracticeHub()
        from workbench.device.adb.hub import AdbHub

        return AdbHub(server_address(self._host, self._port, os.environ))

    def open(self, serial: str) -> Device:
        """The same Device each time, so that it keeps its journal."""
        return self._opened.setdefault(serial, self._opened.get(serial) or self.hub.open(serial))

    def attached(self) -> list[Attached]:
        """Those named with -s, or all; usable or not."""
        listed = {each.serial: each for each in self.hub.attached()}
        for serial in self.serials:
            if serial not in listed:
                raise NoDevice(f"{serial} is not attached", nearest(serial, listed) or self.no_device().remedy)
        return [listed[serial] for serial in self.serials or listed]

    def devices(self) -> list[Device]:
        """Those named with -s, or all that are usable. There is at least one."""
        attached = self.attached()
        give_up = time.monotonic() + _RECONNECT_SECONDS
        told = False
        while missing := self._awaited(attached):
            if not _may_come_back(missing) or time.monotonic() > give_up:
                raise NoDevice(f"{missing.serial} is not usable: {missing.state}", missing.remedy)
            if not told:
                self._notify(f"Waiting for adb to reconnect to {missing.serial}, which is {missing.state}")
                told = True
            time.sleep(0.1)
            attached = self.attached()
        if not attached:
            raise self.no_device()
        return [self.open(each.serial) for each in attached if each.ready]

    def every_device(self) -> list[Device]:
        """All that are usable, whatever ANDROID_SERIAL says. It tells of those that are not."""
        self.serials = self._named
        devices = self.devices()
        for each in self.attached():
            if not each.ready:
                self._notify(f"Left out {sanitize(each.serial)}, which is {each.state}")
        return devices

    def device(self) -> Device:
        devices = self.devices()
        if len(devices) > 1:
            serials = ", ".join(device.serial for device in devices)
            raise BadInput("This needs one device, and there are several", f"Choose one with -s: {serials}")
        return devices[0]

    def no_device(self) -> NoDevice:
        """What to say about an empty list."""
        from workbench.device.adb.server import rivals

        address = server_address(self._host, self._port, os.environ)
        remedy = "Plug one in with USB debugging on, or connect over Wi-Fi. To practise without one, add --simulate."
        if address.on_this_host and (others := rivals(address)):
            remedy += f" Another adb server may be holding it: {', '.join(others)}. Name its port with -P."
        return NoDevice(f"No device is attached to the {self.hub.label}", remedy)

    def watch(self, job: Job) -> Iterator[list[Attached] | NoDevice]:
        """The devices now and at each change, or why there are none. It outlives the adb server."""
        with suppress(Cancelled):
            while True:
                try:
                    for attached in self.hub.watch(job):
                        yield attached or self.no_device()
                except NoDevice as error:
                    yield error
                job.sleep(1)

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
        """The device that stands in the way, if one does."""
        unusable = [each for each in attached if not each.ready]
        return unusable[0] if unusable and (self.serials or len(unusable) == len(attached)) else None


def _with_tuning_of(tuned: Setup, setup: Setup) -> Setup:
    return dataclasses.replace(setup, backend=tuned.backend, threads=tuned.threads, cpu_mask=tuned.cpu_mask)


def _may_come_back(attached: Attached) -> bool:
    over_network = ":" in attached.serial
    return attached.state in ("connecting", "authorizing") or (attached.state == "offline" and over_network)
