"""A shell and sockets on one device, by way of the adb server.

adbutils' own shell calls cannot stream with an exit code, and take a lost link for success,
so this speaks adb's shell protocol (version 2) on adbutils' connection.
"""

import select
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.device.adb.address import ServerAddress
from workbench.device.adb.connection import FAILURES, Connection, ServerRefusal
from workbench.device.protocol import Output
from workbench.errors import DeviceLost

_HEADER = struct.Struct("<BI")
_STDIN, _STDOUT, _STDERR, _EXIT, _CLOSE_STDIN = range(5)
_PACKET_BYTES = 256 * 1024


@contextmanager
def _as_lost(serial: str) -> Iterator[None]:
    try:
        yield
    except (*FAILURES, ServerRefusal) as error:
        raise DeviceLost(serial) from error


class AdbChannel:
    def __init__(self, serial: str, connection: Connection) -> None:
        self._serial = serial
        self._connection = connection

    def read(self, timeout: float) -> Output | int | None:
        with _as_lost(self._serial):
            if not select.select([self._connection.conn], [], [], timeout)[0]:
                return None
            kind, length = _HEADER.unpack(self._connection.read_exact(_HEADER.size))
            data = self._connection.read_exact(length)
        return data[0] if kind == _EXIT else Output("stderr" if kind == _STDERR else "stdout", data)

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), _PACKET_BYTES):
            self._send(_STDIN, data[start : start + _PACKET_BYTES])

    def end_input(self) -> None:
        self._send(_CLOSE_STDIN, b"")

    def close(self) -> None:
        self._connection.close()

    def _send(self, kind: int, data: bytes) -> None:
        with _as_lost(self._serial):
            self._connection.conn.sendall(_HEADER.pack(kind, len(data)) + data)


class AdbTransport:
    def __init__(self, address: ServerAddress, serial: str, selector: str) -> None:
        self._address, self._serial, self._selector = address, serial, selector

    def open_shell(self, script: str, pty: bool = False) -> AdbChannel:
        with _as_lost(self._serial):
            return AdbChannel(self._serial, self._open(f"shell,v2,TERM=dumb,{'pty' if pty else 'raw'}:{script}"))

    def connect(self, port: int) -> socket.socket:
        """No forward is made, so none can be left behind, and it works through a remote server."""
        try:
            connection = self._open(f"tcp:{port}")
        except ServerRefusal as error:
            raise ConnectionRefusedError(f"Nothing listens on port {port} of {self._serial}") from error
        except FAILURES as error:
            raise DeviceLost(self._serial) from error
        connection.conn.settimeout(None)
        return connection.conn

    def _open(self, service: str) -> Connection:
        connection = Connection(self._address)
        try:
            with _as_lost(self._serial):
                connection.request(self._selector)
            connection.request(service)
        except BaseException:
            connection.close()
            raise
        return connection
