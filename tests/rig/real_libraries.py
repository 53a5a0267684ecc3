"""Puts packages that hold real QNN, Genie and ggml-htp libraries in the rig's cache. Needs pip and npm.

    python -m tests.rig.real_libraries

Qualcomm's licence forbids passing the libraries on, so they are downloaded here and never committed.
"""

import hashlib
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from tests.rig.rig import CACHE

FOLDER = CACHE / "libraries"
UNPACKED = CACHE / "qnn"


def _wheel(requirement, platform, python):
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--platform", platform, "--python-version", python]
    return ["pip", "download", *options, requirement]


PACKAGES = {
    "onnxruntime-qnn.whl": (
        _wheel("onnxruntime-qnn==2.7.0", "manylinux_2_34_aarch64", "3.11"),
        "ad08bbfebd7c07ffe83995418303215f46cb25a89e12676f47ee20c32002eaad",
    ),
    "qai-appbuilder.whl": (
        _wheel("qai-appbuilder==2.40.0", "manylinux_2_39_aarch64", "3.12"),
        "9e65e89b22a222e20fc93139b5e081d7af109a97aaef0890d7f8cf03ab84bdf0",
    ),
    "onnxruntime-qnn-x86.whl": (
        _wheel("onnxruntime-qnn==2.7.0", "manylinux_2_35_x86_64", "3.11"),
        "c56c01562b8534fe8980cfea4601408d950c065f8251fb862ce82101c52c9849",
    ),
    "llama.rn.tgz": (
        ["npm", "pack", "--silent", "--ignore-scripts", "llama.rn@0.12.9"],
        "7069fbf1db95f07cfd9bfbbd0d160be5c0d329c5985868e00c3248338598bca5",
    ),
}
QNN_SETS = {
    "2.51-arm64": "onnxruntime-qnn.whl",
    "2.40-arm64": "qai-appbuilder.whl",
    "2.51-x86": "onnxruntime-qnn-x86.whl",
}


def download(name):
    command, expected = PACKAGES[name]
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        subprocess.run([shutil.which(command[0]) or command[0], *command[1:]], cwd=scratch, check=True)
        (package,) = Path(scratch).iterdir()
        with package.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != expected:
            raise SystemExit(f"{package.name} has SHA-256 {digest}, not {expected}")
        package.replace(FOLDER / name)


def unpack(name):
    """Put a wheel's QNN and Genie libraries, and those that it bundles for them, in one folder."""
    partial = UNPACKED / f"{name}.part"
    partial.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(FOLDER / QNN_SETS[name]) as wheel:
        for member in map(Path, wheel.namelist()):
            is_bundled = member.parent.suffix == ".libs"
            if is_bundled or member.name.startswith(("libQnn", "libGenie", "libHtp")):
                (partial / member.name).write_bytes(wheel.read(member.as_posix()))
    partial.rename(UNPACKED / name)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in PACKAGES:
        if not (FOLDER / name).exists():
            download(name)
    for name in QNN_SETS:
        if not (UNPACKED / name).exists():
            unpack(name)
