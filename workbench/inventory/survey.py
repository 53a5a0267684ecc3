"""Take a device's inventory, and remember the parts of it that are slow to ask."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from workbench.device.protocol import Device
from workbench.device.requests import Refused
from workbench.errors import BadInput, Cancelled, DeviceLost, DeviceTimeout, WorkbenchError
from workbench.inventory.basics import Basics, read_basics
from workbench.inventory.facts import Fact, Facts, merge, one_line
from workbench.inventory.identity import identify
from workbench.inventory.sources import SOURCES, FactSource, NoAnswer, Prober
from workbench.job import Job
from workbench.storage import cache_folder, data_folder, write_whole

_CACHE_FORMAT = 2


@dataclass(frozen=True)
class Inventory:
    serial: str
    simulated: bool
    facts: Facts


class FactCache:
    """What the host remembers of a device: its slow facts by build, and the questions that lost it."""

    def __init__(self, serial: str, basics: Basics) -> None:
        facts = basics.facts
        build = (facts.model.value, facts.build.value, facts.os_version.value)
        # On Linux, drivers and permissions come and go without a new build.
        drivers = (facts.fastrpc.value, facts.fastrpc_library.value, facts.opencl_library.value)
        access = (facts.denied_nodes.value, facts.dsp_state.value, facts.dsp_shell.value)
        chip = (basics.clues.soc_id.value, basics.clues.prop("ro.soc.model"), facts.htp_arch.value)
        self._file = cache_folder() / "devices" / f"{_digest(_CACHE_FORMAT, serial, build, drivers, access, chip)}.json"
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


def read_facts(device: Device, job: Job | None = None) -> Inventory:
    """Take the inventory by reading only. Slow facts are included if `probe_facts` cached them for this build."""
    basics = read_basics(device, job)
    return _inventory(device, _combine(basics, FactCache(device.serial, basics).readings()))


def probe_facts(device: Device, job: Job, *, refresh: bool = False, retry: bool = False) -> Inventory:
    """Take the whole inventory. This pushes the probe and runs programs, so the user must have chosen the device.

    `refresh` asks again what is cached. `retry` asks even what lost the device before.
    """
    basics = read_basics(device, job)
    cache = FactCache(device.serial, basics)
    readings = {} if refresh else cache.readings()
    facts = _combine(basics, readings)
    prober = Prober(device, facts, job)
    not_asked: dict[str, Facts] = {}
    for source in SOURCES:
        if not source.wanted(facts) or (source.once and source.name in readings):
            continue
        if retry:
            cache.forget_losses(source.name)
        job.report(f"Asking {source.name}")
        try:
            reading = _ask(source, prober, cache, device.simulated)
        except NoAnswer as obstacle:
            not_asked[source.name] = source.unknown(f"{source.name} was not tried: {obstacle}")
        else:
            if reading != readings.get(source.name):
                readings[source.name] = reading
                cache.keep(readings)
        facts = _combine(basics, readings | not_asked)
    return _inventory(device, facts)


def probe_all(
    devices: Sequence[Device], job: Job, *, refresh: bool = False, retry: bool = False
) -> list[Inventory | WorkbenchError]:
    """Probe several devices at once. A device that fails gives its error, and the rest go on."""

    def one(device: Device) -> Inventory | WorkbenchError:
        try:
            return probe_facts(device, job, refresh=refresh, retry=retry)
        except Cancelled:
            raise
        except WorkbenchError as error:
            return error

    with ThreadPoolExecutor(max(1, len(devices))) as pool:
        try:
            return list(pool.map(one, devices))
        except KeyboardInterrupt:
            job.cancel()
            raise


def _ask(source: FactSource, prober: Prober, cache: FactCache, simulated: bool) -> Facts:
    """Ask one source. Raises NoAnswer if it could not be asked this time, which is not cached."""
    if cache.lost_by(source.name):
        raise NoAnswer("the last try never ended, or lost the device (`workbench devices --retry` tries again)")
    try:
        with nullcontext() if simulated else cache.attempt(source.name):
            return source.ask(prober)
    except NoAnswer as failure:
        return source.unknown(f"{source.name}: {failure}")
    except Refused as refused:
        raise NoAnswer(one_line(refused.title)) from None
    except OSError as error:
        raise NoAnswer(f"the attempt cannot be recorded ({BadInput.from_os_error(error).title})") from None


def _combine(basics: Basics, readings: dict[str, Facts]) -> Facts:
    """Merge the facts. What was measured outranks what was read, and that outranks the SoC table."""
    seen = merge(*(readings[source.name] for source in SOURCES if source.name in readings), basics.facts)
    chip = identify(basics.clues, seen.htp_arch)
    facts = merge(seen, chip)
    if facts.has_htp is False and not facts.htp_arch.value:
        no_npu: Fact[Any] = Fact(None, chip.htp_arch.source)
        return replace(facts, htp_arch=no_npu, vtcm_mb=no_npu, unsigned_pd=no_npu)
    return facts


def _inventory(device: Device, facts: Facts) -> Inventory:
    return Inventory(device.serial, device.simulated, facts)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
