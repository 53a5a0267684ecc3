"""What has been downloaded to this computer, and removing it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from workbench.artifacts.source import HostFolder
from workbench.downloads import hub
from workbench.downloads.download import Download
from workbench.downloads.sites import Sites
from workbench.errors import BadInput
from workbench.text import nearest


@dataclass(frozen=True)
class Stored:
    name: str
    kind: Literal["runtime", "model", "unpacked archive"]
    path: Path
    bytes: int
    complete: bool = True
    parts: Sequence[Download] = field(default=(), repr=False)


def list_stored(sites: Sites) -> list[Stored]:
    """List the runtimes, the unpacked archives, and the models of each repository that Workbench has looked up."""
    stored = [
        Stored(path.name, "runtime", path, bytes_in(path), complete=path.is_dir())
        for path in sorted((sites.folder / "runtimes").glob("[!.]*"))
    ]
    for path in sorted((sites.folder / "unpacked").glob("*")):
        stored.append(Stored(path.name, "unpacked archive", path, bytes_in(path)))
    for listing in hub.saved_listings(sites):
        for model, parts in hub.models_in(listing, sites):
            if arrived := sum(part.arrived for part in parts):
                complete = all(part.done for part in parts)
                stored.append(Stored(str(model), "model", parts[0].path, arrived, complete, parts))
        stored += other_versions(listing, sites)
    return stored


def other_versions(listing: hub.Listing, sites: Sites) -> list[Stored]:
    """List a repository's models at other commits, but for those that are here at the current one, unchanged."""
    current = {part.blob for _, parts in hub.models_in(listing, sites) for part in parts if part.done}
    return [
        Stored(f"{model}@{other.commit[:7]}", "model", parts[0].path, sum(part.size for part in parts), True, parts)
        for other in hub.other_commits(listing, sites)
        for model, parts in hub.models_in(other, sites)
        if not current.issuperset(part.blob for part in parts)
    ]


def remove(names: Sequence[str], sites: Sites) -> list[Stored]:
    """Delete the downloads with exactly these names. Each is returned with the bytes that it freed.

    If one is unknown, nothing is deleted.
    """
    stored = {each.name: each for each in list_stored(sites)}
    for name in names:
        if name not in stored:
            raise BadInput(f"There is no download named {name}", nearest(name, stored) or "There are none.")
    chosen = [stored[name] for name in dict.fromkeys(names)]
    for number, each in enumerate(chosen):
        if each.kind == "model":
            for part in each.parts:
                _remove_part(part)
            chosen[number] = replace(each, bytes=each.bytes - sum(p.size for p in each.parts if p.blob.is_file()))
        elif each.path.is_dir():
            shutil.rmtree(each.path)
        else:
            each.path.unlink()
    return chosen


def _remove_part(part: Download) -> None:
    part.discard_partial()
    part.path.unlink(missing_ok=True)
    # Another tool may use the same bytes under another commit.
    links = (part.blob.parent.parent / "snapshots").rglob("*")
    if all(link.resolve() != part.blob.resolve() for link in links):
        part.blob.unlink(missing_ok=True)


def bytes_in(path: Path) -> int:
    """A file with several names counts once."""
    files = [Path(file.path) for file in HostFolder(path).walk()] if path.is_dir() else [path]
    return sum({status.st_ino: status.st_size for status in map(Path.stat, files)}.values())
