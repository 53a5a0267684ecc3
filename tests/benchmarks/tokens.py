"""Tokens a second under `workbench run`, beside the same command typed into `adb shell`."""

import json
import statistics
import subprocess
import tempfile

from tests.benchmarks.harness import WORKBENCH, Row, by_turns
from tests.rig.rig import CACHE, Rig
from workbench.runtimes.llamacpp.output import speeds

PROMPT = "Write a long story about a lighthouse keeper."
PAIRS = 7


def rows():
    with Rig("linux-board") as rig, tempfile.TemporaryDirectory() as home:
        setup = ("--runtime", CACHE / "package-9222", "--model", CACHE / "smol.gguf", "--threads", "1")

        def workbench(tokens):
            words = [WORKBENCH, "run", *setup, "--temperature", "0", "-n", str(tokens), "-p", PROMPT, "--json"]
            environment = rig.environment | {"WORKBENCH_HOME": home}
            return json.loads(subprocess.run(words, env=environment, capture_output=True, check=True).stdout)

        def typed(command):
            line = f"{command.rpartition(' -bf ')[0]} -p '{PROMPT}'"
            return speeds(rig.adb("shell", line, capture_output=True, text=True).stderr.splitlines())

        short = workbench(1)["command"]
        ours, theirs = by_turns(lambda: workbench(1), lambda: typed(short), 15)
        yield Row("run, one token, already staged", ours, "s", "adb shell", theirs)
        yield Row("What run adds to the bare command", ours - theirs, at_most=0.25)

        for tokens in (20, 200):
            # In turns, so that both meet the same load on the machine.
            ours, theirs = [], []
            for _ in range(PAIRS):
                result = workbench(tokens)
                ours.append(result["decode_tps"])
                theirs.append(typed(result["command"]).decode_tps)
            medians = statistics.median(ours), statistics.median(theirs)
            yield Row(
                f"Tokens a second, up to {tokens}", medians[0], "tokens/s", "adb shell", medians[1], at_least=0.98
            )
