"""What Workbench's folder on a device holds right now."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from workbench.device.protocol import Device
from workbench.device.requests import Answers, Entry, Find, FreeSpace, Read, Reason, Refused, Request, Stat
from workbench.job import Job
from workbench.staging import manifest

SETUPS = "setups"
STORE = "store"
"""Models and other large data, once each. Setups link to them."""
PARTIAL = "drafts"
"""Files on their way in."""

_DEPTH = 32
_WRITTEN_AT_LAUNCH = re.compile(r"run\.sh|(.*/)?[^/]+\.farf")
"""What Workbench writes in a setup's folder after staging."""

T = TypeVar("T")


@dataclass(frozen=True)
class RemoteTree:
    root: str
    entries: dict[str, Entry]
    """Everything below the root, with a link as a link."""
    targets: dict[str, Entry]
    """What each of those paths leads to, and each other path that was asked about."""
    manifest_bytes: bytes
    free_bytes: int | None

    @cached_property
    def manifest(self) -> manifest.Manifest:
        return manifest.parse(self.manifest_bytes, self.root)

    def path(self, *parts: str) -> str:
        return posixpath.join(self.root, *parts)

    def files_in(self, folder: str) -> list[Entry]:
        """The files and links below a folder, at any depth."""
        return [e for e in self.entries.values() if inside(e.path, folder) and e.kind != "folder"]

    def links_to(self, file: Entry) -> list[str]:
        return [path for path in self._by_stamp.get(file.stamp, ()) if path != file.path and path in self.entries]

    def is_ours(self, entry: Entry) -> bool:
        """Whether Workbench put this file or link in a setup's folder, and nothing has written to it since."""
        record = self.manifest.files.get(entry.path)
        if entry.kind == "link":
            same_file = self._by_stamp[self.targets[entry.path].stamp] if entry.path in self.targets else ()
            return bool(record) or any(inside(path, self.path(STORE)) for path in same_file)
        relative = entry.path.removeprefix(f"{setup_folder_of(entry.path, self.root)}/")
        staged = record is not None and record.stamp in (entry.stamp, manifest.PLACING.stamp)
        return staged or bool(_WRITTEN_AT_LAUNCH.fullmatch(relative))

    def borrowers(self, entry: Entry) -> set[str]:
        """The folders of the other setups that link to a file, as one with a `device:` model does."""
        links = [*self._recorded_links.get(entry.path, ()), *(self.links_to(entry) if entry.kind == "file" else ())]
        folders = {setup_folder_of(link, self.root) for link in links}
        return {folder for folder in folders if folder and not inside(entry.path, folder)}

    @cached_property
    def _by_stamp(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path, target in self.targets.items():
            paths[target.stamp].append(path)
        return paths

    @cached_property
    def _recorded_links(self) -> dict[str, list[str]]:
        links = defaultdict(list)
        for path, record in self.manifest.files.items():
            if not record.sha256 and path in self.entries:
                links[record.origin].append(path)
        return links


def inside(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/")


def folders_above(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", path)]


def setup_folder_of(path: str, root: str) -> str | None:
    """The folder of the setup that a path lies in, if it lies in one."""
    setups = f"{root}/{SETUPS}/"
    return setups + path.removeprefix(setups).partition("/")[0] if path.startswith(setups) else None


def list_remote(device: Device, job: Job | None = None, also: Iterable[str] = ()) -> RemoteTree:
    """List the work folder, and `also` some other paths, in one round trip. Only reads."""
    root = device.root
    listing, followed = Find(root, _DEPTH, follow=False), Find(root, _DEPTH)
    stored = Read(f"{root}/{manifest.NAME}", limit=256 << 20)
    others = [Stat(path) for path in also]
    answers = device.ask(listing, followed, stored, FreeSpace(), *others, deadline=120, job=job)
    entries = {entry.path: entry for entry in _if_there(answers, listing) or []}
    targets = {entry.path: entry for entry in _if_there(answers, followed) or [] if entry.path in entries}
    targets |= {other.path: entry for other in others if (entry := answers.get(other))}
    return RemoteTree(root, entries, targets, _if_there(answers, stored) or b"", answers.get(FreeSpace()))


def _if_there(answers: Answers, request: Request[T]) -> T | None:
    try:
        return answers[request]
    except Refused as refusal:
        if refusal.reason is Reason.MISSING:
            return None
        raise
