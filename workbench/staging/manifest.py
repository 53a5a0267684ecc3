"""The record, kept on the device, of the files that Workbench staged, and of what each held when it was verified.

A file that is not in it is hashed before it is trusted, and is never deleted unasked. So a damaged manifest can be
read as an empty one.
"""

import msgspec

from workbench.errors import WorkbenchError

NAME = "manifest.json"
VERSION = 1


class Record(msgspec.Struct, frozen=True):
    sha256: str
    """Empty for a link to a file that was on the device already."""
    stamp: str
    origin: str
    """A digest of the source's identity, so that an unchanged source is not read again. For a link, its target."""


PLACING = Record("", "placing", "")
"""Recorded before a file is put in place, so that it is known for Workbench's even if staging is interrupted."""


class _Versioned(msgspec.Struct):
    version: int


class Manifest(_Versioned, omit_defaults=True):
    """Its paths are absolute in memory, and relative to the work folder in the file."""

    files: dict[str, Record]
    names: dict[str, str] = {}
    """The name of each saved setup whose folder is called something else, by that folder."""


def parse(data: bytes, root: str) -> Manifest:
    """Read a manifest. Raises WorkbenchError for that of a newer release."""
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).version) > VERSION:
            raise WorkbenchError(
                f"A newer Workbench staged this device (manifest format {version}; this one reads {VERSION})",
                "Upgrade Workbench, or start afresh with `workbench clean --all --results`.",
            )
        stored = msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return Manifest(VERSION, {})
    files = {f"{root}/{path}": record for path, record in stored.files.items()}
    return Manifest(VERSION, files, {f"{root}/{path}": name for path, name in stored.names.items()})


def dump(root: str, files: dict[str, Record], names: dict[str, str]) -> bytes:
    records = {path.removeprefix(f"{root}/"): files[path] for path in sorted(files)}
    return msgspec.json.encode(
        Manifest(VERSION, records, {path.removeprefix(f"{root}/"): name for path, name in names.items()})
    )
