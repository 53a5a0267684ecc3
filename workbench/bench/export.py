"""History as CSV."""

import csv
import io
from collections.abc import Iterable

import msgspec

from workbench.bench.history import Run
from workbench.text import sanitize

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(runs: Iterable[Run]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, Run.__struct_fields__, lineterminator="\n")
    writer.writeheader()
    for run in runs:
        fields = msgspec.to_builtins(run) | {"warnings": " ".join(run.warnings)}
        writer.writerow({name: _as_text(v) if isinstance(v, str) else v for name, v in fields.items()})
    return text.getvalue()


def _as_text(value: str) -> str:
    """A spreadsheet would run a device or model name that looks like a formula."""
    value = sanitize(value)
    return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
