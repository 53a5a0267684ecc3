"""What uses the space in Workbench's folder on a device, and freeing it."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from workbench.device.protocol import Device
from workbench.device.requests import Entry, Remove
from workbench.device.strays import end_daemons
from workbench.errors import BadInput, WorkbenchError
from workbench.job import Job
from workbench.setups.location import STORED_NAME
from workbench.staging import locks, manifest
from workbench.staging.remote import PARTIAL, SETUPS, STORE, RemoteTree, folders_above, inside, list_remote
from workbench.text import nearest

_OWN_FOLDERS = ("probe", "prompts", "opencl-kernels")
"""What else Workbench keeps at the top of its folder."""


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


@dataclass(frozen=True)
class KeptFile:
    """A file that cleaning leaves: one that Workbench did not make, or one that another setup uses."""

    path: str
    size: int
    used_by: tuple[str, ...] = ()
    """The setups that link to it. While there are any, it stays even if its removal is asked for."""


@dataclass(frozen=True)
class Selection:
    """What to clean."""

    folders: tuple[str, ...] = ()
    """The folders of setups. Each goes with the models that only it uses."""
    unused: bool = False
    everything: bool = False


@dataclass(frozen=True)
class Cleaned:
    removed: tuple[Item, ...] = ()
    """Each with the size that it freed."""
    kept: tuple[KeptFile, ...] = ()

    @property
    def freed_bytes(self) -> int:
        return sum(item.size for item in self.removed)


def usage(device: Device, job: Job | None = None) -> Usage:
    """List what takes space. Only reads."""
    tree = _list(device, job)
    return Usage(_items(tree), tree.free_bytes)


def find_setups(device: Device, job: Job, names: Iterable[str], saved: Mapping[str, str] = {}) -> tuple[str, ...]:
    """The folder of each staged setup, given by its folder's name or its own. Only an exact name matches.

    `saved` has the folder of each saved setup, which tells apart two that were staged under one name.
    """
    tree = _list(device, job)
    staged = {item.name: item.path for item in _items(tree) if item.kind == "setup"}
    own_names = {folder: name for folder, name in tree.manifest.names.items() if folder in tree.entries}

    def find(name: str) -> str:
        if folder := staged.get(name) or staged.get(posixpath.basename(saved.get(name, ""))):
            return folder
        folders = [folder for folder, own in own_names.items() if own == name]
        if len(folders) > 1:
            remedy = f"Give its folder: {' or '.join(map(posixpath.basename, folders))}."
            raise BadInput(f"{len(folders)} setups named {name} are staged on {device.serial}", remedy)
        if not folders:
            remedy = nearest(name, {*staged, *own_names.values()}) or "Nothing is staged there."
            raise BadInput(f"No setup named {name} is staged on {device.serial}", remedy)
        return folders[0]

    return tuple(dict.fromkeys(map(find, names)))


def results(device: Device, job: Job, selection: Selection) -> list[KeptFile]:
    """The files in a selection that Workbench did not make, and that no other setup uses. Only reads."""
    return [file for file in _kept(_list(device, job), selection) if not file.used_by]


def clean(device: Device, job: Job, selection: Selection, also: Collection[str] = ()) -> Cleaned:
    """Remove what Workbench made of a selection, and `also` those of its `results`. Waits for a setup in use."""
    before = _list(device, job)
    folders = _folders(before, selection)
    for folder in folders:
        while not clean_setup(device, job, folder, folders, also):
            locks.wait_for_users(device, folder, job)

    with locks.changing(device, job):
        tree = _list(device, job)
        names = set(map(posixpath.basename, folders))
        were_theirs = {item.path for item in _items(before) if not names.isdisjoint(item.used_by)}
        spare = selection.unused or selection.everything
        to_remove = [item.path for item in _items(tree) if item.unused and (spare or item.path in were_theirs)]
        if selection.everything:
            to_remove += _the_rest(tree, {*to_remove, *also})
        device.ask(Remove(tuple(to_remove)), deadline=300, job=job).check()
        after = _list(device, job)

    left = {item.path: item.size for item in _items(after)}
    chosen = (item for item in _items(before) if selection.everything or item.path in (*folders, *to_remove))
    shrunk = (replace(item, size=item.size - left.get(item.path, 0)) for item in chosen)
    removed = tuple(item for item in shrunk if item.size > 0 or item.path not in left)
    return Cleaned(removed, tuple(_kept(after, selection)))


def clean_setup(device: Device, job: Job, folder: str, going: Collection[str], also: Collection[str] = ()) -> bool:
    """End a setup's daemons and remove what may go. Returns False, having done nothing, if it is in use."""
    with locks.changing(device, job), locks.alone_in(device, folder, job) as alone:
        if alone:
            job.report(f"Removing {posixpath.basename(folder)}")
            end_daemons(device, folder)
            tree = _list(device, job)
            kept = [file.path for file in _kept_in(tree, folder, going) if file.used_by or file.path not in also]
            device.ask(Remove(_all_but(tree, folder, kept)), deadline=300, job=job).check()
    return alone


