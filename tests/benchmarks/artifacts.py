"""Identifying files, and scanning an SDK of the usual size and one ten times as large."""

import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from tests.benchmarks.harness import WORKBENCH, Row, command, seconds
from tests.rig.real_libraries import FOLDER
from workbench import storage
from workbench.artifacts.models import open_model
from workbench.artifacts.scan import scan
from workbench.job import Job
from workbench.simulator.builders import elf, write_gguf


def write_sdk(folder, count):
    """Of every 50 files, two are libraries, three have no telling suffix, and the rest are headers and pages."""
    library = elf("v68", soname="libx.so", exports=[f"f{number}" for number in range(500)], padding=50_000)
    for number in range(count):
        place = folder / f"part{number // 2500}" / f"folder{number // 25}"
        place.mkdir(parents=True, exist_ok=True)
        suffix = [".so", ".so.1", "", ".1", ".dat", *[".h", ".html", ".py"] * 15][number % 50]
        (place / f"file{number}{suffix}").write_bytes(library if ".so" in suffix else b"text")
    return folder


def scan_rows(name, place, peer=None):
    def forget():
        shutil.rmtree(storage.cache_folder(), ignore_errors=True)

    first = seconds(lambda: scan([place], Job()), before=forget)
    beside = {"peer": "readelf -hd on each library", "theirs": seconds(peer)} if peer else {}
    yield Row(f"Scan {name}, first time", first, **beside)
    yield Row(f"Scan {name}, again", seconds(lambda: scan([place], Job())))


def rows():
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, WORKBENCH_HOME=f"{scratch}/home"):
        for count in (5_000, 50_000):
            sdk = write_sdk(Path(scratch, str(count)), count)
            peer = command("find", sdk, "-name", "*.so*", "-exec", "readelf", "-hd", "{}", "+")
            yield from scan_rows(f"{count:,} files", sdk, peer)
        if (wheel := FOLDER / "onnxruntime-qnn.whl").exists():
            yield from scan_rows("a real QNN wheel of 87 MB", wheel)
        for count in (25_000, 250_000):
            words = [f"token{number}" for number in range(count)]
            keys = {"tokenizer.ggml.tokens": words, "tokenizer.ggml.merges": words}
            model = write_gguf(Path(scratch, "model.gguf"), layers=32, width=4096, metadata=keys)
            yield Row(f"Read a GGUF header of {count:,} tokens", seconds(lambda path=model: open_model(path), 1))
        yield Row("`inspect` that model, whole process", seconds(command(WORKBENCH, "inspect", model)))
