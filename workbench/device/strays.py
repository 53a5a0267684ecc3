"""Finding processes that a Workbench left behind.

A process ends with its connection, unless the device never notices the loss, as over Wi-Fi. So each one carries
its owner's name in its environment. Another host's processes, and a live Workbench's, are left alone.
"""

import hashlib
import os
import secrets
import socket
from pathlib import Path

from workbench.device.protocol import Device
from workbench.device.requests import Kill, ListRunning, Running

_HOST = hashlib.sha256(os.fsencode(f"{socket.gethostname()} {Path.home()}")).hexdigest()[:12]
_in_use: set[str] = set()


def claim() -> str:
    """Return an owner's name for one new process. It counts as in use until it is released."""
    owner = f"{_HOST}-{os.getpid()}-{secrets.randbits(32)}"
    _in_use.add(owner)
    return owner


def release(owner: str) -> None:
    _in_use.discard(owner)


def daemon_owner(folder: str) -> str:
    """Return an owner's name for a command whose daemons may outlive Workbench, until `end_daemons` ends them."""
    return f"{_daemon_prefix(folder)}{secrets.token_hex(4)}"


def owned_by(device: Device, prefix: str) -> list[Running]:
    """The processes whose owner's name starts with this."""
    return [each for each in device.ask(ListRunning()).get(ListRunning()) or [] if each.owner.startswith(prefix)]


def end_daemons(device: Device, folder: str) -> None:
    """End what programs in a setup's folder left running."""
    device.ask(*map(Kill, owned_by(device, _daemon_prefix(folder))))


def _daemon_prefix(folder: str) -> str:
    return f"daemon-{hashlib.sha256(folder.encode()).hexdigest()[:12]}-"


def end_strays(device: Device) -> int:
    """Kill what an earlier Workbench on this computer left running, and return how many there were."""
    if not (abandoned := {each.owner for each in owned_by(device, "") if is_abandoned(each.owner)}):
        return 0
    # Listed again, since a command may have ended well between the first list and its Workbench's exit.
    running = owned_by(device, "")
    claims = tuple(each.owner for each in running if each.owner in abandoned)
    # The processes of a command that may leave daemons have its claim at the end of their owner's name.
    strays = [each for each in running if each.owner.endswith(claims)]
    device.ask(*map(Kill, strays))
    return len(strays)


def is_abandoned(owner: str) -> bool:
    """Whether this name was claimed on this computer, by a Workbench that has ended or has released it."""
    match owner.split("-"):
        case [host, pid, _] if (host, pid) == (_HOST, str(os.getpid())):
            return owner not in _in_use
        case [host, pid, _] if host == _HOST and pid.isdecimal():
            import psutil

            return not psutil.pid_exists(int(pid))
    return False
