"""Bytes over the cable: large files into partial ones that can be resumed, small ones in bundles."""

import hashlib
import io
import posixpath
import tarfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from workbench.device.protocol import Device
from workbench.device.requests import Hash, Reason, Refused, Remove, Stat, Unpack
from workbench.errors import WorkbenchError
from workbench.job import Job
from workbench.staging.diff import deadline_for
from workbench.staging.host_files import FileToSend
from workbench.staging.parallel import results_of
from workbench.staging.remote import PARTIAL, RemoteTree
from workbench.text import counted

_STREAMS = 3
"""While one file is being opened or confirmed, the others keep the cable full."""
_SHORT_BYTES = 8 << 20
_BUNDLE_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 20


class Damaged(WorkbenchError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} was damaged on its way to the device, and was not staged",
            "Stage again. If it happens twice, try another cable or port.",
        )


class Upload:
    """Sends files, and fills in the hashes that were not known. No two large files may share a `partial` path."""

    def __init__(self, device: Device, large: Sequence[FileToSend], small: Sequence[FileToSend], job: Job) -> None:
        self.sent_bytes = 0
        self._device, self._small, self._job = device, small, job
        self._bundle = f"{device.root}/{PARTIAL}/bundle.tar"
        by_size = sorted(large, key=lambda file: -file.size)
        # A short file is mostly waiting. One stream does those while the others fill the cable with the longest.
        self._large = by_size[: _STREAMS - 1] + sorted(
            by_size[_STREAMS - 1 :], key=lambda file: file.size > _SHORT_BYTES
        )
        self._digests = {file: hashlib.sha256() for file in large}
        self._arrived = dict.fromkeys(large, 0)
        to_send = (*large, *small)
        self._total = sum(file.size for file in to_send)
        verb = "Downloading and sending" if any(file.source.arriving for file in large) else "Sending"
        self._label = f"{verb} {to_send[0].source.name if len(to_send) == 1 else counted(len(to_send), 'file')}"
        self._counting = threading.Lock()

    def resume(self, remote: RemoteTree) -> None:
        """Keep what an earlier upload left of each file, if it is still the start of that file."""
        begun = [file for file in self._large if file.partial in remote.entries]
        if begun:
            self._verify_partials(begun)
        useless = [file.partial for file in begun if not self._arrived[file]]
        # What has a suffix is a bundle, or a compressed piece that was never joined to its file.
        folder = remote.path(PARTIAL)
        useless += [
            path for path in remote.entries if posixpath.dirname(path) == folder and "." in posixpath.basename(path)
        ]
        if useless:
            self._device.ask(Remove(tuple(useless)), job=self._job).check()
        self._total -= sum(self._arrived.values())

    def _verify_partials(self, begun: list[FileToSend]) -> None:
        self._job.report("Checking what arrived before")
        stats = {file: Stat(file.partial, settle=True) for file in begun}
        hashes = Hash(tuple(file.partial for file in begun))
        deadline = deadline_for(sum(file.size for file in begun))
        answers = self._device.ask(*stats.values(), hashes, deadline=deadline, job=self._job)
        for file, stat in stats.items():
            if (partial := answers.get(stat)) and partial.size <= file.size:
                digest = hashlib.sha256()
                for chunk in file.chunks(stop=partial.size):
                    self._job.check()
                    digest.update(chunk)
                if digest.hexdigest() == answers[hashes].get(file.partial):
                    self._digests[file], self._arrived[file] = digest, partial.size

    def send_large(self) -> None:
        streams = Job()
        with ThreadPoolExecutor(_STREAMS) as pool, self._job.on_cancel(streams.cancel):
            try:
                results_of([pool.submit(self._stream, file, streams) for file in self._large])
            except KeyboardInterrupt:
                self._job.cancel()  # A stream may be waiting for a download, which knows only this job.
                raise
            finally:
                streams.cancel()

    def send_small(self) -> None:
        """Send the small files in tar archives, straight to their destinations."""
        for bundle in _bundles(self._small):
            self._count(0)
            names = tuple(posixpath.relpath(file.destination, self._device.root) for file in bundle)
            archive = _tar(dict(zip(names, bundle, strict=True)))
            chunks = (archive[at : at + _CHUNK_BYTES] for at in range(0, len(archive), _CHUNK_BYTES))
            if self._device.send(self._bundle, chunks, job=self._job) != hashlib.sha256(archive).hexdigest():
                raise Damaged(bundle[0].source.name)
            self._device.ask(Unpack(self._bundle, self._device.root, names), deadline=120, job=self._job).check()
            self._count(sum(file.size for file in bundle))

    def _stream(self, file: FileToSend, job: Job) -> None:
        job.check()
        start, whole = self._arrived[file], self._digests[file]
        rest = hashlib.sha256() if start else whole

        def chunks() -> Iterator[bytes]:
            for chunk in file.chunks(start):
                job.check()
                for digest in {whole, rest}:
                    digest.update(chunk)
                yield chunk
                self._count(len(chunk))

        try:
            received = self._device.send(file.partial, chunks(), append=start > 0, compress=file.compresses(), job=job)
        except Refused as refusal:
            if refusal.reason is not Reason.DAMAGED:
                raise
            raise Damaged(file.source.name) from refusal
        if received not in (None, rest.hexdigest()):
            raise Damaged(file.source.name)
        file.confirm(whole.hexdigest())

    def _count(self, count: int) -> None:
        with self._counting:
            self.sent_bytes += count
            self._job.report(self._label, self.sent_bytes, self._total)


def _bundles(to_send: Sequence[FileToSend]) -> Iterator[list[FileToSend]]:
    bundle: list[FileToSend] = []
    size = 0
    for file in to_send:
        bundle.append(file)
        size += file.size + 2 * tarfile.BLOCKSIZE
        if size >= _BUNDLE_BYTES or file is to_send[-1]:
            yield bundle
            bundle, size = [], 0


def _tar(members: dict[str, FileToSend]) -> bytes:
    archive = io.BytesIO()
    # Every toybox reads GNU's long names; older ones do not read all of PAX.
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar:
        for name, file in members.items():
            data = b"".join(file.chunks())
            file.confirm(hashlib.sha256(data).hexdigest())
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), int(time.time())
            member.mode = 0o755 if file.executable else 0o644
            tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()
