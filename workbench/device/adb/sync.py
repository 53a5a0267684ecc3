"""Compressed uploads through adbd's file service, which decompresses zstd itself.

adbd cannot append to a file, and deletes one whose upload is interrupted. So each frame is pushed as a file of its
own, and a script joins them. What has been joined stays, and can be resumed.
"""

from __future__ import annotations

import secrets
import struct
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import TYPE_CHECKING

from workbench.device import scripts
from workbench.device.adb.connection import Connection
from workbench.job import Job

if TYPE_CHECKING:
    from workbench.device.adb.transport import AdbTransport

FEATURE = "sendrecv_v2_zstd"

_HEADER = struct.Struct("<4sI")
_PACKET_BYTES = 64 << 10
_REGULAR_FILE = 0o100600
_ZSTD = 4


class SyncReceiver:
    """A ZstdReceiver. The script's input is the path of each piece that has arrived whole."""

    script = 'while IFS= read -r piece; do cat "$piece" && rm "$piece" || exit; done'

    def __init__(self, transport: AdbTransport) -> None:
        self._transport = transport

    def feed(self, frames: Iterable[bytes], path: str, job: Job) -> Generator[bytes, None, None]:
        with self._transport.losing():
            connection = self._transport.open_service("sync:")
        # A new name for each upload, since pieces of an interrupted one may still be arriving.
        prefix, sent = f"{path}.{secrets.token_hex(4)}-", None
        with closing(connection), job.on_cancel(connection.close):
            # Each frame is compressed while the one before is on its way.
            for number, frame in enumerate(frames):
                if sent:
                    yield self._confirmed(connection, sent)
                sent = f"{prefix}{number}"
                self._push(connection, sent, frame)
            if sent:
                yield self._confirmed(connection, sent)

    def _push(self, connection: Connection, path: str, frame: bytes) -> None:
        name, data = path.encode(errors="surrogateescape"), memoryview(frame)
        with self._transport.losing(connection):
            request = _HEADER.pack(b"SND2", len(name)) + name + struct.pack("<4sII", b"SND2", _REGULAR_FILE, _ZSTD)
            connection.conn.sendall(request)
            for start in range(0, len(data), _PACKET_BYTES):
                packet = data[start : start + _PACKET_BYTES]
                connection.conn.sendall(_HEADER.pack(b"DATA", len(packet)) + packet)
            connection.conn.sendall(_HEADER.pack(b"DONE", 0))

    def _confirmed(self, connection: Connection, path: str) -> bytes:
        """Wait until adbd has written a piece, and return its line for the script."""
        with self._transport.losing(connection):
            status, length = _HEADER.unpack(connection.read_exact(_HEADER.size))
            complaint = connection.read_exact(length).decode(errors="replace") if status == b"FAIL" else ""
        self._transport.watch.heard()
        if status != b"OKAY":
            raise scripts.refusal(path, complaint)
        return f"{path}\n".encode(errors="surrogateescape")
