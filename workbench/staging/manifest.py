"""The record, kept on the device, of what each staged file held when it was last verified.

It only saves work: a file whose stamp is not in it is hashed again. So a damaged one is an empty one.
"""

from collections.abc import Mapping

import msgspec

from workbench.device.requests import ROOT
from workbench.errors import WorkbenchError

PATH = f"{ROOT}/manifest.json"
VERSION = 1


class Record(msgspec.Struct, frozen=True):
    sha256: str
    """Empty for a link to a file that was on the device already."""
    stamp: str
    origin: str
    """A digest of the source's path, size and times, so that an unchanged source is not read again."""


class _Versioned(msgspec.Struct):
    version: int


class _Manifest(_Versioned):
    files: dict[str, Record]
    """By path below ROOT."""


def parse(data: bytes) -> dict[str, Record]:
    """By absolute path."""
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).version) > VERSION:
            raise WorkbenchError(
                f"A newer Workbench staged this device (manifest format {version}; this one reads {VERSION})",
                "Upgrade Workbench, or start afresh with `workbench clean --all`.",
            )
        files = msgspec.json.decode(data, type=_Manifest).files
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {}
    return {f"{ROOT}/{path}": record for path, record in files.items()}


def dump(records: Mapping[str, Record]) -> bytes:
    files = {path.removeprefix(f"{ROOT}/"): records[path] for path in sorted(records)}
    return msgspec.json.encode(_Manifest(VERSION, files))
