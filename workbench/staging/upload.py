"""Bytes over the cable: large files into drafts that can be resumed, small ones in bundles."""

import hashlib
import io
import posixpath
import tarfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from workbench.device.protocol import Device
from workbench.device.requests import ROOT, Hash, Remove, Stat, Unpack
from workbench.errors import WorkbenchError
from workbench.job import Job
from workbench.staging.diff import deadline_for
from workbench.staging.host_files import FileToSend
from workbench.staging.parallel import results_of
from workbench.staging.remote import PARTIAL, RemoteTree
from workbench.text import counted

_STREAMS = 3
"""While one file is being opened or confirmed, the others keep the cable full."""
_BUNDLE = f"{PARTIAL}/bundle.tar"
_BUNDLE_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 20


class Damaged(WorkbenchError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} was damaged on its way to the device, and was not staged",
            "Stage again. If it happens twice, try another cable or port.",
        )


class Upload:
    """Sends parcels, and fills in the hashes that were not known. No two large ones share a draft."""

    def __init__(self, device: Device, large: Sequence[FileToSend], small: Sequence[FileToSend], job: Job) -> None:
        self.sent_bytes = 0
        self._device, self._small, self._job = device, small, job
        self._large = sorted(large, key=lambda outgoing: -outgoing.size)
        self._digests = {outgoing: hashlib.sha256() for outgoing in large}
        self._arrived = dict.fromkeys(large, 0)
        to_send = (*large, *small)
        self._total = sum(outgoing.size for outgoing in to_send)
        self._label = f"Sending {to_send[0].source.name if len(to_send) == 1 else counted(len(to_send), 'file')}"
        self._counting = threading.Lock()

    def resume(self, held: RemoteTree) -> None:
        """Keep each earlier draft that is the start of its file."""
        begun = [outgoing for outgoing in self._large if outgoing.partial in held.entries]
        if begun:
            self._verify_drafts(begun)
        useless = [outgoing.partial for outgoing in begun if not self._arrived[outgoing]]
        useless += [path for path in held.entries if path.startswith(_BUNDLE)]
        if useless:
            self._device.ask(Remove(tuple(useless)), job=self._job).check()
        self._total -= sum(self._arrived.values())

    def _verify_drafts(self, begun: list[FileToSend]) -> None:
        self._job.report("Checking what arrived before")
        stats = {outgoing: Stat(outgoing.partial, settle=True) for outgoing in begun}
        hashes = Hash(tuple(outgoing.partial for outgoing in begun))
        deadline = deadline_for(sum(outgoing.size for outgoing in begun))
        answers = self._device.ask(*stats.values(), hashes, deadline=deadline, job=self._job)
        for outgoing, stat in stats.items():
            if (partial := answers.get(stat)) and partial.size <= outgoing.size:
                digest = hashlib.sha256()
                for chunk in outgoing.chunks(stop=partial.size):
                    self._job.check()
                    digest.update(chunk)
                if digest.hexdigest() == answers[hashes].get(outgoing.partial):
                    self._digests[outgoing], self._arrived[outgoing] = digest, partial.size

    def send_large(self) -> None:
        streams = Job()
        with ThreadPoolExecutor(_STREAMS) as pool, self._job.on_cancel(streams.cancel):
            try:
                results_of([pool.submit(self._stream, outgoing, streams) for outgoing in self._large])
            finally:
                streams.cancel()

    def send_small(self) -> None:
        """These go straight to their destinations."""
        for bundle in _bundles(self._small):
            self._count(0)
            names = tuple(posixpath.relpath(outgoing.destination, ROOT) for outgoing in bundle)
            archive = _tar(dict(zip(names, bundle, strict=True)))
            chunks = (archive[at : at + _CHUNK_BYTES] for at in range(0, len(archive), _CHUNK_BYTES))
            if self._device.send(_BUNDLE, chunks, job=self._job) != hashlib.sha256(archive).hexdigest():
                raise Damaged(bundle[0].source.name)
            self._device.ask(Unpack(_BUNDLE, ROOT, names), deadline=120, job=self._job).check()
            self._count(sum(outgoing.size for outgoing in bundle))

    def _stream(self, outgoing: FileToSend, job: Job) -> None:
        job.check()
        start, whole = self._arrived[outgoing], self._digests[outgoing]
        rest = hashlib.sha256() if start else whole

        def chunks() -> Iterator[bytes]:
            for chunk in outgoing.chunks(start):
                job.check()
                for digest in {whole, rest}:
                    digest.update(chunk)
                yield chunk
                self._count(len(chunk))

        if self._device.send(outgoing.partial, chunks(), append=start > 0, job=job) != rest.hexdigest():
            raise Damaged(outgoing.source.name)
        outgoing.sha256 = whole.hexdigest()

    def _count(self, count: int) -> None:
        with self._counting:
            self.sent_bytes += count
            self._job.report(self._label, self.sent_bytes, self._total)


def _bundles(to_send: Sequence[FileToSend]) -> Iterator[list[FileToSend]]:
    bundle: list[FileToSend] = []
    size = 0
    for outgoing in to_send:
        bundle.append(outgoing)
        size += outgoing.size + 2 * tarfile.BLOCKSIZE
        if size >= _BUNDLE_BYTES or outgoing is to_send[-1]:
            yield bundle
            bundle, size = [], 0


def _tar(members: dict[str, FileToSend]) -> bytes:
    archive = io.BytesIO()
    # Every toybox reads GNU's long names; older ones do not read all of PAX.
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar:
        for name, outgoing in members.items():
            data = b"".join(outgoing.chunks())
            outgoing.sha256 = hashlib.sha256(data).hexdigest()
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), int(time.time())
            member.mode = 0o755 if outgoing.executable else 0o644
            tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()
