"""A device's folders as its loaders see them, now or once a plan is staged."""

import copy
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from workbench.artifacts.cache import Found
from workbench.artifacts.kinds import Broken, Flaw
from workbench.artifacts.scan import identify_all
from workbench.artifacts.source import DeviceFile
from workbench.device.protocol import Device
from workbench.device.requests import Find, ReadEach, Reason, Refused
from workbench.job import Job

_NO_PATTERN = re.compile(r"[\w.+-]+")


class DeviceView:
    """Reads a device's folders, and never writes. Each is listed once, and a file is opened only if it matters."""

    def __init__(self, device: Device, job: Job) -> None:
        self._device = device
        self._job = job
        self._listings: dict[str, dict[str, DeviceFile] | None] = {}
        self._names_asked: dict[str, set[str]] = {}  # Of the folders that are too large to list.
        self._contents: dict[str, Found] = {}
        self._planned_folder: str | None = None
        self._planned: Mapping[str, Found] = {}

    def after_staging(self, folder: str, files: Mapping[str, Found]) -> "DeviceView":
        """Return a view of the same device, with nothing in `folder` but these files."""
        view = copy.copy(self)
        view._planned_folder, view._planned = folder, files
        return view

    def shell_command(self, script: str) -> str:
        """Return what a user would type to run a script on the device."""
        return self._device.wording.shell(script)

    def remember(self, files: Iterable[Found]) -> None:
        """Record what these files are, so that those on the device are not read again."""
        self._contents.update({each.source.path: each for each in files if isinstance(each.source, DeviceFile)})

    def look_into(self, folders: Iterable[str], large: Collection[str] = (), names: Collection[str] = ()) -> None:
        """List the folders that are not known yet, in one round trip.

        The `large` ones hold thousands of files, and Android logs a denial for many. They are never listed: they
        are asked for `names` now, and for any other name when it is needed.
        """
        for folder in large:
            if folder not in self._listings:
                self._names_asked[folder], self._listings[folder] = set(), {}
        requests = []
        for folder in dict.fromkeys(folders):
            if folder in self._names_asked:
                new = sorted(set(filter(_NO_PATTERN.fullmatch, names)) - self._names_asked[folder])
                self._names_asked[folder].update(new)
                requests += [Find(folder, names=tuple(new))] if new else []
            elif folder not in self._listings and not self._is_planned(folder):
                requests.append(Find(folder))
        if not requests:
            return
        answers = self._device.ask(*requests, job=self._job)
        for request in requests:
            try:
                files = [DeviceFile(self._device, entry) for entry in answers[request] if entry.kind == "file"]
            except Refused as refusal:
                self._listings[request.folder] = {} if refusal.reason is Reason.MISSING else None
                self._names_asked.pop(request.folder, None)
            else:
                known = self._listings.get(request.folder) or {}
                self._listings[request.folder] = known | {file.name: file for file in files}

    def is_hidden(self, folder: str) -> bool:
        """Whether the folder cannot be listed, and so may hold anything."""
        return not self._is_planned(folder) and self._listing(folder) is None

    def names(self, folder: str) -> list[str]:
        return list(self._listing(folder) or ())

    def has(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        if self._is_planned(folder):
            return path in self._planned
        if folder in self._names_asked and name not in self._names_asked[folder]:
            self.look_into(list(self._names_asked), names=[name])
        return name in (self._listing(folder) or ())

    def at(self, path: str) -> Found | None:
        return self.read([path]).get(path)

    def read(self, paths: Iterable[str]) -> dict[str, Found]:
        """Identify those of the files that exist."""
        present = [path for path in paths if self.has(path)]
        unread = [self._file(p) for p in present if p not in self._planned and p not in self._contents]
        if unread:
            self._contents.update({f.path: Broken(f, Flaw.DAMAGED, "not an ELF file") for f in unread})
            self._contents.update({found.source.path: found for found in identify_all(unread, self._job)})
        return {path: self._planned.get(path) or self._contents[path] for path in present}

    @cached_property
    def ld_so_folders(self) -> list[str]:
        """The folders that a Linux board adds to its loader's defaults."""
        request = ReadEach(("/etc/ld.so.conf", "/etc/ld.so.conf.d/*.conf"))
        texts = self._device.ask(request, job=self._job).get(request) or {}
        lines = [line.strip() for text in texts.values() for line in text.splitlines()]
        return [posixpath.normpath(line) for line in lines if line.startswith("/")]

    def _is_planned(self, folder: str) -> bool:
        return self._planned_folder is not None and f"{folder}/".startswith(f"{self._planned_folder}/")

    def _listing(self, folder: str) -> dict[str, DeviceFile] | None:
        self.look_into([folder])
        return self._listings.get(folder, {})

    def _file(self, path: str) -> DeviceFile:
        folder, name = posixpath.split(path)
        return (self._listing(folder) or {})[name]
