"""`workbench stage`, as a whole process, beside `adb push` 34 on a 40 MB/s cable. Needs 3 GB of scratch space."""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

from tests.benchmarks.harness import WORKBENCH, Row, command, seconds
from tests.rig.hub import Hub
from tests.rig.rig import CACHE, Rig
from workbench.simulator.builders import write_gguf
from workbench.simulator.kit import make_kit

MB = 1_000_000
PACKAGE, MODEL = CACHE / "package-9222", CACHE / "smol.gguf"
REAL = ("--runtime", PACKAGE, "--model", MODEL, "--backend", "cpu")


def random_model(path, size):
    """With weights that no transfer can compress."""
    write_gguf(path, tensors={"blk.0.ffn_up.weight": ("Q4_0", (1024, size // 576))})
    with path.open("r+b") as file:
        file.seek(100_000)
        for at in range(100_000, stop := path.stat().st_size, MB):
            file.write(os.urandom(min(MB, stop - at)))
    return path


def empty(folder):
    for path in folder.iterdir():
        shutil.rmtree(path)


def first_times(ours, theirs, folder, repeats):
    """By turns, each into an empty folder."""

    def afresh(work):
        empty(folder)
        (folder / "pushed").mkdir()
        return seconds(work, 1)

    pairs = [(afresh(theirs), afresh(ours)) for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*pairs, strict=True)][::-1]


def against_push(rig, label, flags, paths, repeats=3, at_most=1.1):
    stage = command(WORKBENCH, "stage", *flags, env=rig.environment)
    push = command("adb", "push", *paths, "/data/local/tmp/pushed", env=rig.environment)
    ours, theirs = first_times(stage, push, rig.tmp(), repeats)
    return Row(label, ours, peer="adb push", theirs=theirs, at_most=at_most)


def libraries(scratch):
    tiny = random_model(scratch / "tiny.gguf", MB)
    with Rig("linux-board", mbps=40, latency_ms=1) as rig:
        flags = ("--runtime", PACKAGE, "--model", tiny, "--backend", "cpu")
        yield against_push(rig, "First stage of real llama.cpp, 447 MB", flags, (PACKAGE, tiny))
        yield against_push(rig, "The same with a real 145 MB model", REAL, (PACKAGE, MODEL))


def models(scratch):
    runtime = make_kit(scratch) / "llama.cpp"
    with Rig("sm8750", mbps=40, latency_ms=1) as rig:
        for label, size, at_most in (("100 MB", 100 * MB, None), ("1 GB", 1000 * MB, 1.1)):
            flags = ("--runtime", runtime, "--model", model := random_model(scratch / "model.gguf", size))
            row = against_push(rig, f"First stage of a {label} model", flags, (runtime, model), 1, at_most)
            yield row
        sent, again = rig.sent(), seconds(command(WORKBENCH, "stage", *flags, env=rig.environment), 5)
        yield Row("stage again, 1 GB, nothing changed", again, peer="adb push", theirs=row.theirs, at_least=20)
        yield Row("stage again, bytes to the device", (rig.sent() - sent) / 5000, "kB", at_most=100)

        empty(rig.tmp())
        with Hub(scratch, mbps=40) as hub:
            hub.add_model("org/model", "model-Q4_0.gguf", model)
            environment = rig.environment | hub.env | {"HF_HOME": str(scratch / "hf")}
            both = command(
                WORKBENCH, "stage", "--runtime", runtime, "--model", "hf:org/model", "--yes", env=environment
            )
            label = "Download and stage 1 GB, both links at 40 MB/s"
            yield Row(label, seconds(both, 1), peer="stage alone", theirs=row.ours, at_most=1.2)


def rows():
    for subject in (libraries, models):
        with tempfile.TemporaryDirectory() as scratch:
            yield from subject(Path(scratch))
