"""What Workbench's folder on a device holds right now, and the lock that keeps it so."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from workbench.device.protocol import Device
from workbench.device.requests import ROOT, Answers, Entry, Find, FreeSpace, Read, Reason, Refused, Request, Stat
from workbench.job import Job
from workbench.staging import manifest

STORE = f"{ROOT}/store"
"""Models and other large data, once each. Setups link to them."""
PARTIAL = f"{ROOT}/drafts"
"""Files on their way in."""

_DEPTH = 32
_ENTRIES = Find(ROOT, _DEPTH, follow=False)
_TARGETS = Find(ROOT, _DEPTH)
_MANIFEST = Read(manifest.PATH, limit=256 << 20)

T = TypeVar("T")


@dataclass(frozen=True)
class RemoteTree:
    entries: dict[str, Entry]
    """Everything below ROOT, with a link as a link."""
    targets: dict[str, Entry]
    """What each of those paths leads to, and each other path that was asked about."""
    manifest: bytes
    free_bytes: int | None

    def files_in(self, folder: str) -> list[Entry]:
        """Links too, at any depth."""
        return [e for e in self.entries.values() if inside(e.path, folder) and e.kind != "folder"]

    def links_to(self, file: Entry) -> list[str]:
        return [path for path, target in self.targets.items() if target.stamp == file.stamp and path != file.path]


def inside(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/")


def list_remote(device: Device, job: Job | None = None, also: Iterable[str] = ()) -> RemoteTree:
    """Only reads, in one round trip."""
    others = [Stat(path) for path in also]
    answers = device.ask(_ENTRIES, _TARGETS, _MANIFEST, FreeSpace(), *others, deadline=120, job=job)
    entries = {entry.path: entry for entry in _if_there(answers, _ENTRIES) or []}
    targets = {entry.path: entry for entry in _if_there(answers, _TARGETS) or [] if entry.path in entries}
    targets |= {other.path: entry for other in others if (entry := answers.get(other))}
    return RemoteTree(entries, targets, _if_there(answers, _MANIFEST) or b"", answers.get(FreeSpace()))


@contextmanager
def locked(device: Device, job: Job) -> Iterator[None]:
    """Wait for any other Workbench, on any host, to finish changing this device."""
    while True:
        with device.lock() as held:
            if held:
                yield
                return
        job.report("Waiting for another Workbench to finish staging")
        job.sleep(0.2)


def _if_there(answers: Answers, request: Request[T]) -> T | None:
    try:
        return answers[request]
    except Refused as refusal:
        if refusal.reason is Reason.MISSING:
            return None
        raise
