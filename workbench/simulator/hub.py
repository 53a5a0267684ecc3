"""The hub that `--simulate` puts in place of an adb server."""

import os
import threading
from collections.abc import Iterator, Sequence

from workbench import storage
from workbench.device.protocol import Attached
from workbench.errors import BadInput, NoDevice
from workbench.job import Job
from workbench.simulator.device import SimulatedDevice
from workbench.simulator.profile import profiles
from workbench.text import nearest

_PREFIX = "simulated-"


def serial_for(setup_name: str) -> str | None:
    """The device that a practice setup is meant for."""
    name = setup_name.partition("-")[0]
    return _PREFIX + name if name in profiles() else None


def setup_for(serial: str) -> str:
    """The name of a practice setup that works on the device."""
    return serial.removeprefix(_PREFIX)


class SimulatedHub:
    label = "simulated devices"
    may_need_terminal = False

    def __init__(self, paced: bool = True) -> None:
        """Unpaced devices, for tests, take no time to work. WORKBENCH_UNPACED also asks for that."""
        paced = paced and not os.environ.get("WORKBENCH_UNPACED")
        folder = storage.cache_folder() / "practice"
        self._changed = threading.Condition()
        self._devices = {
            _PREFIX + name: SimulatedDevice(_PREFIX + name, profile, folder / name, paced, self._wake)
            for name, profile in profiles().items()
        }

    def owns(self, serial: str) -> bool:
        return True

    def attached(self, serials: Sequence[str] = ()) -> list[Attached]:
        return [
            Attached(serial, model=device.board.profile.model, simulated=True)
            for serial, device in self._devices.items()
            if device.plugged
        ]

    def watch(self, job: Job) -> Iterator[list[Attached]]:
        shown = None
        with job.on_cancel(self._wake):
            while not job.cancelled:
                with self._changed:
                    if (now := self.attached()) == shown and not job.cancelled:
                        self._changed.wait()
                if now != shown:
                    yield (shown := now)

    def open(self, serial: str) -> SimulatedDevice:
        if serial not in self._devices:
            raise NoDevice(f"There is no simulated device {serial}", nearest(serial, self._devices))
        return self._devices[serial]

    def connect(self, address: str, pairing_code: str | None = None, may_ask: bool = True) -> str:
        raise BadInput("Simulated devices have no Wi-Fi", "To reach a real device, leave out --simulate.")

    def forget(self, address: str) -> str:
        return self.connect(address)

    def no_device(self) -> NoDevice:
        return NoDevice("Every simulated device is unplugged")

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()
