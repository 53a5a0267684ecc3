"""The search rules of a device's two loaders: the system's dynamic linker, and FastRPC's for the DSP."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from workbench.artifacts.cache import Found
from workbench.artifacts.kinds import Broken, Elf, Flaw
from workbench.artifacts.scan import VENDOR_DSP_FOLDERS
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.target import Target
from workbench.planning.plan import Side

LD_PATH, ADSP_PATH, DSP_PATH = "LD_LIBRARY_PATH", "ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH"
SEARCH_PATHS = (LD_PATH, ADSP_PATH, DSP_PATH)

DSP_BUILT_IN = frozenset({"libc.so", "libgcc.so"})
"""Parts of the DSP's own program, which exist as no file."""
_ON_EVERY_ANDROID = frozenset(
    f"lib{name}.so"
    for name in ("c", "m", "dl", "log", "z", "stdc++", "android", "nativewindow", "EGL", "GLESv2", "GLESv3")
)
_TRIPLETS = {"aarch64": "aarch64-linux-gnu", "arm": "arm-linux-gnueabihf", "x86_64": "x86_64-linux-gnu"}


@dataclass(frozen=True, kw_only=True)
class LaunchSpec:
    """How a program is started, and what it then opens by itself, which its headers do not show."""

    programs: tuple[str, ...]
    """Paths on the device. The first has to load; a fault that only the others have is a warning."""
    cwd: str
    env: Mapping[str, str]
    opens: tuple[str, ...] = ()
    """The libraries that it opens at run time, by name or path. QNN's backend brings its stub and skel with it."""
    opens_first_in: str | None = None
    """A folder in which it tries those libraries, before it asks the linker for them by name."""
    skels: tuple[str, ...] = ()
    """The libraries that it loads on the DSP."""
    own_adsp_path: str | None = None
    """The value with which it overwrites ADSP_LIBRARY_PATH."""
    rebuild: str | None = None
    """The command that builds it for this device."""
    uses_cpu_kernels: bool = False
    """It is certain to run ggml's quantised kernels on the CPU, and so each instruction that they were built with."""


@dataclass
class Lookup:
    """The result of asking a loader for one library."""

    name: str
    side: Side
    path: str | None = None
    found: Found | None = None
    """None for the system's own libraries, which are taken on trust."""
    usable: bool = False
    searched: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    """Places that could not be read, and may hold it."""
    denied: tuple[str, ...] = ()
    """Files of that name that the loader passes over, because this user may not read them."""
    wanted_by: str = ""
    inherited_folders: tuple[str, ...] = ()
    """The DT_RPATH folders of the files that led to it, which glibc searches for its needs too."""
    needs: list["Lookup"] = field(default_factory=list)
    lacking: tuple[str, ...] = ()
    """The symbols that it imports and no library has."""
    other_build: bool = False
    """It is from another QNN build than the backend."""

    @property
    def elf(self) -> Elf | None:
        """The file, if it was read and the loader can use it."""
        return self.found if self.usable and isinstance(self.found, Elf) else None

    def walk(self) -> Iterator["Lookup"]:
        yield self
        for need in self.needs:
            yield from need.walk()


def walk(roots: Iterable[Lookup]) -> list[Lookup]:
    return [lookup for root in roots for lookup in root.walk()]


class Loader(ABC):
    """Follows one loader through one process."""

    side: Side

    def __init__(self, view: DeviceView, target: Target, cwd: str) -> None:
        self.view = view
        self.target = target
        self.cwd = cwd
        self._loaded: set[str] = set()

    @abstractmethod
    def find(self, name: str, needer: Lookup | None = None) -> Lookup:
        """Search for one library, on behalf of the file that needs it."""

    def load(self, root: Lookup) -> Lookup:
        """Find all that a file needs, breadth first. As on the device, a name is loaded only once."""
        self._loaded.add(root.name)
        queue = [root]
        for lookup in queue:
            if lookup.elf and self.side == "ARM":
                self._loaded.add(lookup.elf.name)
            for name in lookup.elf.needs if lookup.elf else ():
                if name not in self._loaded:
                    self._loaded.add(name)
                    need = self.find(name, lookup)
                    need.wanted_by = lookup.name
                    lookup.needs.append(need)
                    queue.append(need)
        return root

    def _absolute(self, entries: Iterable[str]) -> list[str]:
        """Turn the entries of a search path into folders. An empty entry is the working directory."""
        folders = (posixpath.normpath(posixpath.join(self.cwd, entry)) for entry in entries)
        return list(dict.fromkeys("/" + folder.lstrip("/") for folder in folders))

    def _search(self, name: str, folders: Sequence[str]) -> Lookup:
        """Take the first file of that name that opens, whatever it turns out to be."""
        self.view.look_into(folders)
        lookup = Lookup(name, self.side, searched=tuple(folders))
        for folder in folders:
            path = posixpath.join(folder, name)
            if self.view.is_hidden(folder):
                lookup.hidden += (folder,)
            elif self.view.has(path) and self._is_trusted(path):
                return Lookup(name, self.side, path, usable=True)
            elif isinstance(found := self._file_at(path), Broken) and found.flaw is Flaw.UNREADABLE:
                if found.denied and not self._is_served_by_daemon(folder):
                    lookup.denied += (path,)
                else:
                    lookup.hidden += (path,)
            elif found:
                return Lookup(name, self.side, path, found, self.target.takes(found, self.side, name))
        return lookup

    def _file_at(self, path: str) -> Found | None:
        """Return the file as this loader sees it, or None if there is none that it stops at."""
        return self.view.at(path)

    def _is_trusted(self, path: str) -> bool:
        """Whether the file is the system's own, and need not be read."""
        return False

    def _is_served_by_daemon(self, folder: str) -> bool:
        """Whether a process with more rights may open the folder's files on the program's behalf."""
        return False


