"""How a device differs from a plan."""

import hashlib
import posixpath
import re
from collections import Counter, defaultdict

from workbench.artifacts.source import DeviceFile
from workbench.device.protocol import Device
from workbench.device.requests import Entry, Hash
from workbench.errors import BadInput
from workbench.job import Job
from workbench.planning.plan import DevicePath, Plan
from workbench.staging.host_files import FileToSend, Generated
from workbench.staging.remote import PARTIAL, STORE, folders_above, inside, list_remote
from workbench.text import counted, sanitize

_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_OPENED_BY_PATTERN = ("libggml-", "libQnn")
"""Families of libraries whose members are opened if they are there, though no header names them."""
_UNREADABLE = "unreadable"
_SLOWEST_BYTES_A_SECOND = 2e6


def deadline_for(size: int) -> float:
    """The seconds to allow a device for reading or copying this many bytes."""
    return 60 + size / _SLOWEST_BYTES_A_SECOND


class SyncDiff:
    """Compares a plan with a device in one round trip, reading no large file.

    Until `resolve` has hashed what is in doubt, a file that has not been verified counts as different.
    """

    def __init__(self, device: Device, plan: Plan, job: Job | None = None) -> None:
        self.device, self.plan = device, plan
        self.to_send: list[FileToSend] = []
        self.links: dict[str, str] = {}
        """The target of each link to a file that is on the device already, by the link's path."""
        for file in plan.files:
            if "\n" in file.destination or sanitize(file.destination) != file.destination:
                raise BadInput(f"{file.destination!a} has a control character, or is not Unicode", "Rename the file.")
            if isinstance(file.content, DevicePath):
                self.links[file.destination] = file.content.path
            else:
                content = file.content
                source = Generated(file.destination, content) if isinstance(content, bytes) else content
                partials = f"{device.root}/{PARTIAL}"
                self.to_send.append(FileToSend(source, file.destination, file.executable, file.writable, partials))

        self._destinations = {file.destination for file in plan.files}
        self._folders = {folder for path in self._destinations for folder in folders_above(path)}
        self._unstaged_models = set(filter(None, (plan.model, plan.draft_model))) - self._destinations - self._folders
        self.remote = list_remote(device, job, also=[*self.links.values(), *self._unstaged_models])
        self._by_size: dict[int, list[Entry]] = defaultdict(list)
        for entry in self.remote.entries.values():
            self._by_size[entry.size].append(entry)
        records = self.remote.manifest.files.values()
        self.hashes = {record.stamp: record.sha256 for record in records if record.sha256}
        """The SHA-256 of the device's files, by stamp."""
        by_origin = {record.origin: record.sha256 for record in records}
        for file_to_send in self.to_send:
            file_to_send.identify(by_origin)

    @property
    def names(self) -> dict[str, str]:
        """What the manifest's names should be, with this setup's among them."""
        name, folder = self.plan.setup.name, self.plan.folder
        known = {path: own for path, own in self.remote.manifest.names.items() if path in self.remote.entries}
        return known | {folder: name} if name and name != posixpath.basename(folder) else known

    def is_empty(self) -> bool:
        named = self.names.items() <= self.remote.manifest.names.items()
        return named and not (self.missing() or self.unlinked() or self.stale() or self.in_the_way())

    def disturbs_a_run(self) -> bool:
        """Whether staging would replace or remove a file, or add a library that a program might pick up."""
        placed = [*(file.destination for file in self.missing()), *self.unlinked()]
        changes = any(path in self.remote.entries or _LIBRARY.search(path) for path in placed)
        return changes or bool(self.stale() or self.in_the_way())

    def contents(self) -> dict[str, str]:
        """The value of `Staged.hashes`, once every file is in place."""
        targets = {**self.links, **{path: path for path in self._unstaged_models}}
        found = {path: f"stamp:{at.stamp}" for path, to in targets.items() if (at := self.remote.targets.get(to))}
        found |= {file.destination: file.sha256 or "" for file in self.to_send}
        return {path.removeprefix(f"{self.plan.folder}/"): value for path, value in sorted(found.items())}

    def missing(self) -> list[FileToSend]:
        return [file for file in self.to_send if not self._in_place(file)]

    def unlinked(self) -> dict[str, str]:
        """Those of `links` that are missing, or lead elsewhere."""
        stamps = {path: entry.stamp for path, entry in self.remote.targets.items()}
        return {
            path: target
            for path, target in self.links.items()
            if path != target and (path not in stamps or stamps[path] != stamps.get(target))
        }

    def stale(self) -> list[str]:
        """What to remove: the files that only an earlier plan wanted, and folders where a file is to go."""
        remote = self.remote
        unwanted = [
            entry.path
            for entry in self._others()
            if remote.is_ours(entry)
            and (self._blocks(entry) or self._could_be_loaded(entry) or self._is_left_over(entry))
        ]
        folders = (entry.path for entry in remote.entries.values() if entry.kind == "folder")
        return sorted([*unwanted, *self._destinations.intersection(folders)])

    def in_the_way(self) -> list[str]:
        """What to move aside: files that Workbench did not make, which staging would overwrite or a run might load."""
        replaced = [*(file.destination for file in self.missing() if not self.may_be_in_place(file)), *self.unlinked()]
        entries = [entry for entry in self._others() if self._blocks(entry) or self._could_be_loaded(entry)]
        entries += [entry for path in replaced if (entry := self.remote.entries.get(path)) and entry.kind == "file"]
        return sorted(entry.path for entry in entries if not self.remote.is_ours(entry))

    def copies_of(self, file: FileToSend) -> list[Entry]:
        """Files to link or copy from, that are not known to differ. After `resolve`, they are equal to it."""
        if isinstance(file.source, DeviceFile) and not file.shared:
            return [file.source.entry]
        same_size = self._by_size[file.size]
        if file.shared:
            candidates = [entry for entry in same_size if inside(entry.path, self.remote.path(STORE))]
        else:
            candidates = [entry for entry in same_size if entry.stamp in self.hashes and not file.small]
        return [entry for entry in candidates if self._may_hold(entry, file)]

    def may_be_in_place(self, file: FileToSend) -> bool:
        here = self.remote.targets.get(file.destination)
        return here is not None and self._may_hold(here, file)

    def resolve(self, job: Job) -> None:
        """Hash whatever might save a transfer, and nothing else."""
        missing = self.missing()
        suspects = [entry for file in missing for entry in self.copies_of(file)]
        suspects += [self.remote.targets[file.destination] for file in missing if self.may_be_in_place(file)]
        self._hash_on_device(suspects, job)

        # A package holds libfoo.so and libfoo.so.1 alike.
        twins = Counter(file.size for file in missing if not file.shared)
        unread = []
        for file in missing:
            if isinstance(file.source, DeviceFile):
                file.sha256 = self.hashes.get(file.source.entry.stamp) or file.sha256
            doubtful = self.copies_of(file) or self.may_be_in_place(file) or twins[file.size] > 1
            if file.sha256 is None and doubtful:
                unread.append(file)
        _hash_on_host(unread, job)

    def _others(self) -> list[Entry]:
        """The files in the setup's folder that the plan neither places nor uses where they lie."""
        used = {*self.links.values(), *self._unstaged_models}
        return [
            entry
            for entry in self.remote.files_in(self.plan.folder)
            if entry.path not in self._destinations and used.isdisjoint([entry.path, *folders_above(entry.path)])
        ]

    def _blocks(self, entry: Entry) -> bool:
        """Whether a file is where the plan has a folder, or in a folder that is where the plan has a file."""
        return entry.path in self._folders or not self._destinations.isdisjoint(folders_above(entry.path))

    def _is_left_over(self, entry: Entry) -> bool:
        """Whether only an earlier plan wanted a file. What `exec` was given stays, as it may be given again."""
        return bool(self.plan.runtime) and entry.path in self.remote.manifest.files and not self.remote.borrowers(entry)

    def _could_be_loaded(self, entry: Entry) -> bool:
        """Whether a library lies on a search path, under a name that this plan's programs may look for."""
        folder, name = posixpath.split(entry.path)
        if not _LIBRARY.search(name):
            return False
        searched = {self.plan.folder, *(path for value in self.plan.env.values() for path in re.split("[:;]", value))}
        searched |= {posixpath.dirname(path) for path in (*self.plan.programs.values(), *self._destinations)}
        # FastRPC looks in each folder's cdsp/ first.
        if folder.removesuffix("/cdsp") not in {path.rstrip("/") for path in searched}:
            return False
        sought = {node.name for root in self.plan.tree for node in root.walk()}
        return name.startswith(_OPENED_BY_PATTERN) or name in {*sought, *map(posixpath.basename, self._destinations)}

    def _hash_on_device(self, entries: list[Entry], job: Job) -> None:
        unknown = {entry.stamp: entry for entry in entries if entry.stamp not in self.hashes}.values()
        if unknown:
            job.report(f"Checking {counted(len(unknown), 'file')} on the device")
            request = Hash(tuple(entry.path for entry in unknown))
            deadline = deadline_for(sum(entry.size for entry in unknown))
            found = self.device.ask(request, deadline=deadline, job=job)[request]
            self.hashes |= {entry.stamp: found.get(entry.path, _UNREADABLE) for entry in unknown}

    def _may_hold(self, entry: Entry, file: FileToSend) -> bool:
        if entry.kind != "file" or entry.size != file.size:
            return False
        return file.sha256 is None or self.hashes.get(entry.stamp, file.sha256) == file.sha256

    def _in_place(self, file: FileToSend) -> bool:
        here = self.remote.targets.get(file.destination)
        if here is None or file.sha256 is None or self.hashes.get(here.stamp) != file.sha256:
            return False
        if self.remote.entries[file.destination].kind == "link":
            return file.shared
        return here.executable or not file.executable


def _hash_on_host(files: list[FileToSend], job: Job) -> None:
    done, total = 0, sum(file.size for file in files)
    for file in files:
        digest = hashlib.sha256()
        for chunk in file.chunks():
            digest.update(chunk)
            done += len(chunk)
            job.report(f"Comparing {file.source.name}", done, total)
        file.sha256 = digest.hexdigest()
