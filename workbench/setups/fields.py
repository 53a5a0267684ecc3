"""From what a person typed, in flags, a form or workbench.toml, to a Setup, and back."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from workbench.errors import BadInput
from workbench.setups.location import HubModel, Location, Release, parse_prefixed
from workbench.setups.setup import Backend, Setup
from workbench.text import nearest

KEYS = tuple(field.name for field in dataclasses.fields(Setup) if field.name != "name")

_LIMITS: dict[str, tuple[Callable[[Any], object], str]] = {
    "name": (re.compile(r"\w[\w.-]{0,63}").fullmatch, "up to 64 letters, digits, dots and dashes"),
    "htp_arch": (re.compile(r"v[0-9]{2}").fullmatch, "an arch such as v68"),
    "cpu_mask": (re.compile(r"0x0*[1-9a-f][0-9a-f]*").fullmatch, "a mask in hex, such as 0xf0"),
    "threads": (lambda count: 1 <= count <= 1024, "a number from 1 to 1024"),
    "context": (lambda count: 1 <= count < 2**31, "a positive number"),
    "max_tokens": (lambda count: 1 <= count < 2**31, "a positive number"),
    "top_k": (lambda count: 1 <= count < 2**31, "a positive number"),
    "temperature": (lambda value: 0 <= value <= 100, "a number from 0 to 100"),
    "top_p": (lambda value: 0 < value <= 1, "a number above 0, up to 1"),
    "seed": (lambda value: 0 <= value < 2**32, "a number from 0 to 4294967295"),
    "env": (lambda env: all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", n) for n in env), "variables' names"),
}


def key_for(typed: str) -> str:
    return typed.strip().lower().replace("-", "_")


def make_setup(fields: Mapping[str, Any], folder: Path, name: str | None = None) -> Setup:
    """Relative paths start at `folder`. A BadInput names the key at fault."""
    values = read_fields(fields, folder)
    for key, example in (("runtime", "a llama.cpp package or PowerServe build"), ("model", "a model")):
        if key not in values:
            raise BadInput(f"{key} is missing", f"Give the path of {example}.")
    return Setup(name=_checked("name", name) if name else None, **values)


def read_fields(fields: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Checked values by Setup's field names. What is empty is left out."""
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
                raise BadInput(f"{key} cannot be {value!r}", f"{error}.") from error
            values[key] = _located(key, _checked(key, value), folder)
    return values


def split_variables(settings: Iterable[str]) -> dict[str, str]:
    variables = {}
    for setting in settings:
        name, equals, variables[name] = setting.partition("=")
        if not equals:
            raise BadInput(f"env cannot be {setting!r}", "It takes NAME=VALUE.")
    return variables


def written_fields(setup: Setup, folder: Path) -> dict[str, Any]:
    """What differs from the defaults, with paths as they would serve on a colleague's machine."""
    blank = Setup()
    fields = {key: value for key in KEYS if (value := getattr(setup, key)) != getattr(blank, key)}
    for key in fields.keys() & {"runtime", "model", "draft_model"}:
        fields[key] = _portable(fields[key], folder)
    if setup.libs:
        fields["libs"] = [_portable(path, folder) for path in setup.libs]
    return {
        key: list(value) if isinstance(value, tuple) else msgspec.to_builtins(value) for key, value in fields.items()
    }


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
    if key in _LIMITS and not _LIMITS[key][0](value):
        raise BadInput(f"{key} cannot be {value!r}", f"It takes {_LIMITS[key][1]}.")
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else [value]
    if any("\0" in str(part) for part in parts):
        raise BadInput(f"{key} holds a NUL character", "Remove it.")
    return value


def _located(key: str, value: Any, folder: Path) -> Any:
    if key == "libs":
        return tuple(_path(text, folder) for text in value)
    if key not in ("runtime", "model", "draft_model"):
        return value
    location = parse_prefixed(value) or _path(value, folder)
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
