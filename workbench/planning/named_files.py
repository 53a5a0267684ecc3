"""The files on this host that a program's arguments name, and where each goes on the device."""

import glob
import hashlib
import json
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench import storage
from workbench.artifacts.source import HostFile
from workbench.errors import BadInput

MOST_FILES = 10_000
LONGEST_CONFIG = 1 << 20
"""In bytes. A longer one is staged, but not searched for further names."""

_LIBRARY = re.compile(r"[\w+.-]+\.so(\.\d+)*")
_MODELS = ".gguf .bin .dlc .pte .ptd .onnx .tflite .model"
_CONFIGS = ".json .txt .yaml .yml .toml .ini .cfg .conf .jinja .gbnf"
_INPUTS = ".raw .npy .wav .png .jpg .jpeg"
_SUFFIXES = tuple(f"{_MODELS} {_CONFIGS} {_INPUTS}".split())
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/lib/", "/usr/lib/")
"""A path in these means the device's own file, even if this host has one too."""
_LAYOUT_FOLDERS = ("bin", "lib", "dsp")
_SEPARATORS = re.compile(r"(=|,|(?<=\.so):)")
_SPLIT_MODEL = re.compile(r"(.*)-\d{5}(-of-\d{5}\.gguf)")


@dataclass(frozen=True)
class NamedFiles:
    arguments: tuple[str, ...]
    """As the program gets them: each staged file is named by its path from the setup's folder."""
    data: dict[str, HostFile]
    """Models, configs and inputs, by their paths from the setup's folder."""
    libraries: dict[str, HostFile | None]
    """By name. One without a file is to be looked for where libraries usually are."""


def find_named_files(arguments: Sequence[str], cwd: Path) -> NamedFiles:
    """Find what arguments name, as whole words, after `=`, or in lists with commas; and what their configs name."""
    finder = _Finder(cwd)
    return NamedFiles(tuple(map(finder.argument, arguments)), finder.data, finder.libraries)


class _Finder:
    def __init__(self, cwd: Path) -> None:
        self.data: dict[str, HostFile] = {}
        self.libraries: dict[str, HostFile | None] = {}
        self._cwd = cwd

    def argument(self, argument: str) -> str:
        whole = self._file(argument, self._cwd)
        return "".join(map(self._word, [argument] if whole else _SEPARATORS.split(argument)))

    def _word(self, word: str) -> str:
        """Note the file that a word names, if any. Returns what the device calls it."""
        file = self._file(word, self._cwd)
        name = file.name if file else word
        if _LIBRARY.fullmatch(name):
            self.libraries[name] = file or self.libraries.get(name)
            return f"lib/{name}" if word != name else word
        if not file:
            return word
        # A relative path stays as it is, since a config may name the same file.
        path = (
            _relative(word)
            or f"inputs/{hashlib.sha256(os.fsencode(file.path.removesuffix(name))).hexdigest()[:8]}/{name}"
        )
        self._add(path, file)
        return path

    def _add(self, path: str, file: HostFile) -> None:
        """Stage a file with the other parts of its model, or with the files that it lists."""
        queue = [(path, file)]
        for place, found in queue:
            if place not in self.data:
                self.data[place] = found
                if len(self.data) > MOST_FILES:
                    raise BadInput(f"The arguments name more than {MOST_FILES:,} files", "Give fewer at a time.")
                queue += self._companions(place, found)

    def _companions(self, path: str, file: HostFile) -> Iterable[tuple[str, HostFile]]:
        folder = Path(file.path).parent
        if split := _SPLIT_MODEL.fullmatch(file.name):
            for part in sorted(folder.glob(f"{glob.escape(split[1])}-?????{split[2]}")):
                if found := self._file(part.name, folder):
                    yield posixpath.join(posixpath.dirname(path), part.name), found
        for word in dict.fromkeys(_names_in(file)):
            # The program opens it from its working folder. On this host it may lie beside the config instead.
            found = self._file(word, self._cwd) or self._file(word, folder)
            if _LIBRARY.fullmatch(word):
                self.libraries[word] = found or self.libraries.get(word)
            elif found and (relative := _relative(word)):
                yield relative, found

    def _file(self, word: str, folder: Path) -> HostFile | None:
        if not (word.lower().endswith(_SUFFIXES) or _LIBRARY.fullmatch(Path(word).name)):
            return None
        try:
            return (
                HostFile(folder / word) if not word.startswith(_SYSTEM_FOLDERS) and (folder / word).is_file() else None
            )
        except (OSError, ValueError):  # A prompt is no file name.
            return None


def _relative(word: str) -> str | None:
    """A relative path in the device's spelling, unless it leaves the setup's folder or would mix with its layout."""
    path = posixpath.normpath(Path(word).as_posix())
    return None if Path(word).anchor or path.partition("/")[0] in ("..", *_LAYOUT_FOLDERS) else path


def _names_in(file: HostFile) -> list[str]:
    """The strings of a JSON config, or the entries of an input list such as qnn-net-run's."""
    suffix = Path(file.name).suffix.lower()
    if suffix not in (".json", ".txt") or file.size > LONGEST_CONFIG:
        return []
    try:
        text = storage.decode(file.head(LONGEST_CONFIG))
    except OSError as error:
        raise BadInput(f"Cannot read {file.path}: {error.strerror or error}") from error
    if suffix == ".json":
        # Taken one by one, since some programs allow comments or a trailing comma.
        return [_unescaped(word) for word in re.findall(r'"((?:[^"\\\n]|\\.)*+)"?', text)]
    lines = (line for line in text.splitlines() if not line.startswith(("#", "%")))
    words = [word.rpartition(":=")[2] for line in lines for word in line.split()]
    # In a prompt, a file's name is only a word.
    return words if all(word.lower().endswith(_SUFFIXES) for word in words) else []


def _unescaped(json_string: str) -> str:
    try:
        return str(json.loads(f'"{json_string}"'))
    except ValueError:
        return json_string
