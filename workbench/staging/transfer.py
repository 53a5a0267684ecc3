"""Make a device hold a plan's files, sending only what it lacks."""

import hashlib
import posixpath
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field

from workbench.device.protocol import Device
from workbench.device.requests import Copy, Find, Link, Move, Reason, Refused, Remove, Stat, Write
from workbench.errors import WorkbenchError
from workbench.findings import Finding, Severity, has_error, worst_first
from workbench.job import Job
from workbench.planning.plan import DevicePath, Plan
from workbench.staging import locks, manifest
from workbench.staging.diff import SyncDiff, deadline_for
from workbench.staging.host_files import FileToSend
from workbench.staging.manifest import Record
from workbench.staging.remote import PARTIAL, STORE, RemoteTree, inside, list_remote, setup_folder_of
from workbench.staging.upload import Damaged, Upload
from workbench.text import size

_FREE_SPACE = "Free some space, or use a smaller model. `workbench clean` shows what Workbench keeps there."


@dataclass(frozen=True)
class Pending:
    """What staging a plan would do."""

    files: tuple[str, ...]
    """The destinations that differ, or have not been verified since they or their sources were touched."""
    stale: tuple[str, ...]
    """What staging would remove, or move aside."""
    send_bytes: int
    disk_bytes: int
    """This and `send_bytes` are the least that staging can need."""
    free_bytes: int | None


@dataclass(frozen=True)
class Staged:
    """What staging a plan did."""

    sent_bytes: int = 0
    """The size of what was sent, before any compression."""
    sent: tuple[str, ...] = ()
    """The destinations whose contents crossed the cable."""
    reused: tuple[str, ...] = ()
    """Those that were copied or linked from a file that the device had."""
    removed: tuple[str, ...] = ()
    set_aside: Mapping[str, str] = field(default_factory=dict)
    """Where each file went that was in the way and that Workbench did not make, by its old path."""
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
    """Say what staging would do. Only reads, in one round trip, and hashes no large file."""
    diff = SyncDiff(device, plan)
    missing = diff.missing()
    to_send, to_copy = {}, 0
    for file in missing:
        if diff.may_be_in_place(file):
            continue
        if not diff.copies_of(file):
            partial = diff.remote.entries.get(file.partial)
            to_send[file.partial] = max(0, file.size - (partial.size if partial else 0))
        elif not file.shared:
            to_copy += file.size
    files = (*(file.destination for file in missing), *diff.unlinked())
    send_bytes = sum(to_send.values())
    return Pending(files, (*diff.stale(), *diff.in_the_way()), send_bytes, send_bytes + to_copy, diff.remote.free_bytes)


def check_free_space(pending: Pending) -> list[Finding]:
    if pending.free_bytes is None or pending.disk_bytes <= pending.free_bytes:
        return []
    title = f"Staging needs {size(pending.disk_bytes)}, and the device has {size(pending.free_bytes)} free"
    evidence = (f"{size(pending.disk_bytes - pending.free_bytes)} short, not counting what is staged already",)
    return [Finding("disk-full", Severity.ERROR, title, evidence, _FREE_SPACE, "workbench clean")]


def apply(device: Device, plan: Plan, job: Job) -> Staged:
    """Stage a plan, after waiting for any run of the files that it replaces.

    Raises NotStaged if the plan has an error, or if the device's disk fills up.
    """
    if has_error(plan.findings):
        raise NotStaged(plan.findings)
    return _unchanged(device, plan, job) or _change(device, plan, job)


@contextmanager
def holding(device: Device, plan: Plan, job: Job, purpose: str) -> Iterator[Staged]:
    """Stage a plan as `apply` does, and keep its files from being replaced or cleaned until the block ends.

    `purpose` is a command, such as "bench". Whoever has to wait is told of it.
    """
    if has_error(plan.findings):
        raise NotStaged(plan.findings)
    linked = (file.content.path for file in plan.files if isinstance(file.content, DevicePath))
    folders = {plan.folder, *filter(None, (setup_folder_of(path, device.root) for path in linked))}
    with ExitStack() as held:

        def share(wait: bool) -> bool:
            had = [held.enter_context(locks.using(device, folder, purpose, job, wait)) for folder in folders]
            return all(had)

        staged = _unchanged(device, plan, job) if share(wait=False) else None
        if staged is None:
            held.close()
            staged = _change(device, plan, job, lambda: share(wait=True))
        yield staged


