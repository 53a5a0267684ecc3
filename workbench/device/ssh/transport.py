"""A shell and sockets on one board, over a link that is made again whenever it has been lost."""

import re
import socket
import threading
import time
from contextlib import closing, suppress
from functools import cached_property

from workbench.device.channel import POLL_SECONDS, collect
from workbench.device.compression import ZstdProgram
from workbench.device.pipes import PipeChannel
from workbench.device.protocol import Attached, Output
from workbench.device.ssh.address import SshAddress, SshWording
from workbench.device.ssh.channel import SshChannel
from workbench.device.ssh.failures import NotConnected
from workbench.device.ssh.link import Link
from workbench.errors import DeviceLost, NoDevice, WorkbenchError

_FORWARD_SECONDS = 30
# ssh says that a forward is open only among its debugging lines: the first on a shared link, the second on its own.
_FORWARD_OPEN = re.compile(rb"master session id: |channel \d+: open confirm")
_FORWARD_REFUSED = re.compile(rb"stdio forwarding (request )?failed", re.IGNORECASE)


class SshTransport:
    def __init__(self, address: SshAddress) -> None:
        self.wording = SshWording(address)
        self._address, self._serial = address, str(address)
        self._lock = threading.Lock()
        self._link: Link | None = None
        self._failure: NoDevice | None = None
        """One that trying again unasked would not cure. Failed sign-ins can get a host banned."""

    @property
    def root(self) -> str:
        return (self._link or self._connected()).root

    @cached_property
    def zstd_receiver(self) -> ZstdProgram | None:
        with closing(self.open_shell("command -v zstd")) as channel:
            return None if collect(channel, self._serial, 30).status else ZstdProgram()

    def check(self, may_ask: bool = False) -> Attached:
        """Connect if need be, and say whether the board can be used. With `may_ask`, ssh may use the terminal."""
        try:
            self._connected(may_ask)
        except NotConnected as failure:
            return Attached(self._serial, failure.state, remedy=failure.remedy, needs_terminal=failure.asks)
        except NoDevice as error:
            return Attached(self._serial, "unusable", remedy=f"{error.title}. {error.remedy}")
        return Attached(self._serial)

    def try_afresh(self) -> None:
        """Forget the last failure, since the user may have mended its cause."""
        self._failure = None

    def close(self) -> None:
        if self._link:
            self._link.close()

    def open_shell(self, script: str, pty: bool = False) -> SshChannel:
        return self._connected().open_shell(script, pty)

    def connect(self, port: int) -> socket.socket:
        """Open a socket to a port of the board. It goes through ssh's pipes, so no port is opened here."""
        link = self._connected()
        process = link.ssh("-vv", "-W", f"127.0.0.1:{port}")
        channel = PipeChannel(self._serial, process, {"stdout": process.stdout, "stderr": process.stderr})
        try:
            early = self._await_forward(link, channel, port)
        except BaseException:
            channel.close()
            raise
        near, far = socket.socketpair()
        threading.Thread(target=_carry_back, args=(channel, far, early), daemon=True).start()
        threading.Thread(target=_carry_out, args=(far, channel), daemon=True).start()
        return near

    def _connected(self, may_ask: bool = False) -> Link:
        with self._lock:
            if self._link and self._link.alive:
                return self._link
            if self._failure and not may_ask:
                raise self._failure
            try:
                self._link, self._failure = Link(self._address, may_ask), None
            except NoDevice as failure:
                self._failure = None if isinstance(failure, NotConnected) and failure.passing else failure
                raise
            return self._link

    def _await_forward(self, link: Link, channel: PipeChannel, port: int) -> bytes:
        """Wait until the board has connected to the port. Returns what has come from the port by then."""
        give_up = time.monotonic() + _FORWARD_SECONDS
        said = {"stdout": b"", "stderr": b""}
        while time.monotonic() < give_up and not isinstance(event := channel.read(POLL_SECONDS), int):
            if event:
                said[event.stream] += event.data
            if _FORWARD_OPEN.search(said["stderr"]):
                return said["stdout"]
        if link.forwarding_denied or b"administratively prohibited" in said["stderr"]:
            raise WorkbenchError(
                f"The SSH server on {self._serial} does not forward ports, which a model's server needs",
                "Set `AllowTcpForwarding local` in its sshd_config, or start Dropbear without -j. `run` needs neither.",
            )
        if _FORWARD_REFUSED.search(said["stderr"]):
            raise ConnectionRefusedError(f"Nothing listens on port {port} of {self._serial}")
        raise DeviceLost(self._serial)


def _carry_back(channel: PipeChannel, far: socket.socket, early: bytes) -> None:
    with closing(far), closing(channel):
        with suppress(OSError, DeviceLost):
            far.sendall(early)
            while not isinstance(event := channel.read(POLL_SECONDS), int):
                if isinstance(event, Output) and event.stream == "stdout":
                    far.sendall(event.data)
        with suppress(OSError):
            far.shutdown(socket.SHUT_RDWR)


def _carry_out(far: socket.socket, channel: PipeChannel) -> None:
    with suppress(OSError, DeviceLost):
        while data := far.recv(1 << 16):
            channel.write(data)
    channel.end_input()
