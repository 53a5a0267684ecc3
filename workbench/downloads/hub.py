"""Models on a Hugging Face hub, kept in the cache that llama.cpp and other tools share.

huggingface_hub is not used: it neither resumes across processes nor checks hashes, and it does not install from wheels
on every host.
"""

import io
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Annotated, Any
from urllib.parse import quote

import msgspec

from workbench import storage
from workbench.artifacts.kinds import FileArtifact
from workbench.artifacts.models import identify_whole
from workbench.artifacts.source import Folder, HostFile, HostFolder, Source
from workbench.downloads import web
from workbench.downloads.download import Download, Reader
from workbench.downloads.quants import choose_files, is_exact, model_files
from workbench.downloads.sites import NotDownloaded, Sites
from workbench.errors import BadInput, WorkbenchError
from workbench.job import Job
from workbench.setups.location import HubModel
from workbench.setups.setup import Backend

_MOST_PAGES = 20
"""Of a repository's file list. The hub puts 1,000 files on each."""
_SHA256 = re.compile(r"[0-9a-f]{64}")
_SAFE_PATH = re.compile(r"(?:[^./\\:\0-\x1f][^/\\:\0-\x1f]*/)*[^./\\:\0-\x1f][^/\\:\0-\x1f]*\.gguf", re.IGNORECASE)
_Commit = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40,64}\Z")]


class FileRecord(msgspec.Struct):
    size: int = 0
    sha256: str | None = None


class Listing(msgspec.Struct):
    """A repository's GGUF files at one commit. It is kept, so that a model neither changes nor needs the network."""

    repo: str
    commit: _Commit
    files: dict[str, FileRecord]
    licence: str | None = None


class HubFile(Source):
    """A file of a hub model. Reading it downloads whatever is not yet here."""

    def __init__(self, download: Download, job: Job, parts: "_Parts") -> None:
        self.download = download
        self.path = str(download.path)
        self.name = download.path.name
        self.size = download.size
        self.sha256 = download.sha256
        self.arriving = not download.done
        # What has not passed its check gets an identity of its own, so that nothing is remembered of it.
        self.identity = f"{self.path}|{parts.nonce}" if self.arriving else HostFile(self.path).identity
        self._job = job
        self._parts = parts

    @property
    def folder(self) -> Folder:
        return self._parts

    def open(self) -> IO[bytes]:
        if self.download.done:
            return self.download.path.open("rb")
        return io.BufferedReader(Reader(self.download, self._job, self._parts.reading_headers), buffer_size=1)


class _Parts(Folder):
    """The files of one model, as a folder in which the first part of a split model finds the others."""

    def __init__(self, downloads: Sequence[Download], job: Job) -> None:
        self.path = str(downloads[0].path.parent)
        self.nonce = os.urandom(8).hex()
        self.reading_headers = True
        self.parts = [HubFile(download, job, self) for download in downloads]

    @property
    def name(self) -> str:
        return Path(self.path).name

    def child(self, relative: str) -> Folder:
        return HostFolder(Path(self.path, relative))

    def files(self, depth: int = 1) -> dict[str, Source]:
        return {part.name: part for part in self.parts}


def open_model(model: HubModel, backend: Backend, sites: Sites, job: Job) -> FileArtifact:
    """Open a model that `look_up` has found before. Staging it downloads the rest as it goes."""
    downloads = known_files(model, backend, sites)
    if not (downloads and all(download.arrived for download in downloads)):
        raise NotDownloaded(model)
    return read_headers(downloads, job)


def read_headers(downloads: Sequence[Download], job: Job) -> FileArtifact:
    """Say what a model is, downloading no more of it than its headers."""
    folder = _Parts(downloads, job)
    try:
        return identify_whole(folder.parts[0])
    finally:
        folder.reading_headers = False


