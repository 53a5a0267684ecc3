"""Finding programs and libraries in folders and archives, on the host or a device, and where they usually are."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from workbench import text
from workbench.artifacts import archive
from workbench.artifacts.cache import Found, ScanCache
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Archive, Broken, Elf, Flaw, Role, WindowsBinary
from workbench.artifacts.source import Damaged, DeviceFile, HostFile, HostFolder, Source
from workbench.device.protocol import Device
from workbench.device.requests import Find
from workbench.errors import BadInput
from workbench.job import Job

# Most files of an SDK are headers, sources and manuals. Passing them by is most of the speed.
_SUFFIXES_PASSED = """
    a bat bazel bmp c cat cc cl cmake cmd comp conf cpp css csv cu cuh d def dlc doctree gguf gif go h hh
    hpp htm html idl inc ini inl java jpeg jpg js json kt lib ll log m make map md min mk npy o obj onnx pb
    pdf pl png proto ps1 pt py pyc pyi raw rs rst s safetensors sh svg tcl td tflite toml ts ttf txt wav
    woff xml yaml yml
"""
_PASSED = frozenset(_SUFFIXES_PASSED.split())
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dll)$", re.I)
_BATCH = 64

SDK_VARIABLES = (
    "QNN_SDK_ROOT",
    "QAIRT_SDK_ROOT",
    "QAIRT_HOME",
    "QAIRT_ROOT",
    "HEXAGON_TOOLS_ROOT",
    "DEFAULT_HEXAGON_TOOLS_ROOT",
    "HEXAGON_SDK_ROOT",
)

INSTALL_FOLDERS = (
    # Qualcomm Package Manager's defaults on Linux and on Windows, then where people unpack the zips.
    "/opt/qcom/aistack/qairt",
    "/opt/qcom/aistack/qnn",
    "/local/mnt/workspace/Qualcomm",
    "C:/Qualcomm/AIStack/QAIRT",
    "C:/Qualcomm/Hexagon_SDK",
    "C:/Qualcomm/HEXAGON_Tools",
    "/opt/qairt",
    "/opt/hexagon",
    "~/Qualcomm",
    "~/qairt",
)

VENDOR_DSP_FOLDERS = (
    "/vendor/lib64/rfs/dsp",
    "/vendor/lib/rfsa/adsp",
    "/vendor/lib/rfsa/dsp",
    "/vendor/dsp",
    "/system/lib/rfsa/adsp",
    "/dsp",
    "/usr/lib/rfsa/adsp",
    "/usr/lib/dsp",
)
"""The default search folders of all known versions of FastRPC, for Android and for Linux."""


def scan(paths: Iterable[Path], job: Job) -> list[Elf]:
    """Find the programs and shared libraries, for any processor, in folders, archives and single files."""
    return [found for found in scan_all(paths, job) if isinstance(found, Elf)]


def scan_all(paths: Iterable[Path], job: Job) -> list[Found]:
    """Like `scan`, but include damaged and Windows files. Each comes once, in the order of `paths`."""
    found: dict[str, Found] = {}
    for path in paths:
        job.report(f"Looking for libraries in {text.sanitize(path.name)}")
        for each in _scan_place(path, job):
            found.setdefault(each.source.path, each)
    return list(found.values())


def scan_device(
    device: Device, folders: Sequence[str], job: Job, names: tuple[str, ...] = (), depth: int = 2
) -> list[Found]:
    """Like `scan_all`, on a device. `names` are patterns such as "libQnn*" that files must match."""
    requests = [Find(folder, depth, names) for folder in folders]
    answers = device.ask(*requests, job=job)
    entries = {entry.path: entry for request in requests for entry in answers.get(request) or []}
    files = [DeviceFile(device, entry) for entry in entries.values() if entry.kind == "file"]
    wanted = [file for file in files if _may_be_binary(file.name)]
    return identify_all(wanted, job, place=f"{device.serial} {folders} {names} {depth}")


def identify_all(sources: Iterable[Source], job: Job, place: str | None = None) -> list[Found]:
    """Identify the programs and libraries among some files, and cache the result under the name `place`."""
    sources = list(sources)
    cache = ScanCache(place or " ".join(sorted(source.path for source in sources)))
    found: dict[Source, Found | None] = dict.fromkeys(sources)
    unread = []
    for source in found:
        try:
            found[source] = cache.recall(source)
        except KeyError:
            unread.append(source)
    complete = False
    try:
        for source in _with_progress(unread, job):
            found[source] = _of_interest(source)
            cache.remember(source, found[source])
        complete = True
    finally:
        cache.save(complete=complete)
    return [each for each in found.values() if each]


def _with_progress(sources: list[Source], job: Job) -> Iterator[Source]:
    for start in range(0, len(sources), _BATCH):
        batch = sources[start : start + _BATCH]
        job.report(f"Reading file {start + 1:,} of {len(sources):,}: {text.sanitize(batch[0].name)}")
        DeviceFile.prefetch(batch, job)
        for source in batch:
            job.check()
            yield source


def _may_be_binary(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    # macOS leaves "._name" beside each file that it zips, or copies to another file system.
    return not (dot and suffix.lower() in _PASSED) and not name.startswith("._")


def _of_interest(source: Source) -> Found | None:
    named_as_library = _LIBRARY_NAME.search(source.name)
    try:
        # A link can lead into /proc, whose files claim to be empty and may block a read.
        if not named_as_library and not (source.size and source.head(4).startswith((b"\x7fELF", b"MZ"))):
            return None
    except OSError:
        pass  # `identify` says why.
    found = identify(source)
    if isinstance(found, Elf):
        return None if found.role is Role.OBJECT else found
    return found if isinstance(found, WindowsBinary | Broken) else None


def _scan_place(path: Path, job: Job) -> list[Found]:
    if path.is_dir():
        files: list[Source] = list(HostFolder(path).walk(wanted=_may_be_binary, job=job))
        packed = [file for file in files if file.name.lower().endswith(archive.SUFFIXES)]
        # An archive that was merely met may hold anything, so only what is named as a library is unpacked.
        wanted = _is_library_name
    else:
        files = [host_file(path)]
        packed = files[:] if isinstance(identify(files[0]), Archive) else []
        wanted = _may_be_binary
    refused: list[Found] = []
    for file in packed:
        job.check()
        try:
            files += archive.members(file, wanted)
        except OSError as error:
            refused.append(_refused_archive(file, error))
    found = identify_all(files, job, place=str(path.absolute()))
    return sorted(found + refused, key=lambda each: each.source.path)


def _is_library_name(name: str) -> bool:
    return bool(_LIBRARY_NAME.search(name)) and _may_be_binary(name)


def _refused_archive(file: Source, error: OSError) -> Broken:
    if isinstance(error, Damaged):
        return Broken(file, Flaw.DAMAGED, "an archive that is cut off or damaged")
    return Broken(file, Flaw.UNREADABLE, f"an archive that was not opened: {error.strerror or error}")


def host_file(path: Path) -> HostFile:
    """Open a file that the user named. Raises BadInput."""
    try:
        file = HostFile(path)
    except OSError as error:
        cause = "it is a link that leads nowhere" if path.is_symlink() else error.strerror
        raise BadInput(f"Cannot open {path}: {cause}", "Check the path.") from error
    if not path.is_file():
        raise BadInput(f"{path} is not a regular file", "Give the path of a file or a folder.")
    return file


def usual_places() -> list[Path]:
    """Return the SDK folders that exist on this host, starting with those that a variable names."""
    # cmd.exe keeps the quotes of `set NAME="value"`.
    named = [os.environ.get(variable, "").strip('" ') for variable in SDK_VARIABLES]
    paths = [Path(os.path.expanduser(place)).absolute() for place in named if place]  # noqa: PTH111
    paths += [Path(os.path.expanduser(place)) for place in INSTALL_FOLDERS]  # noqa: PTH111
    # Unlike pathlib's, these two functions do not raise for an unknown home or a forbidden folder.
    return [path for path in dict.fromkeys(paths) if path.is_absolute() and os.path.exists(path)]  # noqa: PTH110
