"""Make a device hold a plan's files, sending only what it lacks."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from workbench.device.protocol import Device
from workbench.device.requests import Copy, Find, Link, Move, Reason, Refused, Remove, Stat, Write
from workbench.errors import WorkbenchError
from workbench.findings import Finding, Severity, blocks, worst_first
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.staging import manifest
from workbench.staging.diff import Difference, deadline_for
from workbench.staging.host_files import Parcel
from workbench.staging.manifest import Record
from workbench.staging.remote import DRAFTS, STORE, Holdings, locked, look
from workbench.staging.upload import Damaged, Shipment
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


class NotStaged(WorkbenchError):
    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(worst_first(findings))
        super().__init__(self.findings[0].title, self.findings[0].fix)


def pending(device: Device, plan: Plan) -> Pending:
    """Only reads, in one round trip, and hashes no large file."""
    difference = Difference(device, plan)
    missing = difference.missing()
    to_send, to_copy = {}, 0
    for parcel in missing:
        if difference.may_be_in_place(parcel):
            continue
        if not difference.holders(parcel):
            draft = difference.held.entries.get(parcel.draft)
            to_send[parcel.draft] = max(0, parcel.size - (draft.size if draft else 0))
        elif not parcel.shared:
            to_copy += parcel.size
    files = (*(parcel.destination for parcel in missing), *difference.unlinked())
    send_bytes = sum(to_send.values())
    return Pending(files, tuple(difference.stale()), send_bytes, send_bytes + to_copy, difference.held.free_bytes)


def apply(device: Device, plan: Plan, job: Job, force: bool = False) -> Staged:
    """Raises NotStaged if the plan has an error and is not forced, or if the device's disk fills up."""
    if blocks(plan.findings) and not force:
        raise NotStaged(plan.findings)
    job.report("Comparing with the device")
    glance = Difference(device, plan, job)
    if not (glance.missing() or glance.unlinked() or glance.stale()):
        return Staged()
    try:
        with locked(device, job):
            return _Staging(Difference(device, plan, job), job).run()
    except Refused as refusal:
        if refusal.reason is not Reason.DISK_FULL:
            raise
        raise NotStaged([_disk_full(device, plan, job)]) from refusal


