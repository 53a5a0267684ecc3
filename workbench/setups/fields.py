"""From what a person typed, in flags, a form or workbench.toml, to a Setup, and back."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from workbench import secrets
from workbench.errors import BadInput
from workbench.setups.location import HubModel, Location, Release, parse_prefixed
from workbench.setups.setup import Backend, Setup
from workbench.text import nearest

KEYS = tuple(field.name for field in dataclasses.fields(Setup) if field.name != "name")

LOCATION_KEYS = ("runtime", "model", "draft_model")

_TAKES = {
    "name": "up to 64 letters, digits, dots and dashes",
    "runtime": "a path, device:PATH or release:TAG, in quotes",
    "model": "a path, device:PATH or hf:ORG/REPO, in quotes",
    "draft_model": "a path, device:PATH or hf:ORG/REPO, in quotes",
    "backend": f"one of {', '.join(Backend)}",
    "libs": 'a list of paths, such as ["$QNN_SDK_ROOT"]',
    "env": 'variables\' names with their values, such as { NAME = "value" }',
    "args": 'a list of words, such as ["--no-warmup"]',
    "prompts": 'a list of texts, such as ["Hello"]',
    "htp_arch": "an arch such as v68",
    "fix_config": "true or false",
    "cpu_mask": "a mask in hex, such as 0xf0",
    "threads": "a whole number from 1 to 1024",
    "context": "a whole number above 0",
    "max_tokens": "a whole number above 0",
    "top_k": "a whole number above 0",
    "temperature": "a number from 0 to 100",
    "top_p": "a number above 0, up to 1",
    "seed": "a whole number from 0 to 4294967295",
}
_LIMITS: dict[str, Callable[[Any], object]] = {
    "name": re.compile(r"\w[\w.-]{0,63}").fullmatch,
    "htp_arch": re.compile(r"v[0-9]{2}").fullmatch,
    "cpu_mask": re.compile(r"0x0*[1-9a-f][0-9a-f]*").fullmatch,
    "threads": lambda count: 1 <= count <= 1024,
    "context": lambda count: 1 <= count < 2**31,
    "max_tokens": lambda count: 1 <= count < 2**31,
    "top_k": lambda count: 1 <= count < 2**31,
    "temperature": lambda value: 0 <= value <= 100,
    "top_p": lambda value: 0 < value <= 1,
    "seed": lambda value: 0 <= value < 2**32,
    "env": lambda env: all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in env),
}


def key_for(typed: str) -> str:
    return typed.strip().lower().replace("-", "_")


def make_setup(fields: Mapping[str, Any], folder: Path, name: str | None = None, *, saved: bool = False) -> Setup:
    """Check typed fields and make a Setup of them, as `read_fields` does. A BadInput names the key at fault."""
    return Setup(name=_checked("name", name) if name else None, **read_fields(fields, folder, saved=saved))


def read_fields(fields: Mapping[str, Any], folder: Path, *, saved: bool = False) -> dict[str, Any]:
    """Check typed fields, and return them by Setup's field names. What is empty is left out.

    Relative paths start at `folder`. Unless the fields come from a saved file, variables and runtime arguments
    that may be secrets are marked as such.
    """
    types = {field.name: field.type for field in dataclasses.fields(Setup)} | {
        "runtime": str,
        "model": str,
        "draft_model": str,
        "libs": list[str],
    }
    values: dict[str, Any] = {}
    for typed, value in fields.items():
        key = key_for(typed)
        if key not in KEYS:
            raise BadInput(f"{typed} is not a key of a setup", nearest(key, KEYS))
        if key in values:
            raise BadInput(f"{key} is given twice", "Keep one of them.")
        if value not in (None, "", (), [], {}):
            try:
                value = msgspec.convert(_tidied(key, value), types[key], strict=False)
            except msgspec.ValidationError as error:
                raise _wrong_value(key, value) from error
            values[key] = _located(key, _checked(key, value), folder)
    for key, mark in (("env", secrets.mark_env), ("args", secrets.mark_arguments)):
        if key in values and not saved:
            values[key] = mark(values[key])
    return values


def split_variables(settings: Iterable[str]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            # The text is not repeated, since it may be a key whose name was left out.
            raise BadInput("A value of env has no =", "It takes NAME=VALUE.")
        if variables.setdefault(name, value) != value:
            raise BadInput(f"env gives {name} two values", "Keep one of them.")
    return variables


def written_fields(setup: Setup, folder: Path, spellings: Mapping[Location, str] | None = None) -> dict[str, Any]:
    """Return what differs from the defaults, as plain values, with paths that serve on a colleague's machine too."""

    def plain(value: Any) -> Any:
        if isinstance(value, Location):
            return (spellings or {}).get(value) or _portable(value, folder)
        if isinstance(value, Mapping):
            return {name: str(text) for name, text in value.items()}
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return str(value) if isinstance(value, str) else value

    return {key: plain(value) for key in KEYS if (value := getattr(setup, key)) != getattr(Setup(), key)}


