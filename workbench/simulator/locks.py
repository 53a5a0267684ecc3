"""A simulated device's shared and exclusive locks, which hold between processes on this host."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


class Locks:
    """Each holder locks a file of its own, and leaves its name beside it. An exclusive holder's name is empty."""

    def __init__(self, home: Path) -> None:
        self._home = home

    @contextmanager
    def holding(self, folder: str, user: str | None) -> Iterator[bool]:
        with ExitStack() as stack:
            with self._guarded(folder) as place:
                others = _names(place)
                free = all(others) if user else not others
                if free:
                    own = place / f"{secrets.token_hex(8)}.name"
                    stack.enter_context(FileLock(own.with_suffix(".lock"), thread_local=False))
                    own.write_text(user or "", encoding="utf-8")
            yield free

    def users(self, folder: str) -> list[str]:
        with self._guarded(folder) as place:
            return sorted(set(filter(None, _names(place))))

    @contextmanager
    def _guarded(self, folder: str) -> Iterator[Path]:
        place = self._home / hashlib.sha256(folder.encode()).hexdigest()[:16]
        place.mkdir(parents=True, exist_ok=True)
        with FileLock(place / "guard"):
            yield place


def _names(place: Path) -> list[str]:
    """The names of the holders. The files of those who have let go are removed."""
    names = []
    for note in list(place.glob("*.name")):
        try:
            FileLock(note.with_suffix(".lock"), blocking=False).acquire().lock.release()
        except Timeout:
            names.append(note.read_text(encoding="utf-8"))
        else:
            note.unlink()
            note.with_suffix(".lock").unlink(missing_ok=True)
    return names
