"""What `--simulate` downloads from: a folder laid out as the hub's and GitHub's addresses, with stand-in files."""

import hashlib
import json
import posixpath
import shutil
import tarfile
import tomllib
from pathlib import Path

from filelock import FileLock

from workbench import storage
from workbench.simulator.kit import Kit, practice_kit

_TAG = "b0-simulated"
_COMMIT = "0" * 40
_PACKAGES = {"android-arm64-snapdragon": "llama.cpp", "android-arm64": "llama.cpp-cpu"}


def make_practice_site() -> None:
    """Write the site, unless it is as new as the kit and the list of models."""
    kit = practice_kit()
    site = kit.folder.with_name("site")
    catalogue = storage.asset("models.toml").read_text(encoding="utf-8")
    stamp, edition = site / ".edition", (kit / ".edition").read_text() + catalogue
    with FileLock(site.with_suffix(".lock")):
        if not stamp.exists() or stamp.read_text(encoding="utf-8") != edition:
            shutil.rmtree(site, ignore_errors=True)
            _write_release(site, kit)
            for entry in tomllib.loads(catalogue)["model"]:
                _write_repository(site, kit, entry["repo"], entry["quant"])
            stamp.write_text(edition, encoding="utf-8")


def _write_release(site: Path, kit: Kit) -> None:
    site.mkdir(parents=True)
    assets = []
    for kind, package in _PACKAGES.items():
        path = site / f"llama-{_TAG}-bin-{kind}.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            archive.add(kit / package, f"llama-{_TAG}")
        url, digest = f"http://practice.invalid/{path.name}", f"sha256:{_sha256(path)}"
        assets.append({"name": path.name, "size": path.stat().st_size, "browser_download_url": url, "digest": digest})
    for route in ("latest", f"tags/{_TAG}"):
        _write_json(site / "repos/ggml-org/llama.cpp/releases" / route, {"tag_name": _TAG, "assets": assets})


def _write_repository(site: Path, kit: Kit, repo: str, quant: str) -> None:
    path = site / repo / "resolve" / _COMMIT / f"{posixpath.basename(repo).removesuffix('-GGUF')}-{quant}.gguf"
    path.parent.mkdir(parents=True)
    shutil.copyfile(kit.gguf, path)
    file = {"path": path.name, "size": path.stat().st_size, "lfs": {"oid": _sha256(path)}}
    _write_json(site / "api/models" / repo / "revision/main", {"sha": _COMMIT})
    _write_json(site / "api/models" / repo / "tree" / _COMMIT, [file])


def _write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