def read_location(text: str, folder: Path) -> Location:
    return parse_prefixed(text) or _path(text, folder)


def _wrong_value(key: str, value: Any) -> BadInput:
    shown = list(value) if isinstance(value, Mapping) else value  # A variable's value may be a secret.
    return BadInput(f"{key} cannot be {shown!r}", f"It takes {_TAKES[key]}.")


def _tidied(key: str, value: Any) -> Any:
    match key, value:
        case "backend", str():
            if value.strip().lower() not in list(Backend):
                raise BadInput(f"backend cannot be {value!r}", nearest(value, Backend))
            return value.strip().lower()
        case "htp_arch", str() | int():
            return "v" + str(value).strip().lower().removeprefix("v")
        case "cpu_mask", int():
            return hex(value)
        case "cpu_mask", str():
            return "0x" + value.strip().lower().removeprefix("0x")
        case "libs" | "prompts", str():
            return [value]
        case "args", list():
            return [str(word) if type(word) in (int, float) else word for word in value]
        case "env", dict():
            return {name: str(text) if type(text) in (int, float) else text for name, text in value.items()}
    return value


def _checked(key: str, value: Any) -> Any:
    if key in _LIMITS and not _LIMITS[key](value):
        raise _wrong_value(key, value)
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else [value]
    if any("\0" in str(part) for part in parts):
        raise BadInput(f"{key} holds a NUL character", "Remove it.")
    return value


def _located(key: str, value: Any, folder: Path) -> Any:
    if key == "libs":
        if prefixed := next(filter(parse_prefixed, value), None):
            raise BadInput(f"libs cannot be {prefixed!r}", "It takes folders, archives and files on this computer.")
        return tuple(_path(text, folder) for text in value)
    if key not in LOCATION_KEYS:
        return value
    location = read_location(value, folder)
    if isinstance(location, HubModel) and key == "runtime":
        raise BadInput(f"runtime cannot be {value!r}", "hf: names a model. For a runtime, write release:latest.")
    if isinstance(location, Release) and key != "runtime":
        raise BadInput(f"{key} cannot be {value!r}", "release: names a runtime. For a model, write hf:ORG/REPO.")
    return location


def _path(text: str, folder: Path) -> Path:
    # A name that exists as typed is never reinterpreted.
    if not os.path.lexists(folder / text):
        text = os.path.expanduser(os.path.expandvars(text.strip().replace("\\", "/")))  # noqa: PTH111
    return Path(os.path.normpath(folder / text))


def _portable(path: Location, folder: Path) -> str:
    if not isinstance(path, Path):
        return str(path)
    if path.is_relative_to(folder):
        return path.relative_to(folder).as_posix()
    if path.is_relative_to(Path.home()):
        return f"~/{path.relative_to(Path.home()).as_posix()}"
    return path.as_posix()