def known_files(model: HubModel, backend: Backend, sites: Sites) -> list[Download]:
    """Return the model's files if an earlier look-up, or another tool's download, tells them. Uses no network."""
    listing = saved_listing(model.repo, sites)
    if listing:
        with suppress(BadInput):
            return _downloads(listing, choose_files(model, list(listing.files), backend), sites)
    for listing in cached_listings(sites, model.repo):
        with suppress(BadInput):
            names = choose_files(model, list(listing.files), backend)
            if is_exact(model, names[0]):
                return _downloads(listing, names, sites)
    return []


def look_up(model: HubModel, backend: Backend, sites: Sites, job: Job, update: bool = False) -> FileArtifact:
    """Find the model's files on the hub, unless they are known, and read their headers."""
    downloads = [] if update else known_files(model, backend, sites)
    try:
        if not (downloads and all(download.arrived for download in downloads)):
            job.report(f"Looking up {model.repo}")
            downloads = _ask_hub(model, backend, sites, keep_commit=not update)
        job.report(f"Reading the header of {downloads[0].path.name}")
        return read_headers(downloads, job)
    except web.Denied as denial:
        raise _explained(denial, model, sites) from denial


def _ask_hub(model: HubModel, backend: Backend, sites: Sites, keep_commit: bool) -> list[Download]:
    earlier = saved_listing(model.repo, sites)
    # Moving to a newer commit would change the models of this repository that are in use.
    in_use = earlier and any(each.done for each in _downloads(earlier, list(earlier.files), sites))
    listing = earlier if earlier and in_use and keep_commit else _list_files(model.repo, sites)
    try:
        names = choose_files(model, list(listing.files), backend)
    except BadInput as error:
        if listing is not earlier:
            raise
        raise BadInput(error.title, f"{error.remedy} `workbench get --update` reads its list again.") from error
    for download, name in zip(_downloads(listing, names, sites), names, strict=True):
        if not (download.size and download.sha256):
            listing.files[name] = _ask_file(download.url, sites)
    storage.write_whole(_listing_path(model.repo, sites), msgspec.json.encode(listing))
    main = repo_folder(listing.repo, sites) / "refs" / "main"
    if listing is not earlier and not (keep_commit and main.exists()):
        storage.write_whole(main, listing.commit.encode())
    for download in _downloads(listing, list(listing.files), sites):
        if download.blob.is_file() and not download.done:
            download.finish(Job())  # The new commit left it as it was, so this only makes a link.
    return _downloads(listing, names, sites)


class _Repository(msgspec.Struct):
    sha: _Commit
    id: str = ""
    card: dict[str, Any] | None = msgspec.field(default=None, name="cardData")


class _Lfs(msgspec.Struct):
    oid: str = ""


class _Entry(msgspec.Struct):
    path: str
    type: str = "file"
    size: Annotated[int, msgspec.Meta(ge=0)] | None = None
    lfs: _Lfs | None = None


def _list_files(repo: str, sites: Sites) -> Listing:
    hub = sites.hub
    about, _ = web.read_json(hub, f"{hub.url}/api/models/{repo}/revision/main", _Repository)
    licence = (about.card or {}).get("license")
    # The hub ignores letter case in a name, and the shared cache's folders do not.
    name = about.id if about.id.lower() == repo.lower() else repo
    listing = Listing(name, about.sha, {}, licence if isinstance(licence, str) else None)
    page: str | None = f"{hub.url}/api/models/{name}/tree/{about.sha}?recursive=true"
    for _ in range(_MOST_PAGES):
        if page:
            entries, page = web.read_json(hub, page, list[_Entry])
            for entry in entries:
                if entry.type == "file" and _SAFE_PATH.fullmatch(entry.path):
                    listing.files[entry.path] = FileRecord(entry.size or 0, _sha256(entry.lfs.oid if entry.lfs else ""))
    return listing


def _ask_file(url: str, sites: Sites) -> FileRecord:
    """Some mirrors leave sizes and hashes out of the list, and a gated repository hides its hashes."""
    with web.request(sites.hub, url, method="HEAD") as response:
        headers = response.headers
    size = headers.get("X-Linked-Size") or headers.get("Content-Length", "")
    sha256 = _sha256((headers.get("X-Linked-Etag") or headers.get("ETag", "")).removeprefix("W/").strip('"'))
    if not (sha256 and size.isdecimal() and int(size)):
        title = f"The hub gives no size and hash for {posixpath.basename(url)}, so it could not be checked"
        raise WorkbenchError(title, "Download it in another way, and give its path as the model.")
    return FileRecord(int(size), sha256)


