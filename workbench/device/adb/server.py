"""The adb server as a process on this host: starting one, and naming what is in its way."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from workbench.device.adb.address import DEFAULT_PORT, ServerAddress
from workbench.errors import NoDevice

INSTALL = (
    "Install Android's platform tools: `apt install adb`, `brew install android-platform-tools` "
    "or `winget install Google.PlatformTools`."
)


def find_adb() -> str | None:
    sdk = os.environ.get("ANDROID_HOME")
    if found := shutil.which("adb") or (sdk and shutil.which("adb", path=Path(sdk, "platform-tools"))):
        return found
    # Some of adbutils' wheels bundle a copy. It is slow to import, and fails to if the port's variable is empty.
    if not os.environ.get("ANDROID_ADB_SERVER_PORT"):
        os.environ.pop("ANDROID_ADB_SERVER_PORT", None)
    with suppress(Exception):
        import adbutils

        return shutil.which(adbutils.adb_path())
    return None


def start_server() -> None:
    adb = find_adb()
    if adb is None:
        raise NoDevice("adb is not installed", INSTALL)
    try:
        quiet = subprocess.DEVNULL
        subprocess.run([adb, "start-server"], stdin=quiet, stdout=quiet, stderr=quiet, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise NoDevice("The adb server did not start", f"Run `{adb} start-server` to see why.") from error


def unreachable(address: ServerAddress) -> NoDevice:
    if not address.on_this_host:
        remedy = "Check the address, and that the server there was started with `adb -a start-server`."
    else:
        flag = "" if address.port == DEFAULT_PORT else f" -P {address.port}"
        remedy = f"If that is a tunnel, open it again. For a local server, run `adb{flag} start-server`."
        if shutil.which("adb") is None:
            remedy += f" {INSTALL}"
    return NoDevice(f"No adb server answers at {address}", remedy)


def not_adb(address: ServerAddress) -> NoDevice:
    holder = _port_holder(address.port) if address.on_this_host else None
    return NoDevice(
        f"{holder or 'Something'} holds {address}, but does not answer as an adb server",
        "If it is a tunnel, start the adb server at its far end. If not, end it, or name another port with -P.",
    )


def rivals(address: ServerAddress) -> list[str]:
    """List the other adb servers on this host. Whichever sees a USB device first keeps it."""
    return [
        f"{name} (pid {pid}, port {ports[0]})"
        for name, pid, ports in _listeners(only=("adb", "hd-adb", "nox_adb"))
        if address.port not in ports
    ]


def _port_holder(port: int) -> str | None:
    return next((f"{name} (pid {pid})" for name, pid, ports in _listeners() if port in ports), None)


def _listeners(only: tuple[str, ...] = ()) -> Iterator[tuple[str, int, list[int]]]:
    """Yield each listening process's name, pid and ports. Each is asked, since macOS gives the table only to root."""
    import psutil

    for process in psutil.process_iter(["name"]):
        name = process.info["name"] or ""
        if only and Path(name).stem.lower() not in only:
            continue
        try:
            connections = process.net_connections("tcp")
        except psutil.Error:
            continue
        if ports := [each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN]:
            yield name, process.pid, ports
