"""The one place that knows which hubs there are."""

import os
from collections.abc import Sequence

from workbench.device.adb.address import server_address
from workbench.device.adb.hub import AdbHub
from workbench.device.boards import BoardHub, board_name, is_board
from workbench.device.protocol import Hub


def real_hubs(serials: Sequence[str], adb_host: str | None, adb_port: int | None) -> list[Hub]:
    """Return the hubs of real devices. The first that has any is where a command with no -s looks."""
    return [AdbHub(server_address(adb_host, adb_port, os.environ)), BoardHub([*filter(is_board, serials)])]


def spelled(serial: str) -> str:
    """Return a serial as its hub lists it."""
    return board_name(serial) if is_board(serial) else serial


def default_serial() -> str | None:
    return os.environ.get("ANDROID_SERIAL")
