"""Runtimes as their makers publish them, in GitHub releases."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from workbench import storage
from workbench.artifacts.kinds import Gguf
from workbench.downloads import archives, web
from workbench.downloads.download import Download
from workbench.downloads.sites import NotDownloaded, Sites
from workbench.errors import BadInput, WorkbenchError
from workbench.inventory.facts import Facts
from workbench.job import Job
from workbench.setups.location import Release
from workbench.setups.setup import Backend, Setup

_TAG = re.compile(r"\w[\w.-]{0,95}", re.ASCII)


@dataclass(frozen=True)
class Build:
    """The one of a release's archives that suits a device."""

    kind: str
    """The end of the archive's name, such as "android-arm64"."""
    runs_on: str
    """Such as "NPU, GPU and CPU"."""
    usual_bytes: int
    note: str = ""
    """What it leaves unused on this device, and what that would take."""


@dataclass(frozen=True, kw_only=True)
class Publisher:
    """Where a runtime's releases are, and how to choose among their archives."""

    name: str
    repo: str
    licence: str
    build_for: Callable[[Facts, Backend], Build]
    """Raises BadInput if there is none for the device."""
    context_bytes: Callable[[Gguf, Setup], int]
    """The memory that a model's context will take, for refusing a model before the runtime is downloaded."""
    pointer: str | None = None
    """A release with a file of this name has no archives. The file holds the tag of the release that has them."""


class _Asset(msgspec.Struct):
    name: str
    size: Annotated[int, msgspec.Meta(ge=0)]
    browser_download_url: str
    digest: str | None = None


class _Release(msgspec.Struct):
    tag_name: str
    assets: list[_Asset]


def pinned(publisher: Publisher, release: Release, sites: Sites) -> Release:
    """Return the release that this name was resolved to before, or the name itself."""
    try:
        return Release(_pin_path(publisher, release, sites).read_text().strip() or release.tag)
    except (OSError, ValueError):
        return release


def folder_of(publisher: Publisher, release: Release, build: Build, sites: Sites) -> Path:
    """Where the release is, or will be, unpacked."""
    return sites.folder / "runtimes" / f"{publisher.name}-{pinned(publisher, release, sites).tag}-{build.kind}"


def open_release(publisher: Publisher, release: Release, build: Build, sites: Sites) -> Path:
    """Return the folder of a release that `get` has downloaded."""
    folder = folder_of(publisher, release, build, sites)
    if not folder.is_dir():
        raise NotDownloaded(release)
    return folder


def get(publisher: Publisher, release: Release, build: Build, sites: Sites, job: Job, update: bool = False) -> Path:
    """Download and unpack a release, unless it is here. Only `update` changes the tag that `latest` stands for."""
    folder = folder_of(publisher, release, build, sites)
    if folder.is_dir() and not (update and release == Release()):
        return folder
    job.report(f"Looking up {publisher.name}'s releases")
    found = _look_up(publisher, release if update else pinned(publisher, release, sites), sites)
    folder = folder_of(publisher, Release(found.tag_name), build, sites)
    if not folder.is_dir():
        download = _archive(publisher, found, build, folder, sites)
        try:
            download.finish(job)
            archives.unpack(download.path, folder, job)
        except (BadInput, FileNotFoundError):
            if not folder.is_dir():  # Otherwise another process finished first, and has deleted the archive.
                raise
        finally:
            with suppress(OSError):
                download.path.unlink()
    if found.tag_name != release.tag:
        storage.write_whole(_pin_path(publisher, release, sites), found.tag_name.encode())
    return folder


def _look_up(publisher: Publisher, release: Release, sites: Sites) -> _Release:
    def ask(tag: str) -> _Release:
        route = "latest" if tag == "latest" else f"tags/{tag}"
        url = f"{sites.releases.url}/repos/{publisher.repo}/releases/{route}"
        try:
            found, _ = web.read_json(sites.releases, url, _Release)
        except web.Denied as denial:
            if denial.status == 401:
                raise BadInput("GitHub does not accept GITHUB_TOKEN", "Renew it, or unset it.") from denial
            if denial.status != 404:
                raise
            remedy = f"Use release:latest, or a tag from the releases page of {publisher.repo}."
            raise BadInput(f"{publisher.name} has no release {tag}", remedy) from denial
        _checked_tag(found.tag_name)
        return found

    found = ask(release.tag)
    pointer = next((asset for asset in found.assets if asset.name == publisher.pointer), None)
    if not pointer:
        return found
    text, _ = web.read(sites.releases, pointer.browser_download_url)
    return ask(_checked_tag(storage.decode(text).strip()))


def _archive(publisher: Publisher, release: _Release, build: Build, folder: Path, sites: Sites) -> Download:
    suffixes = {f"-bin-{build.kind}{suffix}": suffix for suffix in archives.SUFFIXES}
    for asset in release.assets:
        for ending, suffix in suffixes.items():
            if asset.name.endswith(ending):
                path = folder.with_name(folder.name + suffix)
                digest = re.fullmatch(r"sha256:([0-9a-f]{64})", asset.digest or "")
                return Download(
                    site=sites.releases,
                    url=asset.browser_download_url,
                    size=asset.size,
                    sha256=digest[1] if digest else None,
                    path=path,
                    blob=path,
                    lock=folder.parent / ".locks" / folder.name,
                )
    raise BadInput(
        f"Release {release.tag_name} of {publisher.name} has no archive for {build.kind}",
        "A new release gets its files within hours, and an old one may never have had this kind. "
        "Try again later, or name another as release:TAG.",
    )


def _checked_tag(tag: str) -> str:
    """A tag becomes part of a folder's name."""
    if not _TAG.fullmatch(tag):
        raise WorkbenchError(f"The server gave {tag[:40]!a} as a release's tag", "Name a release as release:TAG.")
    return tag


def _pin_path(publisher: Publisher, release: Release, sites: Sites) -> Path:
    return sites.pins / f"{publisher.name}-{release.tag}"
