"""What uses the space in Workbench's folder on a device, and freeing it."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from workbench.device.protocol import Device
from workbench.device.requests import ROOT, Remove
from workbench.errors import BadInput
from workbench.job import Job
from workbench.planning.builder import folder_name
from workbench.staging import manifest
from workbench.staging.remote import PARTIAL, STORE, RemoteTree, inside, list_remote, locked
from workbench.text import nearest

SETUPS = f"{ROOT}/setups"


@dataclass(frozen=True)
class Item:
    kind: Literal["setup", "model", "drafts", "other"]
    name: str
    path: str
    size: int
    """A setup's leaves out the models that it links to."""
    used_by: tuple[str, ...] = ()
    """The setups that link to a model."""

    @property
    def unused(self) -> bool:
        return self.kind == "drafts" or (self.kind == "model" and not self.used_by)


@dataclass(frozen=True)
class Usage:
    items: tuple[Item, ...]
    """Largest first."""
    free_bytes: int | None

    @property
    def used_bytes(self) -> int:
        return sum(item.size for item in self.items)


def usage(device: Device, job: Job | None = None) -> Usage:
    """Only reads."""
    held = list_remote(device, job)
    return Usage(_largest_first(held), held.free_bytes)


def clean(
    device: Device, job: Job, setups: Iterable[str] = (), *, unused: bool = False, everything: bool = False
) -> list[Item]:
    """Remove the named setups, with the models that only they use. Returns what was removed."""
    with locked(device, job):
        held = list_remote(device, job)
        items = _largest_first(held)
        staged = {item.name for item in items if item.kind == "setup"}
        names = {name if name in staged else _hashed(name, staged) for name in setups}
        if unknown := sorted(names - staged):
            remedy = nearest(unknown[0], staged) or "Nothing is staged there."
            raise BadInput(f"No setup named {unknown[0]} is staged on {device.serial}", remedy)

        def goes(item: Item) -> bool:
            if item.kind == "setup":
                return item.name in names
            return (unused and item.unused) or bool(item.used_by and names.issuperset(item.used_by))

        removed = [item for item in items if everything or goes(item)]
        top_level = [path for path in held.entries if posixpath.dirname(path) == ROOT]
        paths = top_level if everything else [item.path for item in removed]
        job.report("Removing")
        device.ask(Remove(tuple(paths)), deadline=300, job=job).check()
    return removed


def _hashed(name: str, staged: Iterable[str]) -> str:
    """A name that is not safe on the device is spelt there in ASCII, with a hash."""
    spelt = folder_name(name)
    folders = [each for each in staged if re.fullmatch(rf"{re.escape(spelt)}-[0-9a-f]{{8}}", each)]
    return folders[0] if spelt and spelt != name and len(folders) == 1 else name


def _largest_first(held: RemoteTree) -> tuple[Item, ...]:
    return tuple(sorted(_items(held), key=lambda item: -item.size))


def _items(held: RemoteTree) -> Iterable[Item]:
    def size_of(path: str) -> int:
        below = [held.entries[path], *held.files_in(path)]
        return sum(entry.size for entry in below if entry.kind == "file")

    for path, entry in held.entries.items():
        folder, name = posixpath.split(path)
        if folder == SETUPS:
            yield Item("setup", name, path, size_of(path))
        elif folder == STORE:
            links = [link for link in held.links_to(entry) if inside(link, SETUPS)]
            users = {link.removeprefix(f"{SETUPS}/").partition("/")[0] for link in links}
            yield Item("model", name.partition("-")[2] or name, path, entry.size, tuple(sorted(users)))
        elif folder != ROOT or (entry.kind == "folder" and not held.files_in(path)):
            continue
        elif path == PARTIAL:
            yield Item("drafts", "unfinished transfers", path, size_of(path))
        elif path not in (SETUPS, STORE, manifest.PATH):
            yield Item("other", name, path, size_of(path))
