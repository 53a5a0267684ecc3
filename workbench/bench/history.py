"""Past runs on real devices: one JSON object a line, oldest first. No prompt or answer is kept."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from workbench import storage
from workbench.bench.records import VERSION, Run, Versioned, summarise
from workbench.errors import WorkbenchError
from workbench.runtimes.events import Outcome

_LOCK_SECONDS = 10
_SEARCHED = ("device", "soc", "setup", "label", "runtime", "build", "model", "tensor_type", "backend", "kind")


def path() -> Path:
    return storage.data_folder() / "history.jsonl"


def record(outcome: Outcome) -> bool:
    """Add one generation to the history, unless it failed or was simulated. Says whether it was added."""
    return keep(summarise([outcome], "run"))


def keep(*runs: Run) -> bool:
    """Add to the history those runs that have a speed, and say whether any was added.

    A full disk does not raise, since the answer matters more than its record.
    """
    lines = [msgspec.json.encode(run).decode() for run in runs if run.decode_tps]
    if lines:
        with suppress(OSError):
            path().parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path().with_suffix(".lock"), timeout=_LOCK_SECONDS):
                storage.write_whole(path(), "\n".join([*_lines(), *lines, ""]).encode())
            return True
    return False


class History(msgspec.Struct, frozen=True):
    runs: list[Run]
    unreadable: list[int]
    """The numbers of lines that are not runs. They stay in the file."""


def load() -> History:
    history = History([], [])
    for number, line in enumerate(_lines(), 1):
        try:
            if (version := msgspec.json.decode(line, type=Versioned).version) > VERSION:
                raise WorkbenchError(
                    f"{path()} has runs from a newer Workbench (format {version}; this one reads {VERSION})",
                    "Upgrade Workbench. The file has not been changed.",
                )
            history.runs.append(msgspec.json.decode(line, type=Run))
        except (msgspec.DecodeError, RecursionError):
            if line.strip():
                history.unreadable.append(number)
    return history


def matching(runs: Iterable[Run], words: Iterable[str]) -> list[Run]:
    """Return the runs that have every word somewhere in their names, in any letter case."""
    wanted = [word.casefold() for word in words]

    def names(run: Run) -> str:
        return "\n".join(getattr(run, field) or "" for field in _SEARCHED).casefold()

    return [run for run in runs if all(word in names(run) for word in wanted)]


def pooled(runs: Iterable[Run]) -> list[list[Run]]:
    """Group the runs that measured the same thing. Each group is oldest first, and the latest group comes first."""
    groups: dict[object, list[Run]] = {}
    for run in runs:
        key = run.conditions
        groups[key] = groups.pop(key, [])
        groups[key].append(run)
    return list(reversed(groups.values()))


def _lines() -> list[str]:
    text = storage.decode(path().read_bytes()).rstrip() if path().exists() else ""
    # Not splitlines, which also breaks at characters that JSON leaves as they are.
    return text.split("\n") if text else []
