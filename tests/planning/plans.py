"""Plans made by hand, to test transfer apart from the choosing of files."""

import filecmp
import posixpath
import random
from pathlib import Path

from tests.rig.profiles import ROOT
from workbench.artifacts.source import HostFile, Source
from workbench.inventory.facts import Facts
from workbench.planning.plan import Placement, Plan
from workbench.runtimes.llamacpp import LLAMA_CPP
from workbench.setups.setup import Backend, Setup

MB = 1_000_000


def write(path, size, seed=0, head=b""):
    """Bytes that depend on the name and the seed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(head + random.Random(f"{path.name}{seed}").randbytes(size - len(head)))
    return path


def library(path, size=MB, seed=0):
    return write(path, size, seed, head=b"\x7fELF")


def package(folder, model_size=3 * MB):
    """A file of each kind, by its place in a setup."""
    return {
        "bin/run": library(folder / "run", 400_000),
        "lib/libbig.so": library(folder / "libbig.so"),
        "lib/libsmall.so": library(folder / "libsmall.so", 5000),
        "models/model.gguf": write(folder / "model.gguf", model_size),
        "hparams.json": b"{}",
    }


def plan_of(files, name="one", root=ROOT, **details):
    """What is under bin/ is executable."""
    folder = f"{root}/setups/{name}"
    placements = tuple(
        Placement(f"{folder}/{place}", HostFile(what) if isinstance(what, Path) else what, place[:4] == "bin/")
        for place, what in files.items()
    )
    setup = Setup(runtime=Path(), model=Path("model.gguf"), name=name)
    return Plan(
        setup=setup,
        facts=Facts(),
        runtime=LLAMA_CPP,
        backend=Backend.CPU,
        folder=folder,
        files=placements,
        **details,
    )


def on_device(rig, path, number=0):
    return rig.tmp(number) / posixpath.relpath(path, posixpath.dirname(rig.devices[number].root))


def wrong_files(rig, plan, absent_is_fine=False):
    """The destinations that do not hold what their sources do."""
    filecmp.clear_cache()
    wrong = []
    for file in plan.files:
        there = on_device(rig, file.destination)
        if not there.exists():
            right = absent_is_fine
        elif isinstance(file.content, Source):
            right = filecmp.cmp(there, file.content.path, shallow=False)
        else:
            right = there.read_bytes() == file.content
        if not right:
            wrong.append(file.destination)
    return wrong
