"""workbench.toml: setups by name, to be shared through git."""

import tomllib
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from workbench import storage
from workbench.errors import BadInput
from workbench.setups.fields import KEYS, LOCATION_KEYS, key_for, make_setup, read_fields, read_location, written_fields
from workbench.setups.location import Location
from workbench.setups.setup import Setup
from workbench.text import nearest, size

NAME = "workbench.toml"
VERSION = 1
_LARGEST = 2_000_000


def find_file(folder: Path) -> Path:
    """The nearest one in this folder or above it; if there is none, where a new one would go."""
    return next((each / NAME for each in (folder, *folder.parents) if (each / NAME).is_file()), folder / NAME)


def load(path: Path) -> dict[str, Setup]:
    return _setups(path, _text(path))


def _setups(path: Path, text: str) -> dict[str, Setup]:
    setups = {}
    for name, fields in _tables(path, text).items():
        try:
            if not isinstance(fields, dict):
                raise BadInput("this is not a table", "Put a setup's keys under a line such as [setups.my-model].")
            if parts := [key for key, value in fields.items() if isinstance(value, dict) and key[:1].isdigit()]:
                raise BadInput("a name with a dot needs quotes", f'Write [setups."{name}.{parts[0]}"].')
            setups[name] = make_setup(fields, path.parent, name, saved=True)
        except BadInput as error:
            raise BadInput(f"{path}, setups.{name}: {error.title}", error.remedy) from error
    return setups


def save(path: Path, setup: Setup, before: Setup | None = None) -> Setup:
    """Merge a setup into the file as it is now, and return the setup as the file then has it.

    Only what differs from `before`, the setup as its user opened it, is written. Keys that someone else has changed
    since then stay, as do comments and the spelling of each value that did not change.
    """
    import tomlkit
    from filelock import FileLock

    folder = path.parent
    make_setup(written_fields(setup, folder), folder, setup.label)
    storage.cache_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(storage.cache_folder() / "setups.lock"):
        text = _text(path)
        current = _setups(path, text).get(setup.label)
        wanted = _merged(before, setup, current) if before and current else setup
        fields = written_fields(wanted, folder, _spellings(path, text))
        document = tomlkit.parse(text.replace("\r\n", "\n") or f"version = {VERSION}\n")
        sections = [key for key in document if key_for(key) == "setups"] or ["setups"]
        section = next((key for key in sections if setup.label in document.get(key, ())), sections[0])
        table = document.setdefault(section, tomlkit.table(is_super_table=True)).setdefault(setup.label, {})
        typed_keys = {key_for(typed): typed for typed in table}
        for key in KEYS:
            if getattr(wanted, key) != getattr(current or Setup(), key):
                _write_value(table, typed_keys.get(key, key), fields.get(key), folder)
        changed = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
        saved = _setups(path, changed)[setup.label]
        if changed != text:
            storage.write_whole(path, changed.encode())
        return saved


def _merged(before: Setup, after: Setup, current: Setup) -> Setup:
    """Apply to `current` the changes that lead from `before` to `after`."""
    changes = {key: getattr(after, key) for key in KEYS if getattr(after, key) != getattr(before, key)}
    if "env" in changes:
        kept = {name: value for name, value in current.env.items() if name in after.env or name not in before.env}
        changes["env"] = kept | {name: value for name, value in after.env.items() if before.env.get(name) != value}
    for key in changes.keys() & {"libs", "prompts"}:
        old, new, now = (getattr(setup, key) for setup in (before, after, current))
        ours = [item for item in new if item in now or item not in old]
        changes[key] = (*ours, *(item for item in now if item not in old and item not in new))
    if "args" in changes and current.args[: len(before.args)] == before.args:
        changes["args"] += current.args[len(before.args) :]
    return replace(current, **changes)


def _write_value(table: Any, key: str, value: Any, folder: Path) -> None:
    """Set one key of a tomlkit table. Lists and tables change in place, so that their items keep their comments."""
    old = table.get(key)
    if value is None:
        del table[key]
    elif isinstance(old, list):

        def meaning(item: object) -> Any:
            return read_fields({key: [item]}, folder, saved=True)[key_for(key)]

        matcher = SequenceMatcher(None, [*map(meaning, table.unwrap()[key])], [*map(meaning, value)], autojunk=False)
        for change, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
            if change != "equal":
                for index in reversed(range(start, end)):
                    del old[index]
                for item in reversed(value[new_start:new_end]):
                    old.insert(start, item)
    elif isinstance(old, dict):
        for name in old.keys() - value.keys():
            del old[name]
        old.update({name: text for name, text in value.items() if name not in old or str(old[name]) != text})
    else:
        table[key] = value


def _spellings(path: Path, text: str) -> dict[Location, str]:
    """Find how the file writes each location, such as "$QNN_SDK_ROOT", so that a new key can write it alike."""
    spellings = {}
    for fields in _tables(path, text).values():
        for key, value in fields.items():
            if key_for(key) in ("libs", *LOCATION_KEYS):
                for typed in filter(None, value if isinstance(value, list) else [value]):
                    spellings[read_location(typed, path.parent)] = typed
    return spellings


def _text(path: Path) -> str:
    if not path.exists():
        return ""
    if path.stat().st_size > _LARGEST:
        raise BadInput(f"{path} is larger than {size(_LARGEST)}", "That is the limit for a file of setups.")
    try:
        return storage.decode(path.read_bytes(), "strict")
    except UnicodeError as error:
        raise BadInput(f"{path} is not UTF-8 text", "Open it in an editor, and save it as UTF-8.") from error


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
