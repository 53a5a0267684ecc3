"""doctor reads headers only, so a model's size must not matter."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.benchmarks.harness import WORKBENCH, Row, by_turns, command, seconds
from tests.rig import arm
from tests.rig.rig import Rig
from workbench.simulator.builders import write_gguf
from workbench.simulator.kit import make_kit

SDK_FILES = (5_000, 50_000)
CONFIG_FILES = (40, 400)


def model(path, size):
    """A sparse file, with the header of an everyday model: 288 tensors and 128,000 tokens."""
    tensors = {f"blk.{number}.ffn_up.weight": ("F16", (1024, size // 2048 // 288)) for number in range(288)}
    tokens = {"tokenizer.ggml.tokens": [f"token{number}" for number in range(128_000)]}
    return write_gguf(path, "F16", tensors=tensors, metadata=tokens)


def board_rows():
    """Real QNN for a Debian board, whose conf.d names as many boards as Debian does, and ten times as many."""
    for count in CONFIG_FILES:
        other = "machines:\n  Board {0}:\n    DSP_LIBRARY_PATH: {0}/dsp\n"
        configs = {f"/usr/share/hexagon-dsp/conf.d/{number}.yaml": other.format(number) for number in range(count)}
        with tempfile.TemporaryDirectory() as home, Rig(arm.board().plus(files=configs), mbps=40, latency_ms=1) as rig:
            (rig.tmp() / "qnn").mkdir()
            for name in ("libQnnHtp.so", "libQnnHtpV73Stub.so"):
                (rig.tmp() / "qnn" / name).symlink_to(f"/qnn/2.51-arm64/{name}")
            (rig.tmp() / "qnn/libcdsprpc.so").symlink_to("/usr/lib/aarch64-linux-gnu/libcdsprpc.so.1")
            (rig.tmp() / "qnn/libQnnHtpV73Skel.so").write_bytes(arm.stand_in_skel())
            env = rig.environment | {"WORKBENCH_HOME": home}
            run = command(WORKBENCH, "doctor", "--on-device", "/data/local/tmp/qnn", env=env)
            yield Row(f"doctor, real QNN on a board with {count} conf.d files, first time", seconds(run, 1))
            yield Row(f"doctor, real QNN on a board with {count} conf.d files", seconds(run, 5))


def rows():
    yield from board_rows()
    with tempfile.TemporaryDirectory() as scratch, Rig("sa8295", mbps=40, latency_ms=1) as rig:
        kit = make_kit(Path(scratch, "kit"))
        env = os.environ | rig.env | {"WORKBENCH_HOME": str(Path(scratch, "home"))}
        env.pop("ADB_SERVER_SOCKET", None)

        def doctor(*flags):
            # Exit 1 is disk-full, where the host has less than 8 GB free. The work is the same.
            run = command(WORKBENCH, "doctor", *flags, ok=(0, 1), env=env)
            run()
            return run

        for place, folder, prefix in (("host", kit.folder, ""), ("device", rig.tmp(), "device:/data/local/tmp/")):
            files = [model(folder / f"{size}.gguf", size) for size in (8 * 10**9, 10**8)]
            models = (prefix + file.name if prefix else file for file in files)
            large, small = by_turns(*(doctor("--runtime", kit / "llama.cpp", "--model", each) for each in models))
            yield Row(f"doctor, an 8 GB model on the {place}", large, peer="a 100 MB model", theirs=small, at_most=1.2)

        def by_hand(name, sizes):
            shutil.copytree(kit / "llama.cpp", rig.tmp() / name)
            for number, size in enumerate(sizes):
                model(rig.tmp() / name / f"{number}.gguf", size)
            return doctor("--on-device", f"/data/local/tmp/{name}")

        large, small = by_turns(by_hand("large", [5 * 10**9] * 4), by_hand("small", [25 * 10**6] * 4))
        yield Row("doctor --on-device, 20 GB of models", large, peer="100 MB of them", theirs=small, at_most=1.2)

        flags = ("--runtime", kit / "powerserve-sa8295", "--model", kit / "models/practice-8295")
        for count in SDK_FILES:
            for number in range(count):
                header = kit.sdk / f"include/{number // 100}/{number}.h"
                header.parent.mkdir(parents=True, exist_ok=True)
                header.touch()
            run = doctor(*flags, "--libs", kit.sdk, "--libs", kit.hexagon_tools)
            yield Row(f"doctor, an SDK of {count:,} files", seconds(run, 5))
