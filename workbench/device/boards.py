"""The hub for Linux systems, which nothing lists by itself: those that were named, and those that are remembered."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from workbench import storage
from workbench.device import local
from workbench.device.protocol import Attached, Device
from workbench.device.shell import ShellDevice
from workbench.device.ssh.address import SshAddress
from workbench.device.ssh.transport import SshTransport
from workbench.errors import BadInput, Cancelled, NoDevice, SignInNeeded
from workbench.job import Job
from workbench.text import nearest

_WATCH_SECONDS = 1.0
_RETRY_SECONDS = 5.0


class BoardHub:
    """Keeps one transport for each board, so that a user signs in once."""

    label = "Linux boards"
    may_need_terminal = True

    def __init__(self, named: Sequence[str] = ()) -> None:
        self._named = [board_name(serial) for serial in named]
        self._transports: dict[str, SshTransport | local.LocalTransport] = {}
        self._lock = threading.Lock()

    def owns(self, serial: str) -> bool:
        return is_board(serial)

    def attached(self, serials: Sequence[str] = ()) -> list[Attached]:
        """Connect to these boards, or to all. Only one that is asked for by name may ask for a password."""
        if serials:
            return [self._transport(serial).check(may_ask=_can_ask()) for serial in serials]
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda serial: self._transport(serial).check(), self._known()))

    def watch(self, job: Job) -> Iterator[list[Attached]]:
        """Yield the list at each change. Each board has a thread, so that one which is off holds up no other."""
        states: dict[str, Attached] = {}
        changed = threading.Event()

        def follow(serial: str) -> None:
            while serial in states and not job.cancelled:
                state = self._transport(serial).check()
                if states.get(serial, state) != state:
                    states[serial] = state
                    changed.set()
                with suppress(Cancelled):
                    job.sleep(_WATCH_SECONDS if state.ready else _RETRY_SECONDS)

        shown = None
        with job.on_cancel(changed.set):
            while not job.cancelled:
                changed.clear()
                known = self._known()
                for serial in states.keys() - known:
                    del states[serial]
                for serial in known - states.keys():
                    states[serial] = Attached(serial, "connecting", remedy="Wait a moment.")
                    threading.Thread(target=follow, args=(serial,), daemon=True).start()
                if (now := [states[serial] for serial in known]) != shown:
                    yield (shown := now)
                changed.wait(_WATCH_SECONDS)

    def open(self, serial: str) -> Device:
        return ShellDevice(serial, self._transport(serial))

    def connect(self, address: str, pairing_code: str | None = None, may_ask: bool = True) -> str:
        """Sign in to a board, and remember it if that works."""
        if pairing_code:
            raise BadInput("Only Android devices are paired", "Leave out --pair.")
        serial = board_name(address)
        transport = self._transport(serial)
        if isinstance(transport, SshTransport):
            transport.try_afresh()
        state = transport.check(may_ask=may_ask and _can_ask())
        if not state.ready:
            raise (SignInNeeded if state.needs_terminal else NoDevice)(state.problem.title, state.remedy)
        _change_remembered(serial, keep=True)
        return f"Connected to {serial}. It is listed with the other devices from now on."

    def forget(self, address: str) -> str:
        serial = board_name(address)
        if serial not in remembered():
            raise BadInput(f"{serial} is not remembered", nearest(serial, remembered()))
        _change_remembered(serial, keep=False)
        return f"Forgot {serial}. What was staged on it is still there."

    def no_device(self) -> NoDevice:
        return NoDevice("No board is remembered", "Add one with `workbench connect ssh://USER@HOST`.")

    def _known(self) -> list[str]:
        return list(dict.fromkeys([*self._named, *remembered()]))

    def _transport(self, serial: str) -> SshTransport | local.LocalTransport:
        with self._lock:
            if serial not in self._transports:
                is_local = serial == local.SERIAL
                self._transports[serial] = (
                    local.LocalTransport() if is_local else SshTransport(SshAddress.parse(serial))
                )
            return self._transports[serial]


def is_board(serial: str) -> bool:
    """Say whether a serial is meant to name a board. It may still be misspelled."""
    return serial.strip().lower() == local.SERIAL or serial.strip().lower().startswith("ssh:")


def board_name(text: str) -> str:
    """Return the one spelling that a board goes by. Raises BadInput."""
    return local.SERIAL if text.strip().lower() == local.SERIAL else str(SshAddress.parse(text))


def remembered() -> list[str]:
    """The boards that `connect` has reached. A line of the file that names none is passed over."""
    names = []
    for line in _lines():
        with suppress(BadInput):
            names.append(board_name(line))
    return names


def _file() -> Path:
    return storage.data_folder() / "boards.txt"


def _lines() -> list[str]:
    try:
        return storage.decode(_file().read_bytes()).splitlines()
    except FileNotFoundError:
        return []


def _change_remembered(serial: str, keep: bool) -> None:
    def names_it(line: str) -> bool:
        with suppress(BadInput):
            return board_name(line) == serial
        return False

    from filelock import FileLock

    with FileLock(_file().with_suffix(".lock")):
        lines = [line for line in _lines() if not names_it(line)] + ([serial] if keep else [])
        storage.write_whole(_file(), "".join(f"{line}\n" for line in lines).encode())


def _can_ask() -> bool:
    """Whether ssh could ask for a password: on the terminal, even with piped input, or through askpass."""
    return sys.stdin.isatty() or sys.stderr.isatty() or "SSH_ASKPASS" in os.environ
