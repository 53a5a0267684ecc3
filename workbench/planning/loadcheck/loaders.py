"""The search rules of a device's two loaders: the system's dynamic linker, and FastRPC's for the DSP."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from workbench.artifacts.cache import Found
from workbench.artifacts.kinds import Broken, Elf, Flaw
from workbench.artifacts.places import VENDOR_DSP_FOLDERS
from workbench.planning.loadcheck.device_view import DeviceView
from workbench.planning.loadcheck.target import Target
from workbench.planning.plan import Side

LD_PATH, ADSP_PATH, DSP_PATH = "LD_LIBRARY_PATH", "ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH"
SEARCH_PATHS = (LD_PATH, ADSP_PATH, DSP_PATH)
FIRMWARE_FOLDER = "/vendor/dsp/cdsp"
"""Every version of FastRPC looks here, whatever the variables say."""

DSP_BUILT_IN = frozenset({"libc.so", "libgcc.so"})
"""Parts of the DSP's own program, which exist as no file."""
_ON_EVERY_ANDROID = frozenset(
    f"lib{name}.so"
    for name in ("c", "m", "dl", "log", "z", "stdc++", "android", "nativewindow", "EGL", "GLESv2", "GLESv3")
)
_TRIPLETS = {"aarch64": "aarch64-linux-gnu", "arm": "arm-linux-gnueabihf", "x86_64": "x86_64-linux-gnu"}


@dataclass
class Lookup:
    """What came of asking a loader for one name."""

    name: str
    side: Side
    path: str | None = None
    found: Found | None = None
    """None for the system's own libraries, which are taken on trust."""
    usable: bool = False
    searched: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    """Places that could not be read, and may hold it."""
    wanted_by: str = ""
    needs: list["Lookup"] = field(default_factory=list)
    lacking: tuple[str, ...] = ()
    """Its strong imports that nothing provides."""
    out_of_step: bool = False
    """It is from another QNN build than the backend."""

    @property
    def elf(self) -> Elf | None:
        return self.found if self.usable and isinstance(self.found, Elf) else None

    def walk(self) -> Iterator["Lookup"]:
        yield self
        for need in self.needs:
            yield from need.walk()


def walk(roots: Iterable[Lookup]) -> list[Lookup]:
    return [lookup for root in roots for lookup in root.walk()]


class Loader(ABC):
    side: Side

    def __init__(self, view: DeviceView, target: Target, cwd: str) -> None:
        self.view = view
        self.target = target
        self.cwd = cwd
        self._loaded: set[str] = set()

    @abstractmethod
    def find(self, name: str, needer: Lookup | None = None) -> Lookup: ...

    def load(self, root: Lookup) -> Lookup:
        """Add what it needs, breadth first. As on the device, a name is loaded once."""
        self._loaded.add(root.name)
        queue = [root]
        for lookup in queue:
            for name in lookup.elf.needs if lookup.elf else ():
                if name not in self._loaded:
                    self._loaded.add(name)
                    need = self.find(name, lookup)
                    need.wanted_by = lookup.name
                    lookup.needs.append(need)
                    queue.append(need)
        return root

    def _absolute(self, entries: Iterable[str]) -> list[str]:
        """An empty entry is the working directory."""
        folders = (posixpath.normpath(posixpath.join(self.cwd, entry)) for entry in entries)
        return list(dict.fromkeys("/" + folder.lstrip("/") for folder in folders))

    def _search(self, name: str, folders: Sequence[str]) -> Lookup:
        """The first file that opens wins, whatever it turns out to be."""
        self.view.look_into(folders)
        lookup = Lookup(name, self.side, searched=tuple(folders))
        for folder in folders:
            path = posixpath.join(folder, name)
            if self.view.is_hidden(folder):
                lookup.hidden += (folder,)
            elif self.view.has(path) and self._is_trusted(path):
                return Lookup(name, self.side, path, usable=True)
            elif isinstance(found := self.view.at(path), Broken) and found.flaw is Flaw.UNREADABLE:
                lookup.hidden += (path,)
            elif found and not self._passes_over(found):
                return Lookup(name, self.side, path, found, self.target.takes(found, self.side, name))
        return lookup

    def _is_trusted(self, path: str) -> bool:
        return False

    def _passes_over(self, found: Found) -> bool:
        return False


