"""How a device differs from a plan."""

import hashlib
import re
from collections import Counter, defaultdict

from workbench.artifacts.source import DeviceFile
from workbench.device.protocol import Device
from workbench.device.requests import Entry, Hash
from workbench.errors import BadInput
from workbench.job import Job
from workbench.planning.plan import DevicePath, Plan
from workbench.staging import manifest
from workbench.staging.host_files import FileToSend, Generated
from workbench.staging.remote import STORE, inside, list_remote
from workbench.text import counted, sanitize

_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_UNREADABLE = "unreadable"
_SLOWEST_BYTES_A_SECOND = 2e6


def deadline_for(size: int) -> float:
    """For a device to read or copy this much."""
    return 60 + size / _SLOWEST_BYTES_A_SECOND


class SyncDiff:
    """Made in one round trip, with no large file read. Until `resolve`, what is unverified differs."""

    def __init__(self, device: Device, plan: Plan, job: Job | None = None) -> None:
        self.device, self.plan = device, plan
        self.to_send: list[FileToSend] = []
        self.links: dict[str, str] = {}
        for file in plan.files:
            if "\n" in file.destination or sanitize(file.destination) != file.destination:
                raise BadInput(f"{file.destination!a} has a control character, or is not Unicode", "Rename the file.")
            if isinstance(file.content, DevicePath):
                self.links[file.destination] = file.content.path
            else:
                content = file.content
                source = Generated(file.destination, content) if isinstance(content, bytes) else content
                self.to_send.append(FileToSend(source, file.destination, file.executable))

        staged = {place for file in plan.files for place in (file.destination, *_folders_above(file.destination))}
        self._unstaged_models = {path for path in (plan.model, plan.draft_model) if path and path not in staged}
        self.held = list_remote(device, job, also=[*self.links.values(), *self._unstaged_models])
        self._by_size: dict[int, list[Entry]] = defaultdict(list)
        for entry in self.held.entries.values():
            self._by_size[entry.size].append(entry)
        self.records = manifest.parse(self.held.manifest)
        self.hashes = {record.stamp: record.sha256 for record in self.records.values() if record.sha256}
        """Of the device's files, by stamp."""
        by_origin = {record.origin: record.sha256 for record in self.records.values()}
        for outgoing in self.to_send:
            outgoing.require_unchanged()
            outgoing.sha256 = by_origin.get(outgoing.origin)
            # Reading is surer than times, which some file systems round to seconds.
            if outgoing.small and not isinstance(outgoing.source, DeviceFile):
                outgoing.sha256 = hashlib.sha256(b"".join(outgoing.chunks())).hexdigest()

    def contents(self) -> dict[str, str]:
        """The value of `Staged.hashes`, once every file is in place."""
        in_place = {**self.links, **{path: path for path in self._unstaged_models}}
        found = {
            path: f"stamp:{at.stamp}" for path, target in in_place.items() if (at := self.held.targets.get(target))
        }
        found |= {outgoing.destination: outgoing.sha256 or "" for outgoing in self.to_send}
        return {path.removeprefix(f"{self.plan.folder}/"): value for path, value in sorted(found.items())}

    def missing(self) -> list[FileToSend]:
        return [outgoing for outgoing in self.to_send if not self._in_place(outgoing)]

    def unlinked(self) -> dict[str, str]:
        stamps = {path: entry.stamp for path, entry in self.held.targets.items()}
        return {
            path: target
            for path, target in self.links.items()
            if path != target and (path not in stamps or stamps[path] != stamps.get(target))
        }

    def stale(self) -> list[str]:
        """What an earlier plan left, any library that could hide one of this plan's, and what is in the way.

        Other files, such as run.sh and a program's results, are not staging's to remove.
        """
        destinations = {file.destination for file in self.plan.files}
        folders = {folder for path in destinations for folder in _folders_above(path)}
        in_use = {*self.links.values(), *self._unstaged_models}

        def unwanted(entry: Entry) -> bool:
            path = entry.path
            if not in_use.isdisjoint([path, *_folders_above(path)]):
                return False
            if entry.kind == "folder":
                return path in destinations
            left_over = inside(path, self.plan.folder) and (path in self.records or _LIBRARY.search(path))
            return path in folders or bool(left_over and path not in destinations)

        return [entry.path for entry in self.held.entries.values() if unwanted(entry)]

    def holders(self, outgoing: FileToSend) -> list[Entry]:
        """Files to link or copy from that are not known to differ. After `resolve`, they are equal."""
        if isinstance(outgoing.source, DeviceFile) and not outgoing.shared:
            return [outgoing.source.entry]
        same_size = self._by_size[outgoing.size]
        if outgoing.shared:
            candidates = [entry for entry in same_size if inside(entry.path, STORE)]
        else:
            candidates = [entry for entry in same_size if entry.stamp in self.hashes and not outgoing.small]
        return [entry for entry in candidates if self._may_hold(entry, outgoing)]

    def may_be_in_place(self, outgoing: FileToSend) -> bool:
        here = self.held.targets.get(outgoing.destination)
        return here is not None and self._may_hold(here, outgoing)

    def resolve(self, job: Job) -> None:
        """Hash whatever might save a transfer, and nothing else."""
        missing = self.missing()
        suspects = [entry for outgoing in missing for entry in self.holders(outgoing)]
        suspects += [self.held.targets[p.destination] for p in missing if self.may_be_in_place(p)]
        self._hash_on_device(suspects, job)

        # A package holds libfoo.so and libfoo.so.1 alike.
        twins = Counter(outgoing.size for outgoing in missing if not outgoing.shared)
        unread = []
        for outgoing in missing:
            if isinstance(outgoing.source, DeviceFile):
                outgoing.sha256 = self.hashes.get(outgoing.source.entry.stamp) or outgoing.sha256
            doubtful = self.holders(outgoing) or self.may_be_in_place(outgoing) or twins[outgoing.size] > 1
            if outgoing.sha256 is None and doubtful:
                unread.append(outgoing)
        _hash_on_host(unread, job)

    def _hash_on_device(self, entries: list[Entry], job: Job) -> None:
        unknown = {entry.stamp: entry for entry in entries if entry.stamp not in self.hashes}.values()
        if unknown:
            job.report(f"Checking {counted(len(unknown), 'file')} on the device")
            request = Hash(tuple(entry.path for entry in unknown))
            deadline = deadline_for(sum(entry.size for entry in unknown))
            found = self.device.ask(request, deadline=deadline, job=job)[request]
            self.hashes |= {entry.stamp: found.get(entry.path, _UNREADABLE) for entry in unknown}

    def _may_hold(self, entry: Entry, outgoing: FileToSend) -> bool:
        if entry.kind != "file" or entry.size != outgoing.size:
            return False
        return outgoing.sha256 is None or self.hashes.get(entry.stamp, outgoing.sha256) == outgoing.sha256

    def _in_place(self, outgoing: FileToSend) -> bool:
        here = self.held.targets.get(outgoing.destination)
        if here is None or outgoing.sha256 is None or self.hashes.get(here.stamp) != outgoing.sha256:
            return False
        if self.held.entries[outgoing.destination].kind == "link":
            return outgoing.shared
        return here.executable or not outgoing.executable


def _hash_on_host(to_send: list[FileToSend], job: Job) -> None:
    done, total = 0, sum(outgoing.size for outgoing in to_send)
    for outgoing in to_send:
        digest = hashlib.sha256()
        for chunk in outgoing.chunks():
            digest.update(chunk)
            done += len(chunk)
            job.report(f"Comparing {outgoing.source.name}", done, total)
        outgoing.sha256 = digest.hexdigest()


def _folders_above(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", path)]
