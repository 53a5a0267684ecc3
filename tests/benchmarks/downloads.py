"""Downloading a model from a loopback hub, as a whole process. Needs 4 GB of scratch space."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.benchmarks.harness import WORKBENCH, Row, command, seconds
from tests.benchmarks.staging import MB, random_model
from tests.rig.hub import Hub
from tests.rig.rig import Rig
from workbench.simulator.builders import write_gguf
from workbench.simulator.kit import make_kit

SIZES = (100 * MB, 1000 * MB)
LARGEST_VOCABULARY = 15_800_000
"""The bytes that Gemma 4's takes in a header."""


def rows():
    with tempfile.TemporaryDirectory() as scratch, Hub(Path(scratch), mbps=40) as hub, Rig("sm8750", mbps=40) as rig:
        folder = Path(scratch)
        kit = make_kit(folder / "kit")
        env = (
            rig.environment
            | hub.env
            | {"HF_HOME": str(folder / "cache"), "WORKBENCH_HOME": os.environ["WORKBENCH_HOME"]}
        )

        def workbench(verb, location, ok=(0,)):
            return command(WORKBENCH, verb, "--runtime", kit / "llama.cpp", "--model", location, env=env, ok=ok)

        def empty():
            for path in (folder / "cache", *rig.tmp().iterdir()):
                shutil.rmtree(path, ignore_errors=True)

        for size in SIZES:
            path = random_model(folder / f"{size}-Q4_0.gguf", size)
            hub.add_model(f"org/{size}", path.name, path)
            download = seconds(workbench("get", f"hf:org/{size}"), 1, empty)
            send = seconds(workbench("stage", path), 1, empty)
            both = seconds(workbench("stage", f"hf:org/{size}"), 1, empty)
            work = f"Download and stage {size // MB:,} MB, both links at 40 MB/s"
            yield Row(work, both, peer="the slower alone", theirs=max(download, send), at_most=1.2)
            yield Row(f"stage again, {size // MB:,} MB from a hub", seconds(workbench("stage", f"hf:org/{size}")))

        huge = write_gguf(
            folder / "huge-Q4_0.gguf",
            tensors={"blk.0.attn_q.weight": ("F16", (1000, 20_000_000))},
            metadata={"tokenizer.ggml.merges": ["12345678"] * (LARGEST_VOCABULARY // 16)},
        )
        hub.add_model("org/huge", huge.name, huge, digest="a" * 64)
        workbench("stage", "hf:org/huge", ok=(1,))()
        yield Row("Downloaded to refuse a 40 GB model", hub.sent_bytes(huge.name) / MB, "MB", at_most=20)