def system_folders(view: DeviceView, target: Target) -> list[str]:
    """Return the folders in which the dynamic linker looks last."""
    if target.os == "linux":
        multiarch = [f"/usr/lib/{_TRIPLETS[target.machine]}"] if target.machine in _TRIPLETS else []
        return list(dict.fromkeys([*view.ld_so_folders, *multiarch, "/lib64", "/usr/lib64", "/lib", "/usr/lib"]))
    lib = "lib" if target.machine in ("arm", "x86") else "lib64"
    return [f"/{partition}/{lib}" for partition in ("system", "system_ext", "odm", "vendor")]


class ArmLoader(Loader):
    """Follows the system's dynamic linker: Android's, or glibc's."""

    side: Side = "ARM"

    def __init__(self, view: DeviceView, target: Target, cwd: str, env: Mapping[str, str]) -> None:
        super().__init__(view, target, cwd)
        self._is_glibc = target.os == "linux"
        self._system = system_folders(view, target)
        view.look_into((), large=self._system)
        path = env.get(LD_PATH, "")
        # Only glibc splits at ";" too, and takes an empty entry for the working directory.
        self._path = self._absolute(
            re.split("[:;]", path) if self._is_glibc and path else filter(None, path.split(":"))
        )

    def find(self, name: str, needer: Lookup | None = None) -> Lookup:
        if "/" in name:
            folder, base = posixpath.split(self._absolute([name])[0])
            return self._search(base, [folder])
        rpath, runpath = self._own_folders(needer) if needer else ((), ())
        first = () if runpath else rpath
        lookup = self._search(name, list(dict.fromkeys([*first, *self._path, *runpath, *self._system])))
        lookup.inherited_folders = rpath
        if not lookup.path and not self._is_glibc and name in _ON_EVERY_ANDROID:
            return Lookup(name, self.side, f"{self._system[0]}/{name}", usable=True)
        return lookup

    def open(self, name: str, first_in: str | None = None, caller: Lookup | None = None) -> Lookup:
        """Load a library as dlopen does. A caller may try one folder by itself, and fall back on the bare name."""
        tried = self._search(name, [first_in]) if first_in else None
        return self.load(tried if tried and tried.usable else self.find(name, caller))

    def _own_folders(self, needer: Lookup) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return a file's DT_RPATH folders, with those that it inherits, and its DT_RUNPATH folders."""
        if not needer.elf:
            return (), ()
        origin = posixpath.dirname(needer.path or "")
        own = self._absolute(each.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for each in needer.elf.rpaths)
        if not needer.elf.has_old_rpath:
            return needer.inherited_folders, tuple(own)
        return ((*own, *needer.inherited_folders) if self._is_glibc else ()), ()

    def _is_trusted(self, path: str) -> bool:
        # The vendor's QNN is read, since its build has to match the rest.
        folder, name = posixpath.split(path)
        return folder in self._system and not name.startswith("libQnn")

    def _file_at(self, path: str) -> Found | None:
        found = self.view.at(path)
        if not self._is_glibc:
            return found
        if isinstance(found, Broken) and found.loaded_part:
            found = found.loaded_part
        # glibc looks further after a file for another processor. Android's linker gives up.
        return None if isinstance(found, Elf) and found.machine != self.target.machine else found


def vendor_dsp_folders(target: Target) -> list[str]:
    """Return the folders in which FastRPC looks by default, a Linux board's own first."""
    on_linux = target.os == "linux"
    usual = [folder for folder in VENDOR_DSP_FOLDERS if folder.startswith("/usr/") == on_linux]
    return [*(target.facts.dsp_folders.value or ()), *usual]


def firmware_folders(target: Target) -> list[str]:
    """Return the folders that come with the DSP's firmware. FastRPC looks there whatever the variables say."""
    return [f"{folder}/cdsp" for folder in target.facts.dsp_folders.value or ["/vendor/dsp"]]


class DspLoader(Loader):
    """Follows FastRPC as of 2024, or with `old`, as of 2019. Devices do not say which they have."""

    side: Side = "DSP"

    def __init__(self, view: DeviceView, target: Target, cwd: str, env: Mapping[str, str], old: bool = False) -> None:
        super().__init__(view, target, cwd)
        self._loaded |= DSP_BUILT_IN
        self._vendor = vendor_dsp_folders(target)
        defaults = [*(target.facts.dsp_folders.value or ()), "", *self._vendor]
        if old:
            entries = env[ADSP_PATH].split(";") if ADSP_PATH in env else defaults
            self.folders = self._absolute([*entries, *firmware_folders(target)])
        else:
            path = env.get(DSP_PATH, env.get(ADSP_PATH))
            entries = defaults if path is None else [*path.split(";"), *defaults]
            # Each entry's cdsp/ comes before it, but not that of an empty one.
            self.folders = self._absolute(each for entry in entries for each in (entry and f"{entry}/cdsp", entry))

    def find(self, name: str, needer: Lookup | None = None) -> Lookup:
        return self._search(posixpath.basename(name), self.folders)

    def _is_served_by_daemon(self, folder: str) -> bool:
        return folder.removesuffix("/cdsp") in self._vendor
