"""A log that is stored and diagnosed as it arrives, from a device, a runtime or a file."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from workbench.device.protocol import Device
from workbench.diagnosis import relevance
from workbench.diagnosis.engine import Diagnoser
from workbench.errors import Cancelled
from workbench.findings import Finding
from workbench.job import Job
from workbench.logs import lines
from workbench.logs.capture import Capture, NoLog, State
from workbench.logs.files import read_chunks
from workbench.logs.formats import RUN_TAG, SIMULATED, Record, stated_level
from workbench.logs.store import Store


class Diagnosed:
    """Lines and their diagnosis, which number them alike."""

    def __init__(self, simulated: bool = False) -> None:
        self.simulated = simulated
        self.store = Store()
        self.diagnoser = Diagnoser()
        self._lock = threading.Lock()
        if simulated:
            self.append(SIMULATED)

    def append(self, chunk: bytes) -> None:
        with self._lock:
            first, shown = self.store.end, self.diagnoser.feed(chunk)
            self.store.append(chunk, self.diagnoser.line_number - first)
            for block in self.store.blocks(first):
                if block.first >= first:
                    relevance.remember(block, shown)


class LiveLog:
    """The log that the app shows. Each device has its own lines, which wait while another is followed.

    Any thread may call any method.
    """

    def __init__(self) -> None:
        self.serial = ""
        """The serial of the device whose lines these are."""
        self.state: State | None = None
        self.listeners: list[Callable[[], object]] = []
        """Called at each change, on the thread that made it. They must not block."""
        self._logs = {"": Diagnosed()}
        self._captures: dict[str, Capture] = {}
        self._job = Job()
        self._switching = threading.Lock()
        self._capturing = threading.Lock()

    @property
    def current(self) -> Diagnosed:
        return self._logs[self.serial]

    def findings(self) -> list[Finding]:
        return self.current.diagnoser.findings()

    def follow(self, device: Device | None) -> None:
        """Start capturing a device's log in the background. None stops following."""
        with self._switching:
            if device and device.serial == self.serial and self.state:
                return
            self._job.cancel()
            self._job, self.state = Job(), None
            if device:
                if device.serial not in self._captures:
                    self._captures[device.serial] = Capture(device)
                    self._logs[device.serial] = Diagnosed(device.simulated)
                self.serial, self.state = device.serial, State.FOLLOWING
                threading.Thread(target=self._capture, args=(device.serial, self._job), daemon=True).start()
        self._changed()

    def add_output(self, text: str, pid: int = 0) -> None:
        """Merge in what a runtime printed, at the host's time."""
        now = f"{datetime.now():%m-%d %H:%M:%S.%f}"[:-3]
        printed = b"".join(lines.chunks([text.encode(errors="replace")])).decode().split("\n")
        records = (Record(line, now, pid, pid, stated_level(line), RUN_TAG) for line in printed if line)
        self.add("".join(f"{record.threadtime()}\n" for record in records).encode())

    def add(self, chunk: bytes) -> None:
        self.current.append(chunk)
        self._changed()

    def load(self, path: Path, job: Job) -> None:
        """Add a saved log, whose lines can be looked at while it is read. Raises BadInput."""
        for chunk in read_chunks(path, job):
            self.add(chunk)

    def clear(self) -> None:
        """Forget the lines so far, and their findings. The device keeps its own."""
        self._logs[self.serial] = Diagnosed(self.current.simulated)
        self._changed()

    def close(self) -> None:
        self.follow(None)

    def _capture(self, serial: str, job: Job) -> None:
        with self._capturing, suppress(Cancelled):
            try:
                for event in self._captures[serial].follow(job):
                    if isinstance(event, State):
                        self._set_state(event, job)
                    else:
                        self._logs[serial].append(event)
                        self._changed()
            except NoLog:
                self._set_state(State.NO_LOG, job)

    def _set_state(self, state: State, job: Job) -> None:
        with self._switching:
            job.check()
            changed, self.state = state != self.state, state
        if changed:
            self._changed()

    def _changed(self) -> None:
        for listener in tuple(self.listeners):
            listener()
