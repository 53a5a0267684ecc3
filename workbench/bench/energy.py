"""The power that a whole device draws from its battery, where that can be measured."""

import re
import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from workbench.device.protocol import Device
from workbench.device.requests import ReadEach, Run
from workbench.errors import WorkbenchError
from workbench.job import Job

IDLE_SECONDS = 20.0
_SAMPLE_SECONDS = 2.0
_FEWEST_SAMPLES = 5
_MICROAMPS = "/sys/class/power_supply/battery/current_now"
_MICROVOLTS = "/sys/class/power_supply/battery/voltage_now"
_GAUGE = ReadEach((_MICROAMPS, _MICROVOLTS))
_BATTERY = Run(("dumpsys", "battery"), timeout=2)
_LEAST_WATTS, _MOST_WATTS = 0.02, 60
"""Some makers' gauges count in milliamps, which would read as a thousandth of the power."""


class Unmeasurable(Exception):
    """Says why there is no figure for energy."""


def read_watts(device: Device) -> float:
    """Read the power that is leaving the battery now. Raises Unmeasurable."""
    answers = device.ask(_GAUGE, _BATTERY, deadline=10)
    gauge, dump = answers.get(_GAUGE) or {}, answers.get(_BATTERY)
    battery = dump.stdout if dump else ""
    if "powered:" not in battery or "present: false" in battery:
        raise Unmeasurable("the device reports no battery")
    if "powered: true" in battery:
        raise Unmeasurable("it is charging, which hides what it uses. Unplug it, and connect over Wi-Fi")
    if "UPDATES STOPPED" in battery:
        raise Unmeasurable("its battery state is being faked. Undo that with `dumpsys battery reset`")
    readings = [gauge.get(path, "") for path in (_MICROAMPS, _MICROVOLTS)]
    if not all(re.fullmatch(r"-?[0-9]{1,10}", reading) for reading in readings):
        raise Unmeasurable("the shell may not read its battery gauge")
    # The current's sign differs by maker.
    watts = abs(int(readings[0]) * int(readings[1])) / 1e12
    if not _LEAST_WATTS <= watts <= _MOST_WATTS:
        raise Unmeasurable("its battery gauge does not count in microamps and microvolts")
    return watts


class PowerMeter:
    """Measures the power that some work adds to what the device draws when idle."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._idle: list[float] = []
        self._busy: list[float] = []
        self._obstacle: Unmeasurable | None = None

    def measure_idle(self, job: Job) -> None:
        """Watch the idle device for a while. This returns at once if its power cannot be measured."""
        while self._read_into(self._idle) and len(self._idle) * _SAMPLE_SECONDS < IDLE_SECONDS:
            job.report("Measuring idle power")
            job.sleep(_SAMPLE_SECONDS)

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Take readings while the block runs."""
        done = threading.Event()

        def keep_reading() -> None:
            # A lost device fails the work itself, which reports it.
            with suppress(WorkbenchError):
                while not done.wait(_SAMPLE_SECONDS) and self._read_into(self._busy):
                    pass

        thread = threading.Thread(target=keep_reading, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def added_watts(self) -> float:
        """Return the mean power of the work, less the idle power. Raises Unmeasurable."""
        if self._obstacle:
            raise self._obstacle
        if len(self._busy) < _FEWEST_SAMPLES:
            raise Unmeasurable("the run was too short for the battery gauge")
        added = statistics.fmean(self._busy) - statistics.median(self._idle)
        if added < _LEAST_WATTS:
            raise Unmeasurable("the battery gauge showed no more power than when idle")
        return added

    def _read_into(self, readings: list[float]) -> bool:
        if self._obstacle is None:
            try:
                readings.append(read_watts(self._device))
            except Unmeasurable as obstacle:
                self._obstacle = obstacle
        return self._obstacle is None
