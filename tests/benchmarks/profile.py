"""`workbench profile --log`, beside llama.cpp's own script. LLAMA_CPP_SOURCE names a checkout that has it."""

import os
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.harness import WORKBENCH, Row, by_turns, command, seconds
from tests.profile import logs

_LAYERS = 32
_LINES_A_PASS = 4 * _LAYERS + 2


def rows():
    source = os.environ.get("LLAMA_CPP_SOURCE")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile.log")
        ours = command(WORKBENCH, "profile", "--log", path)

        def write(lines):
            with path.open("w") as file:
                file.write(logs.one_pass(512, _LAYERS))
                for number in range(lines // _LINES_A_PASS):
                    file.write(logs.one_pass(1, _LAYERS, 100 + number % 50, number * 7_000_000))

        write(1_000_000)
        if source:
            script = command(sys.executable, Path(source, "scripts/snapdragon/ggml-hexagon-profile.py"), path)
            own, peers = by_turns(ours, script, 3)
            yield Row("profile --log, 1M lines", own, "s", "ggml-hexagon-profile.py", peers, 2)
        else:
            yield Row("profile --log, 1M lines", seconds(ours))
        trace = command(WORKBENCH, "profile", "--log", path, "--trace", Path(folder, "trace.json"))
        yield Row("profile --log --trace, 1M lines", seconds(trace, 1))
        for name, lines in (("1,000", 1_000), ("10M", 10_000_000)):
            write(lines)
            yield Row(f"profile --log, {name} lines", seconds(ours, 1))
