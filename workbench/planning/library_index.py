"""The libraries that a plan can choose from, by name and by where they were found."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import takewhile

from workbench.artifacts.cache import Found
from workbench.artifacts.kinds import Elf
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.target import Target
from workbench.planning.plan import Side


class SearchScope(IntEnum):
    GIVEN = 0
    """The setup's own folders."""
    USUAL = 1
    """Where SDKs are usually installed, which is scanned only if the setup's folders do not suffice."""
    DEVICE = 2
    """The device's own folders."""


class LibraryIndex:
    def __init__(
        self,
        given: Sequence[Found],
        usual: Callable[[], Sequence[Found]],
        view: DeviceView,
        device_folders: Sequence[str],
    ) -> None:
        self.given = given
        self._given = _by_name(given)
        self._scan_usual = usual
        self._view = view
        self._device_folders = device_folders

    def at(self, scope: SearchScope, name: str) -> list[Found]:
        """Return the files of that name or SONAME in one scope, for any processor."""
        if scope is SearchScope.DEVICE:
            self._view.look_into(self._device_folders)
            return list(self._view.read(posixpath.join(f, name) for f in self._device_folders).values())
        return (self._given if scope is SearchScope.GIVEN else self._usual).get(name, [])

    def within(self, scope: SearchScope, name: str) -> list[Found]:
        """Return the files of that name in a scope and in all narrower ones."""
        files = (found for each in SearchScope if each <= scope for found in self.at(each, name))
        return list({str(found.source): found for found in files}.values())

    def fitting(self, name: str, side: Side, target: Target, scope: SearchScope = SearchScope.GIVEN) -> list[Elf]:
        """Return the files within a scope that the side's loader could use."""
        return [elf for elf in self.within(scope, name) if isinstance(elf, Elf) and target.takes(elf, side, name)]

    @cached_property
    def _usual(self) -> dict[str, list[Found]]:
        return _by_name(self._scan_usual())


def folder_of(found: Found) -> str:
    return str(found.source).removesuffix(found.source.name)


def closeness(found: Found, other: Found) -> tuple[bool, int]:
    """Rank how close two files lie: highest in one folder, then in one SDK or package."""
    here, there = folder_of(found), folder_of(other)
    steps = zip(re.split(r"[/\\]", here), re.split(r"[/\\]", there), strict=False)
    return here == there, len(list(takewhile(lambda pair: pair[0] == pair[1], steps)))


def _by_name(files: Iterable[Found]) -> dict[str, list[Found]]:
    named = defaultdict(list)
    for found in files:
        for name in {found.source.name, found.name if isinstance(found, Elf) else found.source.name}:
            named[name].append(found)
    return named