def _disk_full(device: Device, plan: Plan, job: Job) -> Finding:
    # A phone with no space left stops working, which matters more than resuming.
    with locked(device, job):
        still_open = [Stat(draft.path, settle=True) for draft in look(device, job).files_in(DRAFTS)]
        device.ask(*still_open, Remove((DRAFTS,)), deadline=120, job=job)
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

    def __init__(self, difference: Difference, job: Job) -> None:
        self.difference, self.device, self.job = difference, difference.device, job

    def run(self) -> Staged:
        difference = self.difference
        difference.resolve(self.job)
        missing = difference.missing()
        # Where on the device each file's contents are to be had: in a file that it held, or soon in a draft.
        supply = {parcel: found[0].path for parcel in missing if (found := difference.holders(parcel))}
        small = [parcel for parcel in missing if parcel.small and parcel not in supply]
        carriers = _carriers([parcel for parcel in missing if not parcel.small and parcel not in supply])
        large = list(dict.fromkeys(carriers.values()))

        shipment = Shipment(self.device, large, small, self.job)
        shipment.resume(difference.held)
        shipment.send_large()
        for parcel, carrier in carriers.items():
            parcel.sha256, supply[parcel] = carrier.sha256, carrier.draft

        files, links = self._arrange(supply)
        links |= difference.unlinked()
        moves = self._draft(files, supply, {parcel.draft for parcel in large})
        if stale := tuple(difference.stale()):
            self.device.ask(Remove(stale), deadline=120, job=self.job).check()
        naming = [*moves, *(Link(target, path) for path, target in links.items())]
        self.device.ask(*naming, deadline=60 + len(naming), job=self.job).check()
        shipment.send_small()
        self._record(files | {parcel.destination: parcel for parcel in small})

        sent = [parcel.destination for parcel in (*large, *small)]
        placed = {*(parcel.destination for parcel in missing), *links}
        return Staged(shipment.sent_bytes, tuple(sent), tuple(sorted(placed.difference(sent))), stale)

    def _arrange(self, supply: dict[Parcel, str]) -> tuple[dict[str, Parcel], dict[str, str]]:
        """The files to make, and the links to the store."""
        files, links = {}, {}
        stored = {parcel.sha256: path for parcel, path in supply.items() if path.startswith(STORE)}
        for parcel in supply:
            if not parcel.shared:
                files[parcel.destination] = parcel
                continue
            if parcel.sha256 not in stored:
                name = parcel.source.name.encode(errors="ignore")[-200:].decode(errors="ignore")
                stored[parcel.sha256] = f"{STORE}/{parcel.sha256:.16}-{name}"
                files[stored[parcel.sha256]] = parcel
            links[parcel.destination] = posixpath.relpath(stored[parcel.sha256], posixpath.dirname(parcel.destination))
        return files, links

    def _draft(self, files: dict[str, Parcel], supply: dict[Parcel, str], unclaimed: set[str]) -> list[Move]:
        """Give each file a draft of its own and of the right size, which only needs its name."""
        if not files:
            return []
        copies: list[Copy] = []
        moves = {}
        for path, parcel in files.items():
            draft = supply[parcel]
            if draft in unclaimed:
                unclaimed.remove(draft)
            else:
                draft = f"{DRAFTS}/copy-{len(copies)}"
                copies.append(Copy(supply[parcel], draft))
            moves[parcel] = Move(draft, path, parcel.executable)
        self.job.report("Putting files in place")
        listing = Find(DRAFTS)
        deadline = deadline_for(sum(parcel.size for parcel in moves))
        answers = self.device.ask(*copies, listing, deadline=deadline, job=self.job)
        answers.check()
        # A hash covers what one stream carried; the size shows that no other stream wrote to the file.
        sizes = {entry.path: entry.size for entry in answers[listing]}
        for parcel, move in moves.items():
            if sizes.get(move.source) != parcel.size:
                raise Damaged(parcel.source.name)
        return list(moves.values())

    def _record(self, made: dict[str, Parcel]) -> None:
        """Only what was verified is recorded, so that a file changed meanwhile is noticed next time."""
        difference, now = self.difference, look(self.device, self.job)
        hashes = difference.hashes | {
            now.targets[path].stamp: parcel.sha256 or "" for path, parcel in made.items() if path in now.targets
        }
        records = {path: record for path, record in difference.records.items() if path in now.entries}
        records |= {path: Record("", "", "") for path in difference.links}
        for parcel in difference.parcels:
            entry = now.targets.get(parcel.destination)
            if entry and parcel.sha256 and hashes.get(entry.stamp) == parcel.sha256:
                records[parcel.destination] = Record(parcel.sha256, entry.stamp, parcel.origin)
        origins = {parcel.sha256: parcel.origin for parcel in difference.parcels}
        for entry in now.files_in(STORE):
            sha256 = hashes.get(entry.stamp)
            if sha256 and sha256 in origins:
                records[entry.path] = Record(sha256, entry.stamp, origins[sha256])
        replaced = _replaced(difference, now)
        kept = {path: record for path, record in records.items() if path not in replaced}
        self.device.ask(Remove(replaced), Write(manifest.PATH, manifest.dump(kept)), job=self.job).check()


def _carriers(parcels: Sequence[Parcel]) -> dict[Parcel, Parcel]:
    """For each parcel, the one that is sent on behalf of all with its contents."""
    hashes = {parcel.draft: parcel.sha256 for parcel in parcels if parcel.sha256}
    first: dict[str, Parcel] = {}
    return {parcel: first.setdefault(hashes.get(parcel.draft, parcel.draft), parcel) for parcel in parcels}


def _replaced(difference: Difference, now: Holdings) -> tuple[str, ...]:
    """Stored files that this setup now has another version of, and that no other setup uses."""
    before = difference.held.targets
    stamps = {before[parcel.destination].stamp for parcel in difference.parcels if parcel.destination in before}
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
