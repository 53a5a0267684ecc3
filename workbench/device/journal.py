"""The adb commands that a device's work stands for, so that a user can do the same by hand."""

import threading
from collections import deque
from collections.abc import Sequence
from shlex import quote
from typing import Any

from workbench.device import scripts
from workbench.device.protocol import Command, Device, double_quotable
from workbench.device.requests import Request, Run, Write

_LENGTH = 300
_lock = threading.Lock()


def new_journal() -> deque[str]:
    return deque(maxlen=_LENGTH)


def note_requests(device: Device, requests: Sequence[Request[Any]]) -> None:
    for request in requests[-_LENGTH:]:
        if isinstance(request, Write):
            note_send(device, request.path)
        elif isinstance(request, Run):
            note_command(device, Command(request.argv, dict(request.env)))
        else:
            _note_shell(device, scripts.step(request).script)


def note_command(device: Device, command: Command) -> None:
    _note_shell(device, str(command), "-tt " if command.pty else "")


def note_send(device: Device, path: str) -> None:
    _note(device, f"push FILE {quote(path)}")


def note_connect(device: Device, port: int) -> None:
    _note(device, f"forward tcp:{port} tcp:{port}")


def _note_shell(device: Device, script: str, flags: str = "") -> None:
    # Double quotes leave the script's own single quotes readable.
    _note(device, f'shell {flags}"{double_quotable(script)}"')


def _note(device: Device, arguments: str) -> None:
    line = f"adb -s {quote(device.serial)} {arguments}"
    with _lock:
        # Polling would otherwise push everything else out.
        if line not in device.journal:
            device.journal.append(line)
