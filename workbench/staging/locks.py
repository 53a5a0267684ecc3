"""Keeping Workbenches, on any host, out of each other's way on one device.

One lock, on the work folder, is for whoever stages or cleans. Each setup's folder has a lock of its own, which its
runs share. Replacing or removing a setup's files takes both, so it waits for the runs.
"""

import os
import posixpath
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from workbench.device.protocol import Device
from workbench.device.requests import ListUsers, Stat
from workbench.errors import BadInput
from workbench.job import Job
from workbench.text import sanitize

_POLL_SECONDS = 0.2
_used_by_job: WeakKeyDictionary[Job, list[tuple[str, str]]] = WeakKeyDictionary()
"""The serial and folder of each setup that a job is using, so that it never waits for itself."""


class FolderTaken(BadInput):
    """A job asked for other files in a folder that it is using itself."""


@contextmanager
def changing(device: Device, job: Job) -> Iterator[None]:
    """Hold the right to stage or clean, after waiting for any other Workbench to finish."""
    just_let_go = [0.1, 0.02]  # A lock outlasts its holder by a moment, which is not worth a message.
    while True:
        with device.lock() as held:
            if held:
                yield
                return
        if just_let_go:
            job.sleep(just_let_go.pop())
        else:
            job.wait("Waiting for another Workbench to finish staging or cleaning", _POLL_SECONDS)


@contextmanager
def using(device: Device, folder: str, purpose: str, job: Job, wait: bool) -> Iterator[bool]:
    """Share a setup's folder, and say whether that worked. It fails if the folder is missing or being changed."""
    name = f"workbench {purpose} {_this_process()}"
    while True:
        with device.lock(folder, name) as held:
            if held:
                used = _used_by_job.setdefault(job, [])
                used.append((device.serial, folder))
                try:
                    yield True
                finally:
                    used.remove((device.serial, folder))
                return
        if not (wait and _is_folder(device, folder, job)):
            yield False
            return
        job.sleep(0.02)


@contextmanager
def alone_in(device: Device, folder: str, job: Job) -> Iterator[bool]:
    """Keep runs out of a setup's folder, unless it has some already. Says whether it has none. Needs `changing`."""
    with device.lock(folder) as held:
        # On a device without flock every lock is granted, and only the list of users tells.
        yield not _users(device, folder, job) if held else not _is_folder(device, folder, job)


def wait_for_users(device: Device, folder: str, job: Job) -> None:
    """Wait until nothing runs from a setup's folder, saying what does."""
    name = posixpath.basename(folder)
    if (device.serial, folder) in _used_by_job.get(job, ()):
        raise FolderTaken(
            f"Two setups with different files would both be staged in the folder {name}", "Give one another name."
        )
    job.sleep(_POLL_SECONDS)
    while users := _users(device, folder, job):
        who = sanitize(" and ".join(users)).replace(_this_process(), "(in this window)")
        job.wait(f"Waiting for {who} to finish with {name}", 2 * _POLL_SECONDS)


def _this_process() -> str:
    return f"(pid {os.getpid()} on {socket.gethostname()})"


def _users(device: Device, folder: str, job: Job) -> list[str]:
    return device.ask(ListUsers(folder), job=job).get(ListUsers(folder)) or []


def _is_folder(device: Device, path: str, job: Job) -> bool:
    entry = device.ask(Stat(path), job=job).get(Stat(path))
    return entry is not None and entry.kind == "folder"