def _unchanged(device: Device, plan: Plan, job: Job) -> Staged | None:
    job.report("Comparing with the device")
    diff = SyncDiff(device, plan, job)
    return Staged(hashes=diff.contents()) if diff.is_empty() else None


def _change(device: Device, plan: Plan, job: Job, when_staged: Callable[[], object] = lambda: None) -> Staged:
    """Stage what differs. `when_staged` is called before any other Workbench can stage or clean."""
    while True:
        with locks.changing(device, job):
            diff = SyncDiff(device, plan, job)
            diff.resolve(job)
            with locks.alone_in(device, plan.folder, job) if diff.disturbs_a_run() else nullcontext(True) as alone:
                try:
                    staged = _Staging(diff, job).run() if alone else None
                except Refused as refusal:
                    if refusal.reason is not Reason.DISK_FULL:
                        raise
                    raise NotStaged([_give_space_back(device, plan, job)]) from refusal
            if staged:
                when_staged()
                return staged
        locks.wait_for_users(device, plan.folder, job)


def _give_space_back(device: Device, plan: Plan, job: Job) -> Finding:
    """Remove the partial files after the disk filled up. A full phone stops working, which outweighs resuming."""
    folder = f"{device.root}/{PARTIAL}"
    still_open = [Stat(partial.path, settle=True) for partial in list_remote(device, job).files_in(folder)]
    device.ask(*still_open, Remove((folder,)), deadline=120, job=job)
    left = pending(device, plan)
    free = () if left.free_bytes is None else (f"{size(left.free_bytes)} is free",)
    evidence = (f"this setup needs at least {size(left.disk_bytes)} more", *free)
    title = "The device ran out of space while staging"
    return Finding("disk-full", Severity.ERROR, title, evidence, _FREE_SPACE, "workbench clean")


