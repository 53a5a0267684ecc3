"""A remote shell as a stream of bytes. A new transport, such as SSH, plugs in here."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

from workbench.device.protocol import Output
from workbench.errors import DeviceLost, DeviceTimeout

POLL_SECONDS = 0.5
"""Windows delivers Ctrl+C only between blocking calls."""


class Channel(Protocol):
    """One remote shell. Each method raises DeviceLost once the connection has ended."""

    def read(self, timeout: float) -> Output | int | None:
        """Some output, the exit code, or None if nothing came in time."""

    def write(self, data: bytes) -> None: ...

    def end_input(self) -> None: ...

    def close(self) -> None:
        """Also wakes a thread that is blocked in another method. Never raises."""


class Transport(Protocol):
    def open_shell(self, script: str, pty: bool = False) -> Channel:
        """Run the script as the leader of a new session."""

    def connect(self, port: int) -> socket.socket: ...


@dataclass(frozen=True)
class Result:
    status: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")


def collect(channel: Channel, serial: str, deadline: float) -> Result:
    """Read until the shell exits."""
    give_up = time.monotonic() + deadline
    streams = {"stdout": bytearray(), "stderr": bytearray()}
    while (left := give_up - time.monotonic()) > 0:
        match channel.read(min(left, POLL_SECONDS)):
            case Output(stream, data):
                streams[stream] += data
            case int(status):
                return Result(status, bytes(streams["stdout"]), streams["stderr"].decode(errors="replace"))
    raise DeviceTimeout(
        f"{serial} did not answer in {deadline:g} s", "Try again. If it stays silent, restart the device."
    )


@contextmanager
def kept_alive(channel: Channel, seconds: float) -> Iterator[None]:
    """Send the shell an empty line this often, for the length of the block."""
    done = threading.Event()

    def keep_sending() -> None:
        with suppress(DeviceLost):
            while not done.wait(seconds):
                channel.write(b"\n")

    threading.Thread(target=keep_sending, daemon=True).start()
    try:
        yield
    finally:
        done.set()
