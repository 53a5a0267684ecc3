"""A remote shell as a stream of bytes. adb, SSH and this computer plug in here."""

import base64
import os
import posixpath
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from shlex import quote
from typing import Protocol

from workbench.device.compression import ZstdReceiver
from workbench.device.protocol import Output, Wording
from workbench.errors import BadInput, DeviceLost, DeviceTimeout

POLL_SECONDS = 0.5
"""Windows delivers Ctrl+C only between blocking calls."""
HOME_VARIABLE = "WORKBENCH_DEVICE_HOME"
READ_SCRIPT = 'read -r s && eval "$s"'
"""What every shell is started with. The script follows on its input, since a command line is seen by others:
adbd writes it to the device's log, and `ps` shows it to every user of a board."""


class Channel(Protocol):
    """One remote shell. Each method raises DeviceLost once the connection has ended."""

    def read(self, timeout: float) -> Output | int | None:
        """Return some output, the exit code, or None if nothing came in time."""

    def write(self, data: bytes) -> None: ...

    def end_input(self) -> None: ...

    def close(self) -> None:
        """End the connection, and wake a thread that is blocked in another method. Never raises."""


class Transport(Protocol):
    """A way to reach one device's shell. `ShellDevice` makes a Device of it."""

    @property
    def root(self) -> str:
        """The work folder."""

    @property
    def wording(self) -> Wording: ...

    @property
    def zstd_receiver(self) -> ZstdReceiver | None:
        """How the device decompresses an upload, if it can and that is worth doing. May cost a round trip."""

    def open_shell(self, script: str, pty: bool = False) -> Channel:
        """Run the script as the leader of a new session. What is written to the channel is its input."""

    def connect(self, port: int) -> socket.socket:
        """Open a socket to a port on the device's loopback. Raises ConnectionRefusedError."""


def chosen_home() -> str | None:
    """Return the folder that the user wants the work folder to be in, if that is not the usual one."""
    home = os.environ.get(HOME_VARIABLE)
    if home and not home.startswith("/"):
        raise BadInput(f"{HOME_VARIABLE} is {home!r}", "Give the absolute path of a folder on the device.")
    return posixpath.normpath(home) if home else None


def script_input(script: str, pty: bool = False) -> bytes:
    """Return the input that makes READ_SCRIPT run a script, and read nothing beyond it. Half of it runs nothing."""
    if pty:
        # A terminal takes only short lines, and acts on control characters.
        encoded = base64.encodebytes(f"{{ {script}\n}}".encode(errors="surrogateescape"))
        return b'eval "$(head -c %d | base64 -d)"\n%b' % (len(encoded), encoded)
    # It has to be one line. The third character of IFS is a line break.
    line = quote(script).replace("\n", "'\"${IFS#??}\"'")
    return f"eval {line}\n".encode(errors="surrogateescape")


@dataclass(frozen=True)
class Result:
    """How a script ended, and all that it printed."""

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
