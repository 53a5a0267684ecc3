"""What the engine needs from a device, and from whatever lists devices. Paths are POSIX strings."""

from __future__ import annotations

import re
import shlex
import socket
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from workbench.errors import NoDevice
from workbench.secrets import hide_arguments, hide_env

if TYPE_CHECKING:
    from workbench.device.requests import Answers, Request
    from workbench.job import Job


@dataclass(frozen=True)
class Command:
    """A program to start on a device."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    pty: bool = False
    """A terminal makes C programs flush each line. It also merges stderr into stdout, and may end lines with CRLF."""
    temporary: tuple[str, ...] = ()
    """Files in the work folder that go when the command ends, even if its connection was lost."""
    owner: str | None = None
    """How its processes' owner starts in `ListRunning`. With one, its daemons outlive it, as in a terminal."""
    guard_memory: bool = False
    """End it if the device is about to run out of memory."""

    def __str__(self) -> str:
        """The command as it would be typed into the device's shell, with each Secret hidden."""
        settings = [f"{name}={value}" for name, value in hide_env(self.env).items()]
        line = " ".join(map(self._typed, [*(["env", *settings] if settings else []), *hide_arguments(self.argv)]))
        return f"cd {shlex.quote(self.cwd)} && {line}" if self.cwd else line

    def _typed(self, word: str) -> str:
        """Quote a word. The working folder is in most paths, so it is written as $PWD to keep the line short."""
        if not self.cwd or self.cwd not in word:
            return shlex.quote(word)
        return '"' + "${PWD}".join(map(double_quotable, word.split(self.cwd))).replace("${PWD}/", "$PWD/") + '"'


def double_quotable(text: str) -> str:
    return re.sub(r'(["$`\\])', r"\\\1", text)


@dataclass(frozen=True)
class Output:
    """Some bytes that a program wrote."""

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


class Wording(Protocol):
    """Words a device's work as commands that a user could type on this computer."""

    tool: str
    """The program that those commands use, such as "adb"."""

    def shell(self, script: str, terminal: bool = False) -> str:
        """Return the command that runs a script in the device's shell."""

    def send(self, file: str, path: str) -> str:
        """Return the command that copies a file to a path on the device."""

    def forward(self, port: int) -> str:
        """Return the command that makes a port of the device reachable here, or "" if it already is."""


class Device(Protocol):
    """A phone, a board or this computer: something that keeps files and runs programs.

    Any thread may call any method. Each raises DeviceLost when the connection ends, or has been silent too long.
    """

    serial: str
    simulated: bool
    journal: deque[str]
    """The latest commands that this device's work stands for, oldest first."""
    wording: Wording

    @property
    def root(self) -> str:
        """Workbench's work folder on this device, as an absolute path: the only place where it writes.

        The folder may not exist yet. The first read may cost a round trip.
        """

    def ask(self, *requests: Request[Any], deadline: float = 30, job: Job | None = None) -> Answers:
        """Carry out the requests in order, in one round trip. One that is refused does not stop the rest.

        Raises ValueError, before anything is done, if one would change a path outside the work folder.
        """

    def start(self, command: Command) -> Process:
        """Start a command. If memory runs out, the kernel kills it before anything else."""

    def send(
        self,
        path: str,
        chunks: Iterable[bytes],
        *,
        append: bool = False,
        private: bool = False,
        compress: bool = False,
        job: Job | None = None,
    ) -> str | None:
        """Stream into a file in the work folder, making its folder. What arrived stays if this is interrupted.

        A new file that is `private` can be read only by the user that Workbench runs as on the device.
        Returns the SHA-256 of the bytes of this call, as the device received them. Raises Refused.

        With `compress`, the bytes travel as zstd if the device can decompress that. The device then checks them
        itself, against zstd's checksums, and the result is None.
        """

    def lock(self, folder: str | None = None, user: str | None = None) -> AbstractContextManager[bool]:
        """Try once to lock a folder, by default the work folder, against every host. Says whether that worked.

        The lock is exclusive, or with a `user`, shared with other users; `ListUsers` gives their names. It lasts
        until the block or the connection ends. Only the work folder is made: any other that is missing is not locked.
        """

    def connect(self, port: int) -> socket.socket:
        """Open a blocking socket to a port on the device's loopback. Raises ConnectionRefusedError."""


READY = "device"
"""The state of a device that can be used, as `devices --json` prints it."""


@dataclass(frozen=True)
class Attached:
    """A device as its hub lists it, usable or not."""

    serial: str
    state: str = READY
    """Any other state is for people to read, and follows "is": "offline", "not signed in"."""
    model: str = ""
    simulated: bool = False
    remedy: str = ""
    """What to do to make it usable."""
    coming_back: bool = False
    """Its hub is at work on it, so it is worth a short wait."""
    needs_terminal: bool = False
    """Connecting on a terminal, where a password can be asked for, may make it usable."""

    @property
    def ready(self) -> bool:
        return self.state == READY

    @property
    def problem(self) -> NoDevice:
        """The error for someone who wants to use it while it is not ready."""
        return NoDevice(f"{self.serial} is not usable: {self.state}", self.remedy)


class Hub(Protocol):
    """Where devices come from: an adb server, the Linux boards, or the simulator.

    Its methods raise NoDevice if it cannot be reached.
    """

    label: str
    may_need_terminal: bool
    """Listing a device by its serial may ask the user for a password."""

    def owns(self, serial: str) -> bool:
        """Say whether a serial or an address has the form of this hub's."""

    def attached(self, serials: Sequence[str] = ()) -> list[Attached]:
        """List the devices. If only some serials are wanted, the rest may be left out."""

    def watch(self, job: Job) -> Iterator[list[Attached]]:
        """Yield the list now and at each change, until the job is cancelled."""

    def open(self, serial: str) -> Device:
        """Return a device without reaching it. It stays valid when its connection is lost and comes back."""

    def connect(self, address: str, pairing_code: str | None = None, may_ask: bool = True) -> str:
        """Reach a device over the network, and list it from now on. Returns a confirmation.

        Unless it `may_ask` on the terminal, it raises SignInNeeded where it would.
        """

    def forget(self, address: str) -> str:
        """Undo `connect`. Returns a confirmation."""

    def no_device(self) -> NoDevice:
        """Return the error that explains an empty list."""
