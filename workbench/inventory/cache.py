"""What the host remembers of a device: its slow facts by build, and the questions that lost it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from workbench.errors import DeviceLost, DeviceTimeout
from workbench.inventory.basics import Basics
from workbench.inventory.facts import Facts
from workbench.storage import cache_folder, data_folder, write_whole

_FORMAT = 2


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


class FactCache:
    def __init__(self, serial: str, basics: Basics) -> None:
        facts = basics.facts
        build = (facts.model.value, facts.build.value, facts.os_version.value)
        # On Linux, drivers and permissions come and go without a new build.
        drivers = (facts.fastrpc.value, facts.fastrpc_library.value, facts.opencl_library.value)
        access = (facts.denied_nodes.value, facts.dsp_state.value, facts.dsp_shell.value)
        chip = (basics.clues.soc_id.value, basics.clues.prop("ro.soc.model"), facts.htp_arch.value)
        self._file = cache_folder() / "devices" / f"{_digest(_FORMAT, serial, build, drivers, access, chip)}.json"
        self._connection = _digest(serial, build)
        # Over Wi-Fi, a phone that has restarted comes back under another address.
        self._unit = _digest(basics.clues.prop("ro.serialno") or serial, build)

    def readings(self) -> dict[str, Facts]:
        """Return what each source said when it was last asked."""
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=dict[str, Facts])
        except (OSError, ValueError):
            return {}

    def keep(self, readings: dict[str, Facts]) -> None:
        with suppress(OSError):  # It will be asked again.
            write_whole(self._file, msgspec.json.encode(readings))

    def lost_by(self, source: str) -> bool:
        """Whether asking this source has ever lost the device, or never ended."""
        return any(record.exists() for record in self._records(source))

    def forget_losses(self, source: str) -> None:
        for record in self._records(source):
            record.unlink(missing_ok=True)

    @contextmanager
    def attempt(self, source: str) -> Iterator[None]:
        """Record that a source is being asked, and clear the record once the device has survived it."""
        begun, lost = self._records(source)
        write_whole(begun, b"")
        try:
            yield
        except (DeviceLost, DeviceTimeout):
            write_whole(lost, b"")
            raise
        except BaseException:
            begun.unlink(missing_ok=True)
            raise
        begun.unlink(missing_ok=True)

    def _records(self, source: str) -> tuple[Path, Path]:
        """Return the files that mark an attempt as begun and as lost. Boards may share a serial number."""
        folder, name = data_folder() / "attempts", source.replace(" ", "-")
        return folder / f"{self._connection}-{name}.begun", folder / f"{self._unit}-{name}.lost"