def _the_rest(tree: RemoteTree, going: Collection[str]) -> tuple[str, ...]:
    """List what else `--all` removes, once the setups are cleaned. A setup that was staged meanwhile stays whole."""
    in_setups = tree.files_in(tree.path(SETUPS))
    if any(tree.is_ours(entry) for entry in in_setups):
        return tuple(file.path for file in _foreign_files(tree) if file.path in going)
    models = (entry for entry in tree.files_in(tree.path(STORE)) if entry.path not in going)
    kept = [entry.path for entry in (*in_setups, *models)]
    return _all_but(tree, tree.root, [*kept, *(file.path for file in _foreign_files(tree) if file.path not in going)])


def _all_but(tree: RemoteTree, folder: str, kept: Collection[str]) -> tuple[str, ...]:
    """The fewest paths whose removal leaves only the kept files of a folder. The work folder itself always stays."""
    needed = {tree.root, *kept, *(above for path in kept for above in folders_above(path))}
    if folder not in needed:
        return (folder,)
    below = (path for path in tree.entries if inside(path, folder))
    return tuple(path for path in below if path not in needed and posixpath.dirname(path) in needed)


def _folders(tree: RemoteTree, selection: Selection) -> tuple[str, ...]:
    return tuple(i.path for i in _items(tree) if i.kind == "setup") if selection.everything else selection.folders


def _kept(tree: RemoteTree, selection: Selection) -> Iterator[KeptFile]:
    folders = _folders(tree, selection)
    for folder in folders:
        yield from _kept_in(tree, folder, folders)
    if selection.everything:
        yield from (KeptFile(e.path, e.size, _names(tree.borrowers(e) - set(folders))) for e in _foreign_files(tree))


def _kept_in(tree: RemoteTree, folder: str, going: Collection[str]) -> Iterator[KeptFile]:
    loose = [entry] if (entry := tree.entries.get(folder)) and entry.kind != "folder" else []
    for entry in loose or tree.files_in(folder):
        borrowers = _names(tree.borrowers(entry).difference(going))
        if borrowers or not tree.is_ours(entry):
            yield KeptFile(entry.path, entry.size if entry.kind == "file" else 0, borrowers)


def _foreign_files(tree: RemoteTree) -> Iterator[Entry]:
    """The files outside the setups' folders that Workbench did not make."""
    for entry in tree.files_in(tree.root):
        top, _, rest = entry.path.removeprefix(f"{tree.root}/").partition("/")
        is_model = top == STORE and STORED_NAME.fullmatch(rest)
        if not is_model and top not in (SETUPS, PARTIAL, manifest.NAME, *_OWN_FOLDERS):
            yield entry


def _list(device: Device, job: Job | None) -> RemoteTree:
    """List the work folder. The manifest of a newer release is taken as empty, so that it can still be cleaned."""
    tree = list_remote(device, job)
    try:
        manifest.parse(tree.manifest_bytes, tree.root)
    except WorkbenchError:
        return replace(tree, manifest_bytes=b"")
    return tree


def _names(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(map(posixpath.basename, folders)))


def _items(tree: RemoteTree) -> tuple[Item, ...]:
    def size_of(path: str) -> int:
        return sum(entry.size for entry in (tree.entries[path], *tree.files_in(path)) if entry.kind == "file")

    items = []
    setups, store = tree.path(SETUPS), tree.path(STORE)
    for path, entry in tree.entries.items():
        folder, name = posixpath.split(path)
        if folder == setups:
            items.append(Item("setup", name, path, size_of(path)))
        elif folder == store and (model := STORED_NAME.fullmatch(name)):
            items.append(Item("model", model[1], path, entry.size, _names(tree.borrowers(entry))))
        elif folder not in (tree.root, store) or (entry.kind == "folder" and not tree.files_in(path)):
            continue
        elif path == tree.path(PARTIAL):
            items.append(Item("drafts", "unfinished transfers", path, size_of(path)))
        elif path not in (setups, store, tree.path(manifest.NAME)):
            items.append(Item("other", name, path, size_of(path)))
    return tuple(sorted(items, key=lambda item: -item.size))
