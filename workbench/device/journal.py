"""The commands that a device's recent work stands for, so that a user can do the same by hand."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from shlex import quote
from typing import Any

from workbench.device import scripts
from workbench.device.protocol import Command, Device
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
            _note(device, device.wording.shell(scripts.step(request, device.root).script))


def note_command(device: Device, command: Command) -> None:
    # With a working folder, a command's text has $PWD in it, which PowerShell would expand on the host.
    enter = f"cd {quote(command.cwd)} && " if command.cwd else ""
    _note(device, device.wording.shell(f"{enter}{replace(command, cwd=None)}", terminal=command.pty))


def note_send(device: Device, path: str) -> None:
    _note(device, device.wording.send("FILE", path))


def note_connect(device: Device, port: int) -> None:
    if line := device.wording.forward(port):
        _note(device, line)


def _note(device: Device, line: str) -> None:
    with _lock:
        # Polling would otherwise push everything else out.
        if line not in device.journal:
            device.journal.append(line)