def _explained(denial: web.Denied, model: HubModel, sites: Sites) -> WorkbenchError:
    if sites.hub.files:
        return BadInput(f"{model} is not a practice model", "`workbench --simulate models` lists those that are.")
    log_in = "check that HF_TOKEN is that account's" if sites.hub.token else "set HF_TOKEN or run `hf auth login`"
    if denial.code == "GatedRepo":
        return BadInput(f"{model.repo} is gated", f"Accept its terms on its page at the hub, then {log_in}.")
    if denial.code == "RepoNotFound" or denial.status in (401, 404):
        return BadInput(f"The hub has no repository {model.repo}", f"Check its spelling. If it is private, {log_in}.")
    return denial


def repo_folder(repo: str, sites: Sites) -> Path:
    return sites.hub_cache / f"models--{repo.replace('/', '--')}"


def saved_listing(repo: str, sites: Sites) -> Listing | None:
    return _read_listing(_listing_path(repo, sites))


def saved_listings(sites: Sites) -> list[Listing]:
    """Those of the repositories that Workbench has looked up, the latest first."""
    paths = sorted((sites.folder / "models").glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
    return list(filter(None, map(_read_listing, paths)))


def cached_listings(sites: Sites, repo: str | None = None) -> Iterator[Listing]:
    """Yield what the shared cache holds of each repository's main branch, whichever tool downloaded it."""
    for folder in [repo_folder(repo, sites)] if repo else sorted(sites.hub_cache.glob("models--*--*")):
        with suppress(OSError, ValueError):
            commit = msgspec.convert((folder / "refs" / "main").read_text().strip(), _Commit)
            yield _snapshot(folder.name.removeprefix("models--").replace("--", "/", 1), folder / "snapshots" / commit)


def other_commits(listing: Listing, sites: Sites) -> list[Listing]:
    """What the shared cache holds of a repository at other commits, as an update leaves it."""
    snapshots = sorted((repo_folder(listing.repo, sites) / "snapshots").glob("*"))
    return [_snapshot(listing.repo, folder) for folder in snapshots if folder.name != listing.commit]


def _snapshot(repo: str, folder: Path) -> Listing:
    files = {
        path.relative_to(folder).as_posix(): FileRecord(path.stat().st_size, _sha256(path.resolve().name))
        for path in sorted(folder.rglob("*.gguf"))
        if path.is_file()
    }
    return Listing(repo, folder.name, files)


def models_in(listing: Listing, sites: Sites) -> Iterator[tuple[HubModel, list[Download]]]:
    """Yield each model of a repository, with its files."""
    for names in model_files(list(listing.files)):
        if listing.files.keys() >= set(names):  # A cache may hold only some parts of a split model.
            yield HubModel(listing.repo, file=names[0]), _downloads(listing, names, sites)


def _downloads(listing: Listing, names: Sequence[str], sites: Sites) -> list[Download]:
    folder = repo_folder(listing.repo, sites)
    return [
        Download(
            site=sites.hub,
            url=f"{sites.hub.url}/{listing.repo}/resolve/{listing.commit}/{quote(name)}",
            size=listing.files[name].size,
            sha256=listing.files[name].sha256,
            path=folder / "snapshots" / listing.commit / name,
            blob=folder / "blobs" / str(listing.files[name].sha256),
            lock=sites.hub_cache / ".locks" / folder.name / f"{listing.files[name].sha256}.lock",
        )
        for name in names
    ]


def _listing_path(repo: str, sites: Sites) -> Path:
    return sites.folder / "models" / f"{repo.lower().replace('/', '--')}.json"


def _read_listing(path: Path) -> Listing | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Listing)
    except (OSError, ValueError):
        return None


def _sha256(text: str) -> str | None:
    return text if _SHA256.fullmatch(text) else None
