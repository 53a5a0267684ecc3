"""Make a device hold a plan's files, sending only what it lacks."""

import hashlib
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from workbench.device.protocol import Device
from workbench.device.requests import Copy, Find, Link, Move, Reason, Refused, Remove, Stat, Write
from workbench.errors import WorkbenchError
from workbench.findings import Finding, Severity, has_error, worst_first
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.staging import manifest
from workbench.staging.diff import SyncDiff, deadline_for
from workbench.staging.host_files import FileToSend
from workbench.staging.manifest import Record
from workbench.staging.remote import PARTIAL, STORE, RemoteTree, list_remote, locked
from workbench.staging.upload import Damaged, Upload
from workbench.text import size


@dataclass(frozen=True)
class Pending:
    files: tuple[str, ...]
    """The destinations that differ, or have not been verified since they or their sources were touched."""
    stale: tuple[str, ...]
    """What staging would remove."""
    send_bytes: int
    disk_bytes: int
    """Both are the least that staging can need."""
    free_bytes: int | None


@dataclass(frozen=True)
class Staged:
    sent_bytes: int = 0
    sent: tuple[str, ...] = ()
    """The destinations whose contents crossed the cable."""
    reused: tuple[str, ...] = ()
    """Those that were copied or linked from a file that the device had."""
    removed: tuple[str, ...] = ()
    hashes: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The verified SHA-256 of each of the plan's files, by its path from the setup's folder.

    A file that is used where it lies on the device is not read. It has "stamp:" and its inode, size and change time.
    """

    @property
    def fingerprint(self) -> str:
        """A digest of the files' contents. It is equal for equal bytes, whatever the files are called."""
        return hashlib.sha256(" ".join(sorted(self.hashes.values())).encode()).hexdigest()[:16]


class NotStaged(WorkbenchError):
    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(worst_first(findings))
        super().__init__(self.findings[0].title, self.findings[0].fix)


def pending(device: Device, plan: Plan) -> Pending:
    """Only reads, in one round trip, and hashes no large file."""
    difference = SyncDiff(device, plan)
    missing = difference.missing()
    to_send, to_copy = {}, 0
    for outgoing in missing:
        if difference.may_be_in_place(outgoing):
            continue
        if not difference.holders(outgoing):
            partial = difference.held.entries.get(outgoing.partial)
            to_send[outgoing.partial] = max(0, outgoing.size - (partial.size if partial else 0))
        elif not outgoing.shared:
            to_copy += outgoing.size
    files = (*(outgoing.destination for outgoing in missing), *difference.unlinked())
    send_bytes = sum(to_send.values())
    return Pending(files, tuple(difference.stale()), send_bytes, send_bytes + to_copy, difference.held.free_bytes)


def apply(device: Device, plan: Plan, job: Job, force: bool = False) -> Staged:
    """Raises NotStaged if the plan has an error and is not forced, or if the device's disk fills up."""
    if has_error(plan.findings) and not force:
        raise NotStaged(plan.findings)
    job.report("Comparing with the device")
    glance = SyncDiff(device, plan, job)
    if not (glance.missing() or glance.unlinked() or glance.stale()):
        return Staged(hashes=glance.contents())
    try:
        with locked(device, job):
            return _Staging(SyncDiff(device, plan, job), job).run()
    except Refused as refusal:
        if refusal.reason is not Reason.DISK_FULL:
            raise
        raise NotStaged([_disk_full(device, plan, job)]) from refusal


def _disk_full(device: Device, plan: Plan, job: Job) -> Finding:
    # A phone with no space left stops working, which matters more than resuming.
    with locked(device, job):
        still_open = [Stat(partial.path, settle=True) for partial in list_remote(device, job).files_in(PARTIAL)]
        device.ask(*still_open, Remove((PARTIAL,)), deadline=120, job=job)
    left = pending(device, plan)
    free = () if left.free_bytes is None else (f"{size(left.free_bytes)} is free",)
    return Finding(
        "disk-full",
        Severity.ERROR,
        "The device ran out of space while staging",
        (f"this setup needs at least {size(left.disk_bytes)} more", *free),
        "Free some space, or use a smaller model. `workbench clean` shows what Workbench keeps there.",
        command="workbench clean",
    )


