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
from workbench.staging.host_files import Generated, Parcel
from workbench.staging.remote import STORE, inside, look
from workbench.text import counted, plain

_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_UNREADABLE = "unreadable"
_SLOWEST_BYTES_A_SECOND = 2e6


def deadline_for(size: int) -> float:
    """For a device to read or copy this much."""
    return 60 + size / _SLOWEST_BYTES_A_SECOND


class Difference:
    """Made in one round trip, with no large file read. Until `resolve`, what is unverified differs."""

    def __init__(self, device: Device, plan: Plan, job: Job | None = None) -> None:
        self.device, self.plan = device, plan
        self.parcels: list[Parcel] = []
        self.links: dict[str, str] = {}
        for file in plan.files:
            if "\n" in file.destination or plain(file.destination) != file.destination:
                raise BadInput(f"{file.destination!a} has a control character, or is not Unicode", "Rename the file.")
            if isinstance(file.content, DevicePath):
                self.links[file.destination] = file.content.path
            else:
                content = file.content
                source = Generated(file.destination, content) if isinstance(content, bytes) else content
                self.parcels.append(Parcel(source, file.destination, file.executable))

        self.held = look(device, job, also=self.links.values())
        self._by_size: dict[int, list[Entry]] = defaultdict(list)
        for entry in self.held.entries.values():
            self._by_size[entry.size].append(entry)
        self.records = manifest.parse(self.held.manifest)
        self.hashes = {record.stamp: record.sha256 for record in self.records.values() if record.sha256}
        """Of the device's files, by stamp."""
        by_origin = {record.origin: record.sha256 for record in self.records.values()}
        for parcel in self.parcels:
            parcel.require_unchanged()
            parcel.sha256 = by_origin.get(parcel.origin)
            # Reading is surer than times, which some file systems round to seconds.
            if parcel.small and not isinstance(parcel.source, DeviceFile):
                parcel.sha256 = hashlib.sha256(b"".join(parcel.chunks())).hexdigest()

    def missing(self) -> list[Parcel]:
        return [parcel for parcel in self.parcels if not self._in_place(parcel)]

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
        unstaged_models = {self.plan.model, self.plan.draft_model} - destinations - folders
        in_use = {*self.links.values(), *unstaged_models}

        def unwanted(entry: Entry) -> bool:
            path = entry.path
            if not in_use.isdisjoint([path, *_folders_above(path)]):
                return False
            if entry.kind == "folder":
                return path in destinations
            left_over = inside(path, self.plan.folder) and (path in self.records or _LIBRARY.search(path))
            return path in folders or bool(left_over and path not in destinations)

        return [entry.path for entry in self.held.entries.values() if unwanted(entry)]

    def holders(self, parcel: Parcel) -> list[Entry]:
        """Files to link or copy from that are not known to differ. After `resolve`, they are equal."""
        if isinstance(parcel.source, DeviceFile) and not parcel.shared:
            return [parcel.source.entry]
        same_size = self._by_size[parcel.size]
        if parcel.shared:
            candidates = [entry for entry in same_size if inside(entry.path, STORE)]
        else:
            candidates = [entry for entry in same_size if entry.stamp in self.hashes and not parcel.small]
        return [entry for entry in candidates if self._may_hold(entry, parcel)]

    def may_be_in_place(self, parcel: Parcel) -> bool:
        here = self.held.targets.get(parcel.destination)
        return here is not None and self._may_hold(here, parcel)

    def resolve(self, job: Job) -> None:
        """Hash whatever might save a transfer, and nothing else."""
        missing = self.missing()
        suspects = [entry for parcel in missing for entry in self.holders(parcel)]
        suspects += [self.held.targets[p.destination] for p in missing if self.may_be_in_place(p)]
        self._hash_on_device(suspects, job)

        # A package holds libfoo.so and libfoo.so.1 alike.
        twins = Counter(parcel.size for parcel in missing if not parcel.shared)
        unread = []
        for parcel in missing:
            if isinstance(parcel.source, DeviceFile):
                parcel.sha256 = self.hashes.get(parcel.source.entry.stamp) or parcel.sha256
            doubtful = self.holders(parcel) or self.may_be_in_place(parcel) or twins[parcel.size] > 1
            if parcel.sha256 is None and doubtful:
                unread.append(parcel)
        _hash_on_host(unread, job)

    def _hash_on_device(self, entries: list[Entry], job: Job) -> None:
        unknown = {entry.stamp: entry for entry in entries if entry.stamp not in self.hashes}.values()
        if unknown:
            job.report(f"Checking {counted(len(unknown), 'file')} on the device")
            request = Hash(tuple(entry.path for entry in unknown))
            deadline = deadline_for(sum(entry.size for entry in unknown))
            found = self.device.ask(request, deadline=deadline, job=job)[request]
            self.hashes |= {entry.stamp: found.get(entry.path, _UNREADABLE) for entry in unknown}

    def _may_hold(self, entry: Entry, parcel: Parcel) -> bool:
        if entry.kind != "file" or entry.size != parcel.size:
            return False
        return parcel.sha256 is None or self.hashes.get(entry.stamp, parcel.sha256) == parcel.sha256

    def _in_place(self, parcel: Parcel) -> bool:
        here = self.held.targets.get(parcel.destination)
        if here is None or parcel.sha256 is None or self.hashes.get(here.stamp) != parcel.sha256:
            return False
        if self.held.entries[parcel.destination].kind == "link":
            return parcel.shared
        return here.executable or not parcel.executable


def _hash_on_host(parcels: list[Parcel], job: Job) -> None:
    done, total = 0, sum(parcel.size for parcel in parcels)
    for parcel in parcels:
        digest = hashlib.sha256()
        for chunk in parcel.chunks():
            digest.update(chunk)
            done += len(chunk)
            job.report(f"Comparing {parcel.source.name}", done, total)
        parcel.sha256 = digest.hexdigest()


def _folders_above(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", path)]
