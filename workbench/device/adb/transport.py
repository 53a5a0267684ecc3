"""A shell and sockets on one device, by way of the adb server.

adbutils' own shell calls cannot stream with an exit code, and take a lost link for success,
so this speaks adb's shell protocol (version 2) itself.
"""

import select
import socket
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

from workbench.device.adb import sync
from workbench.device.adb.address import ServerAddress
from workbench.device.adb.connection import FAILURES, Connection, ServerRefusal
from workbench.device.adb.link_watch import LinkWatch
from workbench.device.adb.wording import SHELL_HOME, AdbWording
from workbench.device.channel import READ_SCRIPT, chosen_home, script_input
from workbench.device.protocol import Output
from workbench.errors import DeviceLost, DeviceSilent

_HEADER = struct.Struct("<BI")
_STDIN, _STDOUT, _STDERR, _EXIT, _CLOSE_STDIN = range(5)
_PACKET_BYTES = 256 * 1024


class AdbTransport:
    def __init__(self, address: ServerAddress, serial: str, selector: str) -> None:
        self.root = f"{chosen_home() or SHELL_HOME}/workbench"
        self.wording = AdbWording(serial, address)
        self.watch = LinkWatch(self.open_shell)
        self._address, self._serial, self._selector = address, serial, selector

    @cached_property
    def zstd_receiver(self) -> sync.SyncReceiver | None:
        device = self._selector.replace("host:transport:", "host-serial:").replace("host:transport-", "host-transport-")
        with self.losing(), closing(Connection(self._address)) as connection:
            connection.request(f"{device}:features")
            return sync.SyncReceiver(self) if sync.FEATURE in connection.read_string_block().split(",") else None

    def open_shell(self, script: str, pty: bool = False) -> "AdbChannel":
        with self.losing():
            connection = self.open_service(f"shell,v2,TERM=dumb,{'pty' if pty else 'raw'}:{READ_SCRIPT}")
        channel = AdbChannel(self, connection)
        try:
            channel.write(script_input(script, pty))
        except BaseException:
            channel.close()
            raise
        return channel

    def connect(self, port: int) -> socket.socket:
        """Open a socket to a port of the device. No forward is made or left behind, and a remote server works."""
        try:
            connection = self.open_service(f"tcp:{port}")
        except ServerRefusal as error:
            raise ConnectionRefusedError(f"Nothing listens on port {port} of {self._serial}") from error
        connection.conn.settimeout(None)
        return connection.conn

    def open_service(self, service: str) -> Connection:
        """Connect to one of adbd's services. Raises ServerRefusal if the device is there and refuses it."""
        with self.losing():
            connection = Connection(self._address)
        self.watch.add(connection.conn)
        try:
            with self.losing(connection):
                connection.request(self._selector)
            try:
                connection.request(service)
            except FAILURES as error:
                raise self._lost(connection) from error
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def losing(self, connection: Connection | None = None) -> Iterator[None]:
        """Raise DeviceLost for any failure of a connection inside the block."""
        try:
            yield
        except (*FAILURES, ServerRefusal) as error:
            raise self._lost(connection) from error

    def _lost(self, connection: Connection | None) -> DeviceLost:
        silent = connection is not None and self.watch.ended(connection.conn)
        return DeviceSilent(self._serial) if silent else DeviceLost(self._serial)


class AdbChannel:
    def __init__(self, transport: AdbTransport, connection: Connection) -> None:
        self._transport = transport
        self._connection = connection

    def read(self, timeout: float) -> Output | int | None:
        with self._transport.losing(self._connection):
            if not select.select([self._connection.conn], [], [], timeout)[0]:
                return None
            kind, length = _HEADER.unpack(self._connection.read_exact(_HEADER.size))
            data = self._connection.read_exact(length)
        self._transport.watch.heard()
        return data[0] if kind == _EXIT else Output("stderr" if kind == _STDERR else "stdout", data)

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), _PACKET_BYTES):
            self._send(_STDIN, data[start : start + _PACKET_BYTES])
        # Buffers take a few bytes even when the link is frozen, but soon fill with more.
        if len(data) >= _PACKET_BYTES:
            self._transport.watch.heard()

    def end_input(self) -> None:
        self._send(_CLOSE_STDIN, b"")

    def close(self) -> None:
        self._connection.close()

    def _send(self, kind: int, data: bytes) -> None:
        with self._transport.losing(self._connection):
            self._connection.conn.sendall(_HEADER.pack(kind, len(data)) + data)
