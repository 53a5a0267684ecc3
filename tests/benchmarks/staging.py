"""`workbench stage`, as a whole process, beside `adb push` on a 40 MB/s cable. Needs 10 GB of scratch space."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks.harness import WORKBENCH, Row, command, seconds
from tests.rig.rig import Rig
from workbench.simulator.builders import write_gguf
from workbench.simulator.kit import make_kit

MB = 1_000_000
QNN_SIZES = {
    "aarch64-android/libQnnHtp.so": 4.9,
    "aarch64-android/libQnnSystem.so": 1.85,
    "aarch64-android/libQnnHtpV??Stub.so": 0.5,
    "hexagon-v??/unsigned/libQnnHtpV??Skel.so": 13,
    "hexagon-v??/unsigned/libQnnHtpV??.so": 3.75,
}
"""What `powerserve create` gathers, in MB: 93 for five archs, and 24 for one."""


def fill(path, start, stop):
    """With bytes that no transfer can compress."""
    with path.open("r+b") as file:
        file.seek(start)
        for at in range(start, stop, MB):
            file.write(os.urandom(min(MB, stop - at)))


def model(path, size):
    write_gguf(path, tensors={"blk.0.ffn_up.weight": ("Q4_0", (1024, size // 576))})
    fill(path, 100_000, path.stat().st_size)
    return path


class Race:
    def __init__(self, rig):
        self.rig = rig

    def empty(self):
        for path in self.rig.tmp().iterdir():
            shutil.rmtree(path)

    def stage(self, *flags):
        return command(WORKBENCH, "stage", *flags, env=self.rig.environment)

    def push(self, *paths, repeats):
        def before():
            self.empty()
            (self.rig.tmp() / "pushed").mkdir()

        push = command("adb", "push", *paths, "/data/local/tmp/pushed", env=self.rig.environment)
        return seconds(push, repeats, before)

    def first_stage(self, *flags, repeats):
        return seconds(self.stage(*flags), repeats, self.empty)


def models(race, kit):
    runtime = kit / "llama.cpp"
    for label, size in (("100 MB", 100 * MB), ("1 GB", 1000 * MB), ("4.4 GB", 4400 * MB)):
        file = model(kit / "model.gguf", size)
        flags = ("--runtime", runtime, "--model", file)
        beside_push = partial(Row, peer="adb push", theirs=race.push(runtime, file, repeats=1))
        first = race.first_stage(*flags, repeats=1)
        yield beside_push(f"First stage of a {label} model", first, at_most=1.1 if size >= 1000 * MB else None)
        if label == "1 GB":
            sent = race.rig.sent()
            yield beside_push("stage again, 1 GB, nothing changed", seconds(race.stage(*flags), 5), at_least=20)
            yield Row("stage again, bytes to the device", (race.rig.sent() - sent) / 5000, "kB", at_most=100)
        file.unlink()


def libraries(race, kit):
    gathered = []
    for pattern, size in QNN_SIZES.items():
        for file in (kit.sdk / "lib").glob(pattern):
            fill(file, file.stat().st_size, int(size * MB))
            gathered.append(file)
    assert round(sum(file.stat().st_size for file in gathered) / MB) == 93
    runtime, folder = kit / "powerserve-sa8295", kit / "models/practice-8295"
    flags = ("--runtime", runtime, "--model", folder, "--libs", kit.sdk, "--libs", kit.hexagon_tools)
    theirs = race.push(runtime, folder, *gathered, repeats=5)
    ours = race.first_stage(*flags, repeats=5)
    yield Row("First stage of QNN libraries", ours, peer="adb push of every arch", theirs=theirs, at_least=2)


def rows():
    for work, profile in ((libraries, "sa8295"), (models, "sm8750")):
        with tempfile.TemporaryDirectory() as scratch, Rig(profile, mbps=40, latency_ms=1) as rig:
            yield from work(Race(rig), make_kit(Path(scratch)))
