"""The setups that a sweep is made of."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.errors import BadInput
from workbench.setups.fields import read_fields

MOST_COMBINATIONS = 200


def combinations(setups: Sequence[Mapping[str, Any]], choices: Mapping[str, Sequence[object]]) -> list[dict[str, Any]]:
    """Lay every combination of some typed values over each setup. Setups come and go as Setup's keywords."""
    values = {key: list(dict.fromkeys(_read(key, value) for value in typed)) for key, typed in choices.items() if typed}
    check_count(len(setups) * math.prod(map(len, values.values())))
    chosen = [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]
    return [{**setup, **each} for setup in setups for each in chosen]


def check_count(count: int) -> None:
    if count > MOST_COMBINATIONS:
        raise BadInput(f"That makes {count:,} combinations", f"One bench takes up to {MOST_COMBINATIONS}.")


def _read(key: str, typed: object) -> object:
    if typed == "":
        raise BadInput(f"--{key} is empty", "If it came from a variable, check that it is set.")
    return read_fields({key: typed}, Path.cwd())[key]
