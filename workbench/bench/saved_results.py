"""Reading back the output of `bench --json`, as a baseline or as one side of a comparison."""

from pathlib import Path
from typing import Any

import msgspec

from workbench import storage
from workbench.bench.records import Run
from workbench.errors import BadInput
from workbench.text import size

LARGEST_FILE = 20_000_000
_HOW = "Make one with `workbench bench SETUP --json > FILE`."
_UNNAMED = {"time": "2000-01-01T00:00:00Z", "kind": "bench", "device": "", "runtime": "", "model": "", "backend": ""}
"""Version 0.1's `bench --json` did not say what it had measured."""


def read_results(path: Path | str) -> list[Run]:
    """Read the output of `bench --json`, leaving out what has no speeds. Raises BadInput or OSError."""
    with Path(path).open("rb") as file:
        data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise BadInput(f"{path} is larger than {size(LARGEST_FILE)}", "That is the limit for a baseline.")
    if not data.strip():
        raise BadInput(f"{path} is empty", f"A shell empties a file that output is sent to, before it is read. {_HOW}")
    try:
        found = msgspec.json.decode(storage.decode(data), type=dict[str, Any] | list[dict[str, Any]])
        entries = found if isinstance(found, list) else [found]
        measured = [entry for entry in entries if entry.get("decode_tps") is not None and not entry.get("simulated")]
        runs = [msgspec.convert(_as_record(entry), Run, strict=False) for entry in measured]
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not the output of `bench --json`: {error}", _HOW) from error
    if not runs:
        simulated = any(entry.get("simulated") for entry in entries)
        reason = "is from a simulated device, which has no speeds" if simulated else "has no decode_tps"
        raise BadInput(f"{path} {reason}", _HOW)
    return runs


def _as_record(entry: dict[str, Any]) -> dict[str, Any]:
    record = _UNNAMED | entry
    match entry.get("runs"):
        case [*_, {"prompt_tokens": prompt_tokens, "generated_tokens": generated_tokens}]:
            # Version 0.1 gave the counts only with each run.
            return {"prompt_tokens": prompt_tokens, "generated_tokens": generated_tokens} | record
    return record
