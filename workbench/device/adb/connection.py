"""One connection to the adb server.

adbutils' own is not used. It starts a local server after any failure, even when the server is remote, and
importing it takes a third of a short command's time.
"""

import socket
import struct
from contextlib import suppress

from workbench.device.adb.address import ServerAddress

FAILURES = (OSError, EOFError, ValueError, struct.error)
"""All that a broken connection can raise."""

_STALL_SECONDS = 60


class ServerRefusal(Exception):
    """The server understood a request, and said no."""


class Connection:
    def __init__(self, address: ServerAddress) -> None:
        self.conn = address.connect()
        self.conn.settimeout(_STALL_SECONDS)

    def request(self, service: str) -> None:
        """Ask for a service, which this connection then carries. Raises ServerRefusal."""
        encoded = service.encode(errors="surrogateescape")
        self.conn.sendall(b"%04x%b" % (len(encoded), encoded))
        status = self.read_exact(4)
        if status == b"FAIL":
            raise ServerRefusal(self.read_string_block())
        if status != b"OKAY":
            raise ValueError(f"{status!r} is not an answer of an adb server")

    def read_exact(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            if not (piece := self.conn.recv(min(count - len(data), 1 << 20))):
                raise EOFError
            data += piece
        return bytes(data)

    def read_string_block(self) -> str:
        """Read text that comes after its length, as the server's own answers do."""
        return self.read_exact(int(self.read_exact(4), 16)).decode(errors="replace")

    def close(self) -> None:
        hang_up(self.conn)
        self.conn.close()


def hang_up(connection: socket.socket) -> None:
    """End a connection in a way that wakes a thread that is blocked on it, which `close` does not."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
