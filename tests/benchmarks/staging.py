"""`workbench stage`, as a whole process, beside `adb push` 34 and `scp -r`. Needs 3 GB of scratch space."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.benchmarks.harness import WORKBENCH, Row, by_turns, command, seconds
from tests.rig.board import PARTS, SERIAL, Board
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
        if path.name != ".ssh":
            shutil.rmtree(path)


def first_times(ours, theirs, folder, repeats):
    """By turns, each into an empty folder."""

    def afresh(work):
        empty(folder)
        (folder / "pushed").mkdir()
        return seconds(work, 1)

    pairs = sorted((afresh(theirs), afresh(ours))[::-1] for _ in range(repeats))
    return [sorted(times)[repeats // 2] for times in zip(*pairs, strict=True)]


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


def over_ssh(scratch):
    with Board(mbps=40, latency_ms=1) as board:
        stage = command(WORKBENCH, "-s", SERIAL, "stage", *REAL, env=board.environment)
        ssh = shutil.which("ssh", path=board.environment["PATH"])
        scp = command("scp", "-S", ssh, "-r", PACKAGE, MODEL, "board:pushed", env=board.environment)
        ours, theirs = first_times(stage, scp, board.home, 1)
        yield Row("First stage over SSH, 592 MB", ours, peer="scp -r", theirs=theirs, at_most=1.1)

        libraries = ":".join(map(str, PARTS.glob("root/**/lib/*-linux-gnu")))
        far = "--rsync-path=LD_LIBRARY_PATH=$(echo /parts/root/usr/lib/*-linux-gnu) /parts/root/usr/bin/rsync"
        environment = board.environment | {"LD_LIBRARY_PATH": libraries}
        rsync = command(PARTS / "root/usr/bin/rsync", "-a", far, PACKAGE, MODEL, "board:pushed", env=environment)
        rsync()
        ours, theirs = by_turns(stage, rsync)
        yield Row("stage again over SSH", ours, at_most=1)
        yield Row("The same, beside rsync", ours, peer="rsync -a", theirs=theirs)


def rows(subjects=(libraries, models, over_ssh)):
    for subject in subjects:
        with tempfile.TemporaryDirectory() as scratch:
            yield from subject(Path(scratch))
