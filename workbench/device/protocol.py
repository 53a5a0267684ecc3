"""What the engine needs from a device, and from whatever lists devices. Paths are POSIX strings."""

from __future__ import annotations

import re
import shlex
import socket
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

if TYPE_CHECKING:
    from workbench.device.requests import Answers, Request
    from workbench.job import Job


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    pty: bool = False
    """A terminal makes C programs flush each line. It also merges stderr into stdout, with CRLF line ends."""
    temporary: tuple[str, ...] = ()
    """Files under ROOT that go when the command ends, even if its connection was lost."""

    def __str__(self) -> str:
        """The command as it would be typed into the device's shell."""
        settings = [f"{name}={value}" for name, value in self.env.items()]
        line = " ".join(map(self._typed, [*(["env", *settings] if settings else []), *self.argv]))
        return f"cd {shlex.quote(self.cwd)} && {line}" if self.cwd else line

    def _typed(self, word: str) -> str:
        """The working folder is in most paths, and $PWD keeps the line short enough to read."""
        if not self.cwd or self.cwd not in word:
            return shlex.quote(word)
        return '"' + "${PWD}".join(map(double_quotable, word.split(self.cwd))).replace("${PWD}/", "$PWD/") + '"'


def double_quotable(text: str) -> str:
    return re.sub(r'(["$`\\])', r"\\\1", text)


@dataclass(frozen=True)
class Output:
    stream: Literal["stdout", "stderr"]
    data: bytes


class Process(Protocol):
    """A running command. Its stdin is empty. It never outlives its connection, or its `with` block."""

    pid: int
    exit_code: int | None
    """Set once the output has ended; 128 + n for signal n."""

    def output(self, deadline: float | None = None) -> Iterator[Output]:
        """Yield output as it comes, until the exit. Raises DeviceLost, or DeviceTimeout after `deadline` s."""

    def stop(self) -> None:
        """Kill it and its children, which ends `output`. Does not block; any thread may call it."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...


class Device(Protocol):
    """Any thread may call any method. Each raises DeviceLost when the connection ends."""

    serial: str
    simulated: bool
    journal: deque[str]
    """The latest adb commands that this device's work stands for, oldest first."""

    @property
    def root(self) -> str:
        """Workbench's work folder on this device, as an absolute path: the only place where it writes.

        The folder may not exist yet. The first read may cost a round trip.
        """

    def ask(self, *requests: Request[Any], deadline: float = 30, job: Job | None = None) -> Answers:
        """Carry out the requests in order, in one round trip. One that is refused does not stop the rest."""

    def start(self, command: Command) -> Process:
        """Start a command, as the low-memory killer's first choice."""

    def send(self, path: str, chunks: Iterable[bytes], *, append: bool = False, job: Job | None = None) -> str:
        """Stream into a file under ROOT, making its folder. What arrived stays if this is interrupted.

        Returns the SHA-256 of the bytes of this call, as the device received them. Raises Refused.
        """

    def lock(self, folder: str | None = None, user: str | None = None) -> AbstractContextManager[bool]:
        """Try once to lock a folder, by default the work folder, against every host. Says whether that worked.

        The lock is exclusive, or with a `user`, shared with other users; `ListUsers` gives their names. It lasts
        until the block or the connection ends. Only the work folder is made: any other that is missing is not locked.
        """

    def connect(self, port: int) -> socket.socket:
        """A blocking socket to a port on the device's loopback. Raises ConnectionRefusedError."""


REMEDIES = {
    "unauthorized": "Unlock the device and accept the USB debugging prompt. If there is none, revoke the "
    "USB debugging authorizations in Developer options and plug it in again.",
    "offline": "Plug the cable in again, or run `adb reconnect offline`. Over Wi-Fi, connect again.",
    "no permissions": "This user may not open the USB device. Install udev rules for Android (Debian: "
    "android-sdk-platform-tools-common), join the plugdev group, and plug it in again.",
    "authorizing": "Wait a moment: adb is exchanging keys with the device.",
    "connecting": "Wait a moment: adb is connecting to the device.",
    "disconnected": "Plug the cable in again. Workbench carries on by itself.",
}


@dataclass(frozen=True)
class Attached:
    """A device as its hub lists it, usable or not."""

    serial: str
    state: str
    """adb's word: "device" when it is usable."""
    model: str = ""
    simulated: bool = False

    @property
    def ready(self) -> bool:
        return self.state == "device"

    @property
    def remedy(self) -> str:
        return "" if self.ready else REMEDIES.get(self.state, "Boot the device into its normal system.")


class Hub(Protocol):
    """Where devices come from: an adb server, or the simulator. Raises NoDevice if it cannot be reached."""

    label: str

    def attached(self) -> list[Attached]: ...

    def watch(self, job: Job) -> Iterator[list[Attached]]:
        """Yield the list now and at each change, until the job is cancelled."""

    def open(self, serial: str) -> Device:
        """Costs nothing. The Device stays valid when its cable is pulled and plugged in again."""

    def connect(self, address: str, pairing_code: str | None = None) -> str:
        """Connect over Wi-Fi, or with a code, pair. Returns adb's confirmation."""
