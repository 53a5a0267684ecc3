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
from workbench.staging.host_files import Parcel
from workbench.staging.parallel import results_of
from workbench.staging.remote import DRAFTS, Holdings
from workbench.text import counted

_STREAMS = 3
"""While one file is being opened or confirmed, the others keep the cable full."""
_BUNDLE = f"{DRAFTS}/bundle.tar"
_BUNDLE_BYTES = 8 << 20
_CHUNK_BYTES = 1 << 20


class Damaged(WorkbenchError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} was damaged on its way to the device, and was not staged",
            "Stage again. If it happens twice, try another cable or port.",
        )


class Shipment:
    """Sends parcels, and fills in the hashes that were not known. No two large ones share a draft."""

    def __init__(self, device: Device, large: Sequence[Parcel], small: Sequence[Parcel], job: Job) -> None:
        self.sent_bytes = 0
        self._device, self._small, self._job = device, small, job
        self._large = sorted(large, key=lambda parcel: -parcel.size)
        self._digests = {parcel: hashlib.sha256() for parcel in large}
        self._arrived = dict.fromkeys(large, 0)
        parcels = (*large, *small)
        self._total = sum(parcel.size for parcel in parcels)
        self._label = f"Sending {parcels[0].source.name if len(parcels) == 1 else counted(len(parcels), 'file')}"
        self._counting = threading.Lock()

    def resume(self, held: Holdings) -> None:
        """Keep each earlier draft that is the start of its file."""
        begun = [parcel for parcel in self._large if parcel.draft in held.entries]
        if begun:
            self._verify_drafts(begun)
        useless = [parcel.draft for parcel in begun if not self._arrived[parcel]]
        useless += [path for path in held.entries if path.startswith(_BUNDLE)]
        if useless:
            self._device.ask(Remove(tuple(useless)), job=self._job).check()
        self._total -= sum(self._arrived.values())

    def _verify_drafts(self, begun: list[Parcel]) -> None:
        self._job.report("Checking what arrived before")
        stats = {parcel: Stat(parcel.draft, settle=True) for parcel in begun}
        hashes = Hash(tuple(parcel.draft for parcel in begun))
        deadline = deadline_for(sum(parcel.size for parcel in begun))
        answers = self._device.ask(*stats.values(), hashes, deadline=deadline, job=self._job)
        for parcel, stat in stats.items():
            if (draft := answers.get(stat)) and draft.size <= parcel.size:
                digest = hashlib.sha256()
                for chunk in parcel.chunks(stop=draft.size):
                    self._job.check()
                    digest.update(chunk)
                if digest.hexdigest() == answers[hashes].get(parcel.draft):
                    self._digests[parcel], self._arrived[parcel] = digest, draft.size

    def send_large(self) -> None:
        streams = Job()
        with ThreadPoolExecutor(_STREAMS) as pool, self._job.on_cancel(streams.cancel):
            try:
                results_of([pool.submit(self._stream, parcel, streams) for parcel in self._large])
            finally:
                streams.cancel()

    def send_small(self) -> None:
        """These go straight to their destinations."""
        for bundle in _bundles(self._small):
            self._count(0)
            names = tuple(posixpath.relpath(parcel.destination, ROOT) for parcel in bundle)
            archive = _tar(dict(zip(names, bundle, strict=True)))
            chunks = (archive[at : at + _CHUNK_BYTES] for at in range(0, len(archive), _CHUNK_BYTES))
            if self._device.send(_BUNDLE, chunks, job=self._job) != hashlib.sha256(archive).hexdigest():
                raise Damaged(bundle[0].source.name)
            self._device.ask(Unpack(_BUNDLE, ROOT, names), deadline=120, job=self._job).check()
            self._count(sum(parcel.size for parcel in bundle))

    def _stream(self, parcel: Parcel, job: Job) -> None:
        job.check()
        start, whole = self._arrived[parcel], self._digests[parcel]
        rest = hashlib.sha256() if start else whole

        def chunks() -> Iterator[bytes]:
            for chunk in parcel.chunks(start):
                job.check()
                for digest in {whole, rest}:
                    digest.update(chunk)
                yield chunk
                self._count(len(chunk))

        if self._device.send(parcel.draft, chunks(), append=start > 0, job=job) != rest.hexdigest():
            raise Damaged(parcel.source.name)
        parcel.sha256 = whole.hexdigest()

    def _count(self, count: int) -> None:
        with self._counting:
            self.sent_bytes += count
            self._job.report(self._label, self.sent_bytes, self._total)


def _bundles(parcels: Sequence[Parcel]) -> Iterator[list[Parcel]]:
    bundle: list[Parcel] = []
    size = 0
    for parcel in parcels:
        bundle.append(parcel)
        size += parcel.size + 2 * tarfile.BLOCKSIZE
        if size >= _BUNDLE_BYTES or parcel is parcels[-1]:
            yield bundle
            bundle, size = [], 0


def _tar(members: dict[str, Parcel]) -> bytes:
    archive = io.BytesIO()
    # Every toybox reads GNU's long names; older ones do not read all of PAX.
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar:
        for name, parcel in members.items():
            data = b"".join(parcel.chunks())
            parcel.sha256 = hashlib.sha256(data).hexdigest()
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), int(time.time())
            member.mode = 0o755 if parcel.executable else 0o644
            tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()
