"""Where a runtime or a model is: on this computer (a Path), on the device, or still on a server."""

import posixpath
import re
from pathlib import Path
from typing import TypeAlias

from workbench.errors import BadInput

STORED_NAME = re.compile(r"[0-9a-f]{16}-(.*)", re.DOTALL)
"""A model's name in a device's store: the start of its hash, then its own name."""


class _Prefixed:
    """A location that is typed with a prefix. `str()` gives that spelling, which also decides equality.

    These are not dataclasses, so that JSON shows them as text, as it does a Path.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Prefixed) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class OnDevice(_Prefixed):
    """`device:PATH`: a file or folder that is on the device already."""

    def __init__(self, path: str) -> None:
        self.path = posixpath.normpath("/" + path.lstrip("/"))
        folder, name = posixpath.split(self.path)
        stored = folder.endswith("/store") and STORED_NAME.fullmatch(name)
        self.name = stored[1] if stored else name

    def __str__(self) -> str:
        return f"device:{self.path}"


class HubModel(_Prefixed):
    """`hf:ORG/REPO[:QUANT]` or `hf:ORG/REPO/FILE`: a model on a Hugging Face hub."""

    def __init__(self, repo: str, quant: str | None = None, file: str | None = None) -> None:
        self.repo, self.quant, self.file = repo, quant, file
        family = re.sub(r"[-_.]gguf$", "", repo.partition("/")[2], flags=re.IGNORECASE)
        self.name = posixpath.basename(file) if file else f"{family}-{quant}" if quant else family

    def __str__(self) -> str:
        ending = f"/{self.file}" if self.file else f":{self.quant}" if self.quant else ""
        return f"hf:{self.repo}{ending}"


class Release(_Prefixed):
    """`release:TAG` or `release:latest`: a runtime as its makers publish it."""

    def __init__(self, tag: str = "latest") -> None:
        self.tag = tag
        self.name = str(self)

    def __str__(self) -> str:
        return f"release:{self.tag}"


RuntimeLocation: TypeAlias = Path | OnDevice | Release
ModelLocation: TypeAlias = Path | OnDevice | HubModel
Location: TypeAlias = RuntimeLocation | ModelLocation

_NAME = r"\w[\w.-]{0,95}"
_HUB_MODEL = re.compile(rf"(?P<repo>{_NAME}/{_NAME})(?::(?P<quant>{_NAME})|/(?P<file>[^:\\]{{1,400}}))?", re.ASCII)
_HUB_PAGE = re.compile(
    r"https://(?:huggingface|hf)\.co/([^/]+/[^/?#]+)(?:/(?:blob|resolve)/main(/[^?#]+))?(?:[?#].*|/)?"
)


def parse_prefixed(text: str) -> OnDevice | HubModel | Release | None:
    """Read a location that has a prefix, or a hub page's address. Returns None for a path on this computer."""
    if page := _HUB_PAGE.fullmatch(text.strip()):
        return _hub_model(page[1] + (page[2] or ""))
    prefix, colon, rest = text.lstrip().partition(":")
    match prefix.lower() + colon:
        case "device:":
            return OnDevice(rest)
        case "hf:":
            return _hub_model(rest.strip().strip("/"))
        case "release:":
            if not re.fullmatch(_NAME, rest.strip(), re.ASCII):
                raise BadInput(f"{text} names no release", "Write release:latest, or a tag such as release:b11312.")
            return Release(rest.strip().lower())
    return None


def _hub_model(text: str) -> HubModel:
    match = _HUB_MODEL.fullmatch(text)
    if not match or ".." in match["repo"] or {"", ".", ".."} & set((match["file"] or "file").split("/")):
        raise BadInput(f"hf:{text} names no model", "Write hf:ORG/REPO, hf:ORG/REPO:QUANT or hf:ORG/REPO/FILE.")
    return HubModel(match["repo"], match["quant"], match["file"])
