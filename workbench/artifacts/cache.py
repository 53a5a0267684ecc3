"""What was learnt from files before, kept on disk by each file's identity."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from workbench import storage
from workbench.artifacts.kinds import Broken, Elf, Flaw, WindowsBinary
from workbench.artifacts.source import Source

T = TypeVar("T")
Found = Elf | WindowsBinary | Broken

_READERS = " ".join(sorted(str(module.stat().st_mtime_ns) for module in Path(__file__).parent.glob("*.py")))
"""Part of every key, so that another release of Workbench reads the files again."""
_KINDS: dict[str, type[Found]] = {kind.__name__: kind for kind in (Elf, WindowsBinary, Broken)}
_Records = dict[bytes, tuple[str, bytes] | None]


class ScanCache:
    """What each file of one place was found to be. It keeps only the latest scan's files, so it does not grow."""

    def __init__(self, place: str) -> None:
        self._path = storage.cache_folder() / "scans" / f"{_digest(place).hex()}.msgpack"
        self._earlier: _Records = {}
        self._met: _Records = {}
        with suppress(OSError, msgspec.DecodeError):
            self._earlier = msgspec.msgpack.decode(self._path.read_bytes(), type=_Records)

    def recall(self, source: Source) -> Found | None:
        """Return what a file was, or None if it is no program or library. Raises KeyError if it must be read."""
        key = _key(source)
        record = self._met[key] = self._earlier[key]
        if record is None:
            return None
        try:
            return msgspec.msgpack.decode(record[1], type=_KINDS[record[0]], dec_hook=lambda *_: source)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise KeyError(source) from error

    def remember(self, source: Source, found: Found | None) -> None:
        if isinstance(found, Broken) and found.flaw is Flaw.UNREADABLE:
            return  # Permissions may be mended without touching the file.
        encoded = msgspec.msgpack.encode(found, enc_hook=lambda source: 0)
        self._met[_key(source)] = (type(found).__name__, encoded) if found else None

    def save(self, *, complete: bool) -> None:
        """Write the cache. After a scan that was not complete, keep the earlier records too."""
        records = self._met if complete else self._earlier | self._met
        if records != self._earlier:
            with suppress(OSError):  # A full or read-only cache folder only costs time.
                storage.write_whole(self._path, msgspec.msgpack.encode(records))


def remembered(question: str, sources: Sequence[Source], kind: type[T], work_out: Callable[[], T]) -> T:
    """Return the cached answer to a question about some files, or work it out if one of them has changed.

    A Source inside the answer must be the first of `sources`.
    """
    path = storage.cache_folder() / "answers" / _digest(" ".join([question, *map(str, sources)])).hex()
    keys = b"".join(map(_key, sources))
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        kept = path.read_bytes()
        if kept.startswith(keys):
            return msgspec.msgpack.decode(kept[len(keys) :], type=kind, dec_hook=lambda *_: sources[0])
    answer = work_out()
    with suppress(OSError, OverflowError):
        storage.write_whole(path, keys + msgspec.msgpack.encode(answer, enc_hook=lambda source: 0))
    return answer


def _key(source: Source) -> bytes:
    return _digest(source.identity + _READERS)


def _digest(name: str) -> bytes:
    return hashlib.blake2b(name.encode(errors="backslashreplace"), digest_size=12).digest()
