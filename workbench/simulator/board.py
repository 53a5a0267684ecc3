"""The machine inside a simulated device: what its programs share."""

import socket
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from workbench.simulator.disk import Disk
from workbench.simulator.log_buffer import LogBuffer
from workbench.simulator.profile import Profile, system_files
from workbench.simulator.vitals import Vitals


class Board:
    def __init__(self, serial: str, profile: Profile, folder: Path, paced: bool) -> None:
        self.serial, self.profile, self.paced = serial, profile, paced
        self.vitals = Vitals(profile)
        self.log = LogBuffer(folder / "logcat.jsonl")
        self.disk = Disk(folder, profile.storage_gb * 10**9, self._system_files)
        self.memory_by_pid: dict[int, int] = {}
        self.listeners: dict[int, Callable[[socket.socket], None]] = {}
        """What takes a new connection, by port."""

    @cached_property
    def _image(self) -> dict[str, bytes]:
        return system_files(self.profile)

    def _system_files(self) -> dict[str, bytes]:
        return self._image | self.vitals.files(dict(self.memory_by_pid))
