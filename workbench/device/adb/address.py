"""Where the adb server is, by adb's own flags and variables."""

import re
import socket
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from workbench.errors import BadInput

DEFAULT_PORT = 5037
_CONNECT_SECONDS = 3


@dataclass(frozen=True)
class ServerAddress:
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    socket_file: str | None = None
    named: bool = False
    """The user gave it. Even on the loopback it may then be a tunnel, so no server is started there."""

    def __str__(self) -> str:
        return self.socket_file or (f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}")

    @property
    def on_this_host(self) -> bool:
        return self.socket_file is None and self.host in ("127.0.0.1", "localhost", "::1")

    def connect(self) -> socket.socket:
        if self.socket_file is None:
            connection = socket.create_connection((self.host, self.port), _CONNECT_SECONDS)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            return connection
        if sys.platform == "win32":
            raise OSError("Windows has no Unix sockets")
        else:  # noqa: RET506 (mypy skips only the branch for the other platform)
            connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self.socket_file)
        except OSError:
            connection.close()
            raise
        return connection


def server_address(host: str | None, port: int | None, environment: Mapping[str, str]) -> ServerAddress:
    """As in adb: -H and -P beat ADB_SERVER_SOCKET, which beats the address and port variables."""
    if not host and not port and (spec := environment.get("ADB_SERVER_SOCKET")):
        return _from_spec(spec)
    host = host or environment.get("ANDROID_ADB_SERVER_ADDRESS") or environment.get("ANDROID_ADB_SERVER_HOST")
    if not port and (text := environment.get("ANDROID_ADB_SERVER_PORT")):
        port = _port(text, "ANDROID_ADB_SERVER_PORT")
    return ServerAddress((host or "127.0.0.1").strip("[]"), port or DEFAULT_PORT, named=bool(host or port))


def _from_spec(spec: str) -> ServerAddress:
    if found := re.fullmatch(r"tcp:(?:\[?(.+?)\]?:)?([^:]+)", spec):
        return ServerAddress(found[1] or "127.0.0.1", _port(found[2], "ADB_SERVER_SOCKET"), named=True)
    if found := re.fullmatch(r"local(?:filesystem)?:(.+)", spec):
        return ServerAddress(socket_file=found[1], named=True)
    raise BadInput(f"ADB_SERVER_SOCKET is {spec!r}", "Use tcp:PORT, tcp:HOST:PORT or localfilesystem:PATH.")


def _port(text: str, variable: str) -> int:
    if re.fullmatch(r"[0-9]{1,5}", text.strip()) and 0 < int(text) < 65536:
        return int(text)
    raise BadInput(f"{variable} names the port {text!r}", "A port is a number from 1 to 65535.")
