"""Which servers downloads come from, and which folders they go to."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from workbench import storage
from workbench.errors import BadInput

_HUB = "https://huggingface.co"
_GITHUB_API = "https://api.github.com"


@dataclass(frozen=True)
class Site:
    url: str
    variable: str
    """The variable that names another server."""
    token_variable: str
    token: str | None = field(default=None, repr=False)
    """Sent to `url`, and to no other host."""
    offline: bool = False
    files: Path | None = None
    """For practice: a folder that answers in the server's place."""


@dataclass(frozen=True)
class Sites:
    hub: Site
    releases: Site
    hub_cache: Path
    """Hugging Face's cache, which llama.cpp and other tools share."""
    folder: Path
    """Workbench's own: unpacked runtimes, and the file list of each repository."""
    pins: Path
    """The tag that `release:latest` stands for. It is not in the cache, since losing it would change setups."""


def sites(practice: bool = False) -> Sites:
    """Read the environment. Practice downloads use no network, and stay apart from real ones."""
    if practice:
        folder = storage.cache_folder().absolute() / "practice"
        site = Site("http://practice.invalid", "", "", files=folder / "site")
        return Sites(site, site, folder / "hub", folder / "downloads", folder / "pins")
    hub = _setting("MODEL_ENDPOINT", "HF_ENDPOINT") or _HUB
    api = (_setting("WORKBENCH_GITHUB_API") or _GITHUB_API).rstrip("/")
    offline = _setting("HF_HUB_OFFLINE").lower() in ("1", "on", "yes", "true")
    github_token = _setting("GITHUB_TOKEN", "GH_TOKEN") if api == _GITHUB_API else None
    home = _folder("HF_HOME") or (_folder("XDG_CACHE_HOME") or Path.home() / ".cache") / "huggingface"
    return Sites(
        hub=Site(hub.rstrip("/"), "HF_ENDPOINT", "HF_TOKEN", _hub_token(home), offline),
        releases=Site(api, "WORKBENCH_GITHUB_API", "GITHUB_TOKEN", github_token),
        hub_cache=_folder("LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE") or home / "hub",
        folder=storage.cache_folder().absolute() / "downloads",
        pins=storage.data_folder() / "pins",
    )


class NotDownloaded(BadInput):
    """A setup names something on a server that the user has not yet asked Workbench to get."""

    def __init__(self, what: object) -> None:
        remedy = "In the app, start a chat to download it. On the command line, use `workbench get`."
        super().__init__(f"{what} has not been downloaded yet", remedy)


def _setting(*names: str) -> str:
    # cmd.exe keeps the quotes of `set NAME="value"`.
    return next(filter(None, (os.environ.get(name, "").strip('" \r\n') for name in names)), "")


def _folder(*names: str) -> Path | None:
    return Path(text).expanduser().absolute() if (text := _setting(*names)) else None


def _hub_token(home: Path) -> str | None:
    """HF_TOKEN, or the token that `hf auth login` saved."""
    try:
        return _setting("HF_TOKEN") or storage.decode((_folder("HF_TOKEN_PATH") or home / "token").read_bytes()).strip()
    except OSError:
        return None