class _Staging:
    """Nothing in the setup's folder changes until every large file is whole on the device."""

    def __init__(self, difference: SyncDiff, job: Job) -> None:
        self.difference, self.device, self.job = difference, difference.device, job

    def run(self) -> Staged:
        difference = self.difference
        difference.resolve(self.job)
        missing = difference.missing()
        # Where on the device each file's contents are to be had: in a file that it held, or soon in a draft.
        supply = {outgoing: found[0].path for outgoing in missing if (found := difference.holders(outgoing))}
        small = [outgoing for outgoing in missing if outgoing.small and outgoing not in supply]
        carriers = _carriers([outgoing for outgoing in missing if not outgoing.small and outgoing not in supply])
        large = list(dict.fromkeys(carriers.values()))

        upload = Upload(self.device, large, small, self.job)
        upload.resume(difference.held)
        upload.send_large()
        for outgoing, carrier in carriers.items():
            outgoing.sha256, supply[outgoing] = carrier.sha256, carrier.partial

        files, links = self._arrange(supply)
        links |= difference.unlinked()
        moves = self._draft(files, supply, {outgoing.partial for outgoing in large})
        if stale := tuple(difference.stale()):
            self.device.ask(Remove(stale), deadline=120, job=self.job).check()
        naming = [*moves, *(Link(target, path) for path, target in links.items())]
        self.device.ask(*naming, deadline=60 + len(naming), job=self.job).check()
        upload.send_small()
        self._record(files | {outgoing.destination: outgoing for outgoing in small})

        sent = [outgoing.destination for outgoing in (*large, *small)]
        placed = {*(outgoing.destination for outgoing in missing), *links}
        reused = tuple(sorted(placed.difference(sent)))
        return Staged(upload.sent_bytes, tuple(sent), reused, stale, difference.contents())

    def _arrange(self, supply: dict[FileToSend, str]) -> tuple[dict[str, FileToSend], dict[str, str]]:
        """The files to make, and the links to the store."""
        files, links = {}, {}
        stored = {outgoing.sha256: path for outgoing, path in supply.items() if path.startswith(STORE)}
        for outgoing in supply:
            if not outgoing.shared:
                files[outgoing.destination] = outgoing
                continue
            if outgoing.sha256 not in stored:
                name = outgoing.source.name.encode(errors="ignore")[-200:].decode(errors="ignore")
                stored[outgoing.sha256] = f"{STORE}/{outgoing.sha256:.16}-{name}"
                files[stored[outgoing.sha256]] = outgoing
            links[outgoing.destination] = posixpath.relpath(
                stored[outgoing.sha256], posixpath.dirname(outgoing.destination)
            )
        return files, links

    def _draft(self, files: dict[str, FileToSend], supply: dict[FileToSend, str], unclaimed: set[str]) -> list[Move]:
        """Give each file a draft of its own and of the right size, which only needs its name."""
        if not files:
            return []
        copies: list[Copy] = []
        moves = {}
        for path, outgoing in files.items():
            partial = supply[outgoing]
            if partial in unclaimed:
                unclaimed.remove(partial)
            else:
                partial = f"{PARTIAL}/copy-{len(copies)}"
                copies.append(Copy(supply[outgoing], partial))
            moves[outgoing] = Move(partial, path, outgoing.executable)
        self.job.report("Putting files in place")
        listing = Find(PARTIAL)
        deadline = deadline_for(sum(outgoing.size for outgoing in moves))
        answers = self.device.ask(*copies, listing, deadline=deadline, job=self.job)
        answers.check()
        # A hash covers what one stream carried; the size shows that no other stream wrote to the file.
        sizes = {entry.path: entry.size for entry in answers[listing]}
        for outgoing, move in moves.items():
            if sizes.get(move.source) != outgoing.size:
                raise Damaged(outgoing.source.name)
        return list(moves.values())

    def _record(self, made: dict[str, FileToSend]) -> None:
        """Only what was verified is recorded, so that a file changed meanwhile is noticed next time."""
        difference, now = self.difference, list_remote(self.device, self.job)
        hashes = difference.hashes | {
            now.targets[path].stamp: outgoing.sha256 or "" for path, outgoing in made.items() if path in now.targets
        }
        records = {path: record for path, record in difference.records.items() if path in now.entries}
        records |= {path: Record("", "", "") for path in difference.links}
        for outgoing in difference.to_send:
            entry = now.targets.get(outgoing.destination)
            if entry and outgoing.sha256 and hashes.get(entry.stamp) == outgoing.sha256:
                records[outgoing.destination] = Record(outgoing.sha256, entry.stamp, outgoing.origin)
        origins = {outgoing.sha256: outgoing.origin for outgoing in difference.to_send}
        for entry in now.files_in(STORE):
            sha256 = hashes.get(entry.stamp)
            if sha256 and sha256 in origins:
                records[entry.path] = Record(sha256, entry.stamp, origins[sha256])
        replaced = _replaced(difference, now)
        kept = {path: record for path, record in records.items() if path not in replaced}
        self.device.ask(Remove(replaced), Write(manifest.PATH, manifest.dump(kept)), job=self.job).check()


def _carriers(to_send: Sequence[FileToSend]) -> dict[FileToSend, FileToSend]:
    """For each parcel, the one that is sent on behalf of all with its contents."""
    hashes = {outgoing.partial: outgoing.sha256 for outgoing in to_send if outgoing.sha256}
    first: dict[str, FileToSend] = {}
    return {
        outgoing: first.setdefault(hashes.get(outgoing.partial, outgoing.partial), outgoing) for outgoing in to_send
    }


def _replaced(difference: SyncDiff, now: RemoteTree) -> tuple[str, ...]:
    """Stored files that this setup now has another version of, and that no other setup uses."""
    before = difference.held.targets
    stamps = {before[outgoing.destination].stamp for outgoing in difference.to_send if outgoing.destination in before}
    return tuple(entry.path for entry in now.files_in(STORE) if entry.stamp in stamps and not now.links_to(entry))


def check_free_space(pending: Pending) -> list[Finding]:
    if pending.free_bytes is None or pending.disk_bytes <= pending.free_bytes:
        return []
    return [
        Finding(
            "disk-full",
            Severity.ERROR,
            f"Staging needs {size(pending.disk_bytes)}, and the device has {size(pending.free_bytes)} free",
            (f"{size(pending.disk_bytes - pending.free_bytes)} short, not counting what is staged already",),
            "Free some space, or use a smaller model. `workbench clean` shows what Workbench keeps there.",
            "workbench clean",
        )
    ]
