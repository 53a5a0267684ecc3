"""Files on the host: where Workbench keeps its own, and how files are read and replaced."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Literal

import webencodings

from workbench.errors import BadInput


def cache_folder() -> Path:
    """Return the folder for what can be made again. It is not created until something is written."""
    return _own_folder("cache")


def data_folder() -> Path:
    """Return the folder for what the user would miss, such as the history of runs."""
    return _own_folder("data")


def _own_folder(kind: Literal["cache", "data"]) -> Path:
    if home := os.environ.get("WORKBENCH_HOME"):
        return Path(home, kind)
    from platformdirs import PlatformDirs  # It is slow to import, and `diagnose` needs no folder.

    folders = PlatformDirs("workbench", appauthor=False)
    return folders.user_cache_path if kind == "cache" else folders.user_data_path


def asset(name: str) -> Path:
    return Path(import_module("workbench.assets").__path__[0], name)


def decode(data: bytes, errors: str = "replace") -> str:
    """Text as people save it: UTF-8, or what its byte-order mark says."""
    return webencodings.decode(data, "utf-8", errors)[0]


def refuse_to_replace(output: Path, inputs: Iterable[Path | str]) -> None:
    """Raise BadInput if a command's output file is one of its inputs, by any name or link, or as stdin ("-")."""
    for path in inputs:
        with suppress(OSError, ValueError):
            source = os.fstat(sys.stdin.fileno()) if path == "-" else Path(path).stat()
            if os.path.samestat(source, output.stat()):
                raise BadInput(f"The output would replace its own input, {output}", "Give the output another name.")


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file so that a crash or a full disk leaves the old contents or the new, never a part."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
