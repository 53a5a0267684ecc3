"""Opening what the user named as a model: a file, the parts of a split GGUF, or a runtime's model folder."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path

from workbench.artifacts.gguf import part_names
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Artifact, Broken, FileArtifact, Flaw, Gguf, ModelFolder
from workbench.artifacts.scan import host_file
from workbench.artifacts.source import DeviceFile, DeviceFolder, Folder, HostFolder, Source
from workbench.device.protocol import Device
from workbench.device.requests import Refused, Stat
from workbench.errors import BadInput

FolderReader = Callable[[Folder], ModelFolder | None]
"""Reads a folder as a model, if it is one. `runtimes.registry.read_model` asks every runtime."""


def open_model(path: Path, read_folder: FolderReader = lambda _: None) -> Artifact:
    """Read a model on this computer. Raises BadInput if nothing is there, or a folder that is no model."""
    if path.suffix.lower() == ".json" and path.is_file() and (model := read_folder(HostFolder(path.parent))):
        raise BadInput(f"{path.name} is one file of a {model.noun}", f"Give its folder: {model.folder.path}")
    return _open_folder(HostFolder(path), read_folder) if path.is_dir() else identify_whole(host_file(path))


def open_device_model(device: Device, path: str, read_folder: FolderReader = lambda _: None) -> Artifact:
    """Like `open_model`, for one on the device."""
    request = Stat(path)
    try:
        entry = device.ask(request)[request]
    except Refused as refusal:
        raise BadInput(f"Cannot open {path} on the device: {refusal.reason}", "Check the path.") from refusal
    if entry.kind == "folder":
        return _open_folder(DeviceFolder(device, path), read_folder)
    return identify_whole(DeviceFile(device, entry))


def _open_folder(folder: Folder, read_folder: FolderReader) -> Artifact:
    if found := read_folder(folder):
        return found
    inside = sorted(folder.files(depth=2))
    folders = dict.fromkeys(path.partition("/")[0] for path in inside if "/" in path and path.endswith(".json"))
    models = chain(
        (path for path in inside if path.endswith(".gguf") and path.partition("/")[0] not in folders),
        (name for name in folders if read_folder(folder.child(name))),
    )
    model = next(models, None)
    remedy = f"Name the model in it, such as {model}." if model else "`workbench inspect` shows what it holds."
    raise BadInput(f"{folder.path} is not a model folder that Workbench knows", remedy)


def identify_whole(source: Source) -> FileArtifact:
    """Like `identify`, but any part of a split GGUF stands for all of them. A broken part is the answer."""
    found = identify(source)
    if not isinstance(found, Gguf) or found.split_count == 1 or not source.folder:
        return found
    names = part_names(source.name, found.split_count)
    if not names:
        ending = f"-{found.split_number:05}-of-{found.split_count:05}.gguf"
        return Broken(source, Flaw.DAMAGED, f"a part of a split GGUF model, so its name must end in {ending}")
    beside = source.folder.files()
    parts: list[Gguf] = []
    for number, name in enumerate(names, 1):
        if name not in beside:
            continue
        part = found if name == source.name else identify(beside[name])
        if isinstance(part, Broken):
            return part
        if not isinstance(part, Gguf) or (part.split_number, part.split_count) != (number, len(names)):
            return Broken(part.source, Flaw.DAMAGED, f"not part {number} of {len(names)} of this model")
        parts.append(part)
    return replace(
        parts[0] if parts else found,
        parts=tuple(part.source for part in parts),
        missing=tuple(name for name in names if name not in beside),
        tensors=tuple(tensor for part in parts for tensor in part.tensors),
    )
