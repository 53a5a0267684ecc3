"""adbutils' connection to the server, less its traps."""

import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec, module_from_spec

from workbench.device.adb.address import ServerAddress
from workbench.errors import BadInput


@contextmanager
def _without_init(package: str) -> Iterator[None]:
    """Import a package's modules without running its __init__. A later import of it starts afresh."""
    spec = None if package in sys.modules else find_spec(package)
    if spec:
        sys.modules[package] = module_from_spec(spec)
    yield
    if spec:
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == package]:
            del sys.modules[name]


# Its __init__ loads requests and Pillow, a third of a short command's time, and fails on an empty port variable.
with _without_init("adbutils"):
    from adbutils._adb import AdbConnection
    from adbutils._utils import adb_path as adb_path
    from adbutils.errors import AdbError, AdbTimeout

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
            raise BadInput("The command is longer than the 64 kB that adb carries", "Put long text in a file.")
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