def system_folders(view: DeviceView, target: Target) -> list[str]:
    """Where the dynamic linker looks last, for a program under /data/local/tmp."""
    if target.os == "linux":
        multiarch = [f"/usr/lib/{_TRIPLETS[target.machine]}"] if target.machine in _TRIPLETS else []
        return list(dict.fromkeys([*view.ld_so_folders, *multiarch, "/lib64", "/usr/lib64", "/lib", "/usr/lib"]))
    lib = "lib" if target.machine in ("arm", "x86") else "lib64"
    return [f"/{partition}/{lib}" for partition in ("system", "system_ext", "odm", "vendor")]


class ArmLoader(Loader):
    side: Side = "ARM"

    def __init__(self, view: DeviceView, target: Target, cwd: str, env: Mapping[str, str]) -> None:
        super().__init__(view, target, cwd)
        self._system = system_folders(view, target)
        self._path = self._absolute(entry for entry in env.get(LD_PATH, "").split(":") if entry)

    def find(self, name: str, needer: Lookup | None = None) -> Lookup:
        if "/" in name:
            folder, base = posixpath.split(self._absolute([name])[0])
            return self._search(base, [folder])
        origin = posixpath.dirname(needer.path or "") if needer else ""
        rpaths = needer.elf.rpaths if needer and needer.elf else ()
        own = self._absolute(rpath.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for rpath in rpaths)
        lookup = self._search(name, list(dict.fromkeys([*self._path, *own, *self._system])))
        if not lookup.path and self.target.os != "linux" and name in _ON_EVERY_ANDROID:
            return Lookup(name, self.side, f"{self._system[0]}/{name}", usable=True)
        return lookup

    def open(self, name: str, first_in: str | None = None) -> Lookup:
        """As dlopen does. A program may try one folder by itself, and fall back on the bare name."""
        tried = self._search(name, [first_in]) if first_in else None
        return self.load(tried if tried and tried.usable else self.find(name))

    def _is_trusted(self, path: str) -> bool:
        # The vendor's QNN is read, since its build has to match the rest.
        folder, name = posixpath.split(path)
        return folder in self._system and not name.startswith("libQnn")

    def _passes_over(self, found: Found) -> bool:
        """glibc looks further after a file for another machine. Android's linker gives up."""
        return self.target.os == "linux" and isinstance(found, Elf) and found.machine != self.target.machine


def vendor_dsp_folders(target: Target) -> list[str]:
    on_linux = target.os == "linux"
    return [folder for folder in VENDOR_DSP_FOLDERS if folder.startswith("/usr/") == on_linux]


class DspLoader(Loader):
    """Follows FastRPC as of 2024, or with `old`, as of 2019. Devices do not say which they have."""

    side: Side = "DSP"

    def __init__(self, view: DeviceView, target: Target, cwd: str, env: Mapping[str, str], old: bool = False) -> None:
        super().__init__(view, target, cwd)
        self._loaded |= DSP_BUILT_IN
        defaults = ["", *vendor_dsp_folders(target)]
        if old:
            entries = env[ADSP_PATH].split(";") if ADSP_PATH in env else defaults
            self.folders = self._absolute([*entries, FIRMWARE_FOLDER])
        else:
            entries = env.get(DSP_PATH, env.get(ADSP_PATH, "")).split(";")
            bases = self._absolute([*entries, *defaults])
            self.folders = [folder for base in bases for folder in (posixpath.join(base, "cdsp"), base)]

    def find(self, name: str, needer: Lookup | None = None) -> Lookup:
        return self._search(posixpath.basename(name), self.folders)
