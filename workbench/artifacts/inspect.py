"""What is at a path on the host, and whether the QNN files there agree with each other."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from workbench.artifacts import archive
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import QNN_CHAIN, Archive, Artifact, Elf, Gguf, ModelFolder, Unknown, contexts_in, dotted
from workbench.artifacts.models import FolderReader, identify_whole
from workbench.artifacts.scan import host_file, scan_all
from workbench.artifacts.source import HostFolder, Source
from workbench.job import Job

_COMPILED = (".bin", ".pte")
"""The usual endings of models that were compiled for the NPU."""


def inspect(
    path: Path, job: Job, read_folder: FolderReader = lambda _: None, open_models: bool = False
) -> list[Artifact]:
    """List the artifacts at a path: one for a file or a model folder, or all that a folder or archive holds.

    With `open_models`, a model folder is followed by the libraries in it.
    Raises BadInput if there is nothing at `path`.
    """
    if not path.is_dir():
        found = identify_whole(host_file(path))
        if not isinstance(found, Archive):
            return [found]
        return [*scan_all([path], job), *_models_in_archive(found)] or [found]
    if whole := read_folder(HostFolder(path)):
        return [whole, *(scan_all([path], job) if open_models else ())]
    held = {
        path_of(found): found for found in (*scan_all([path], job), *_models_in(HostFolder(path), job, read_folder))
    }
    return [held[key] for key in sorted(held)]


def path_of(found: Artifact) -> str:
    return found.folder.path if isinstance(found, ModelFolder) else found.source.path


def _models_in_archive(found: Archive) -> list[Artifact]:
    try:
        members = archive.members(found.source, lambda name: name.endswith(_COMPILED) and not name.startswith("._"))
    except OSError:
        return []  # The scan for libraries says what is wrong with it.
    return [model for model in map(identify, members) if not isinstance(model, Unknown)]


def _models_in(folder: HostFolder, job: Job, read_folder: FolderReader) -> list[Artifact]:
    files = list(folder.walk(wanted=lambda name: name.endswith((".gguf", ".json", *_COMPILED)), job=job))
    models: list[Artifact] = []
    taken: set[Source] = set()
    asked: set[str] = set()
    # Outer folders come first, so that a model's own subfolders are not taken for models.
    for file in sorted(files, key=lambda file: len(file.folder.path)):
        if file.name.endswith(".json") and file not in taken and file.folder.path not in asked:
            asked.add(file.folder.path)
            if model := read_folder(file.folder):
                models.append(model)
                taken.update(model.files.values())
    for file in files:
        job.check()
        if file not in taken and not file.name.startswith("._") and not file.name.endswith(".json"):
            found = identify_whole(file) if file.name.endswith(".gguf") else identify(file)
            taken.update(found.parts if isinstance(found, Gguf) else ())
            models += [] if isinstance(found, Unknown) else [found]
    return models


def disagreements(held: Sequence[Artifact]) -> Iterator[tuple[Artifact, str]]:
    """Yield each file that the others leave unusable, with a sentence that says why."""
    backends, stubs, skels = (
        [found for found in held if isinstance(found, Elf) and found.role is role] for role in QNN_CHAIN
    )
    for stub in stubs:
        partners = [skel for skel in skels if skel.arch == stub.arch]
        if not partners:
            yield stub, f"{stub.source.name} calls a {stub.arch} skel, and there is none here"
        elif not _has_build_of(stub, partners):
            yield stub, f"{stub.source.name} is from another QNN build than the {stub.arch} skel"
        elif backends and not _has_build_of(stub, backends):
            yield stub, f"{stub.source.name} is from another QNN build than {backends[0].source.name}"

    archs = sorted({str(elf.arch) for elf in (*stubs, *skels)})
    newest = max((backend.sdk for backend in backends if backend.sdk), default=None)
    for found in held:
        contexts = contexts_in(found)
        other = next((each for each in contexts if archs and each.hexagon_arch not in (None, *archs)), None)
        if other:
            yield (
                found,
                f"{other.source.name} is for {other.hexagon_arch}, but the libraries are for {', '.join(archs)}",
            )
        newer = next((each for each in contexts if newest and each.least_minor > newest[1]), None)
        if newer and newest:
            needs = f"needs QNN 2.{newer.least_minor} or newer"
            yield found, f"{newer.source.name} {needs}, but the libraries are {dotted(newest)}"


def _has_build_of(elf: Elf, others: Sequence[Elf]) -> bool:
    return any(None in (elf.build_id, other.build_id) or elf.build_id == other.build_id for other in others)