class _Staging:
    """Carries out a resolved diff. The setup's folder does not change until every large file is whole on the device."""

    def __init__(self, diff: SyncDiff, job: Job) -> None:
        self._diff, self._device, self._job = diff, diff.device, job
        self._store, self._partials = diff.remote.path(STORE), diff.remote.path(PARTIAL)

    def run(self) -> Staged:
        diff = self._diff
        missing, stale, in_the_way = diff.missing(), tuple(diff.stale()), diff.in_the_way()
        # Where on the device each file's contents are to be had: in a file that it has, or soon in a partial one.
        supply = {file: found[0].path for file in missing if (found := diff.copies_of(file))}
        small = [file for file in missing if file.small and file not in supply]
        sent_as = _one_of_each([file for file in missing if not file.small and file not in supply])
        large = list(dict.fromkeys(sent_as.values()))

        upload = Upload(self._device, large, small, self._job)
        upload.resume(diff.remote)
        upload.send_large()
        for file, sent in sent_as.items():
            file.sha256, supply[file] = sent.sha256, sent.partial

        files, links = self._arrange(supply)
        links |= diff.unlinked()
        moves = self._prepare(files, supply, {file.partial for file in large})
        placed = {*(file.destination for file in missing), *links}
        set_aside = self._clear_the_way(in_the_way, stale, placed)
        naming = [*moves, *(Link(target, path) for path, target in links.items())]
        self._device.ask(*naming, deadline=60 + len(naming), job=self._job).check()
        upload.send_small()
        self._record(files | {file.destination: file for file in small})

        sent_paths = tuple(file.destination for file in (*large, *small))
        reused = tuple(sorted(placed.difference(sent_paths)))
        return Staged(upload.sent_bytes, sent_paths, reused, stale, set_aside, diff.contents())

    def _arrange(self, supply: dict[FileToSend, str]) -> tuple[dict[str, FileToSend], dict[str, str]]:
        """Decide on the files to make, and on the links to the store."""
        files, links = {}, {}
        stored = {file.sha256: path for file, path in supply.items() if inside(path, self._store)}
        for file in supply:
            if not file.shared:
                files[file.destination] = file
                continue
            if file.sha256 not in stored:
                name = file.source.name.encode(errors="ignore")[-200:].decode(errors="ignore")
                stored[file.sha256] = f"{self._store}/{file.sha256:.16}-{name}"
                files[stored[file.sha256]] = file
            links[file.destination] = posixpath.relpath(stored[file.sha256], posixpath.dirname(file.destination))
        return files, links

    def _prepare(self, files: dict[str, FileToSend], supply: dict[FileToSend, str], uploaded: set[str]) -> list[Move]:
        """Make a complete temporary copy of each file, and return the moves that will give them their names."""
        if not files:
            return []
        copies: list[Copy] = []
        moves = {}
        for path, file in files.items():
            partial = supply[file]
            if partial in uploaded:
                uploaded.remove(partial)
            else:
                partial = f"{self._partials}/copy-{len(copies)}"
                copies.append(Copy(supply[file], partial))
            moves[file] = Move(partial, path, file.executable)
        self._job.report("Putting files in place")
        listing = Find(self._partials)
        deadline = deadline_for(sum(file.size for file in moves))
        answers = self._device.ask(*copies, listing, deadline=deadline, job=self._job)
        answers.check()
        # A hash covers what one stream carried; the size shows that no other stream wrote to the file.
        sizes = {entry.path: entry.size for entry in answers[listing]}
        for file, move in moves.items():
            if sizes.get(move.source) != file.size:
                raise Damaged(file.source.name)
        return list(moves.values())

    def _clear_the_way(self, in_the_way: list[str], stale: tuple[str, ...], placed: set[str]) -> dict[str, str]:
        """Move aside what is not Workbench's, remove what is stale, and note what is about to be placed."""
        folder = self._diff.plan.folder
        aside = f"{folder}/set-aside/{time.strftime('%Y%m%d-%H%M%S')}"
        while aside in self._diff.remote.entries:
            aside += "+"
        moved = {path: aside + path.removeprefix(folder) for path in in_the_way}
        # A round trip of their own: if a move fails, nothing may be removed or overwritten.
        self._device.ask(*(Move(path, new) for path, new in moved.items()), deadline=120, job=self._job).check()
        if stale or placed:
            records = self._diff.remote.manifest.files | dict.fromkeys(placed, manifest.PLACING)
            self._device.ask(Remove(stale), self._manifest(records), deadline=120, job=self._job).check()
        return moved

    def _record(self, made: dict[str, FileToSend]) -> None:
        """Write the manifest. Only what was verified is in it, so that a file changed meanwhile is noticed later."""
        diff, now = self._diff, list_remote(self._device, self._job)
        hashes = diff.hashes | {
            now.targets[path].stamp: file.sha256 or "" for path, file in made.items() if path in now.targets
        }
        records = {path: record for path, record in diff.remote.manifest.files.items() if path in now.entries}
        records |= {path: Record("", "", target) for path, target in diff.links.items() if path != target}
        for file in diff.to_send:
            entry = now.targets.get(file.destination)
            if entry and file.sha256 and hashes.get(entry.stamp) == file.sha256:
                records[file.destination] = Record(file.sha256, entry.stamp, file.origin)
        origins = {file.sha256: file.origin for file in diff.to_send}
        for entry in now.files_in(self._store):
            sha256 = hashes.get(entry.stamp)
            if sha256 and sha256 in origins:
                records[entry.path] = Record(sha256, entry.stamp, origins[sha256])
        replaced = self._replaced(now)
        kept = {path: record for path, record in records.items() if path not in replaced}
        self._device.ask(Remove(replaced), self._manifest(kept), job=self._job).check()

    def _manifest(self, records: dict[str, Record]) -> Write:
        remote = self._diff.remote
        return Write(remote.path(manifest.NAME), manifest.dump(remote.root, records, self._diff.names))

    def _replaced(self, now: RemoteTree) -> tuple[str, ...]:
        """The stored files that this setup now has another version of, and that no other setup uses."""
        before = self._diff.remote.targets
        stamps = {before[file.destination].stamp for file in self._diff.to_send if file.destination in before}
        return tuple(e.path for e in now.files_in(self._store) if e.stamp in stamps and not now.links_to(e))


def _one_of_each(files: Sequence[FileToSend]) -> dict[FileToSend, FileToSend]:
    """For each file, the one that is sent on behalf of all that have its contents."""
    hashes = {file.partial: file.sha256 for file in files if file.sha256}
    first: dict[str, FileToSend] = {}
    return {file: first.setdefault(hashes.get(file.partial, file.partial), file) for file in files}
