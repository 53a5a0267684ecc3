"""workbench.toml: setups by name, to be shared through git."""

import tomllib
from pathlib import Path
from typing import Any

from workbench import storage
from workbench.errors import BadInput
from workbench.setups.fields import key_for, make_setup, read_fields, written_fields
from workbench.setups.setup import Setup
from workbench.text import nearest, size

NAME = "workbench.toml"
VERSION = 1
_LARGEST = 2_000_000


def find_file(folder: Path) -> Path:
    """The nearest one in this folder or above it; if there is none, where a new one would go."""
    return next((each / NAME for each in (folder, *folder.parents) if (each / NAME).is_file()), folder / NAME)


def load(path: Path) -> dict[str, Setup]:
    setups = {}
    for name, fields in _tables(path, _text(path)).items():
        try:
            if not isinstance(fields, dict):
                raise BadInput("this is not a table", "Put a setup's keys under a line such as [setups.my-model].")
            if parts := [key for key, value in fields.items() if isinstance(value, dict) and key[:1].isdigit()]:
                raise BadInput("a name with a dot needs quotes", f'Write [setups."{name}.{parts[0]}"].')
            setups[name] = make_setup(fields, path.parent, name)
        except BadInput as error:
            raise BadInput(f"{path}, setups.{name}: {error.title}", error.remedy) from error
    return setups


def save(path: Path, setup: Setup) -> None:
    """Add or change one setup. Comments, and the spelling of values that did not change, stay."""
    import tomlkit
    from filelock import FileLock

    wanted = written_fields(setup, path.parent)
    make_setup(wanted, path.parent, setup.label)
    storage.cache_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(storage.cache_folder() / "setups.lock"):
        load(path)
        document = tomlkit.parse(_text(path) or f"version = {VERSION}\n")
        section = next((key for key in document if key_for(key) == "setups"), "setups")
        tables = document.setdefault(section, tomlkit.table(is_super_table=True))
        table = tables.setdefault(setup.label, {})
        for typed, value in table.unwrap().items():
            key = key_for(typed)
            if read_fields({key: value}, path.parent).get(key) == getattr(setup, key):
                wanted.pop(key, None)
            elif key in wanted:
                table[typed] = wanted.pop(key)
            else:
                del table[typed]
        table.update(wanted)
        storage.write_whole(path, tomlkit.dumps(document).encode())


def _text(path: Path) -> str:
    if not path.exists():
        return ""
    if path.stat().st_size > _LARGEST:
        raise BadInput(f"{path} is larger than {size(_LARGEST)}", "That is the limit for a file of setups.")
    return storage.decode(path.read_bytes())


def _tables(path: Path, text: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        remedy = "Text needs quotes, and a title or comment needs # before it. Put a Windows path in 'single quotes'."
        raise BadInput(f"{path} is not valid TOML: {error}", remedy) from error
    tables: dict[str, Any] = {}
    for key, value in sorted(document.items(), key=lambda item: key_for(item[0]) != "version"):
        match key_for(key), value:
            case "version", _:
                if str(value) != str(VERSION):
                    raise BadInput(f"{path} has format version {value}", "Upgrade Workbench to read it.")
            case "setups", dict():
                tables |= value
            case "setups", _:
                raise BadInput(f"{path}: setups is not a table", "Start each with a line such as [setups.my-model].")
            case _:
                raise BadInput(f"{path}: {key} is not a top-level key", nearest(key, ("setups", "version")))
    return tables
