"""adbutils' connection to the server, less its traps. Imported late, because adbutils is slow to load."""

import os
import socket
import struct
from contextlib import suppress

from workbench.device.adb_address import ServerAddress
from workbench.errors import BadInput

# adbutils reads this variable as it is imported, and fails if it is empty.
_port = os.environ.pop("ANDROID_ADB_SERVER_PORT", None)
from adbutils import AdbConnection, AdbError, AdbTimeout  # noqa: E402
from adbutils import adb_path as adb_path  # noqa: E402

if _port is not None:
    os.environ["ANDROID_ADB_SERVER_PORT"] = _port

FAILURES = (AdbError, OSError, EOFError, ValueError, struct.error)
"""All that a broken connection can raise."""

_STALL_SECONDS = 60
_LONGEST_REQUEST = 0xFFFF


class ServerRefusal(Exception):
    """The server understood a request, and said no."""


class Connection(AdbConnection):
    def __init__(self, address: ServerAddress) -> None:
        self._address = address
        super().__init__(address.host, address.port)

    def _safe_connect(self) -> socket.socket:
        """The original starts a local server after any failure, even when the server is remote."""
        connection = self._address.connect()
        connection.settimeout(_STALL_SECONDS)
        return connection

    def request(self, service: str) -> None:
        encoded = service.encode(errors="surrogateescape")
        if len(encoded) > _LONGEST_REQUEST:
            raise BadInput(
                "The command is longer than the 64 kB that adb carries", "Put long text in a file."
            )
        self.conn.sendall(b"%04x%b" % (len(encoded), encoded))
        try:
            self.check_okay()  # type: ignore[no-untyped-call]
        except AdbTimeout:
            raise
        except AdbError as error:
            if str(error).startswith("Unknown data"):
                raise
            raise ServerRefusal(str(error)) from error

    def close(self) -> None:
        """The original sleeps, and leaves a blocked reader asleep."""
        with suppress(OSError):
            self.conn.shutdown(socket.SHUT_RDWR)
        self.conn.close()
