"""How often `compare` is right about real llama.cpp, and what a sweep adds to the time of its runs."""

import json
import os
import subprocess
from pathlib import Path

from tests.benchmarks.harness import WORKBENCH, Row, seconds
from tests.rig.rig import CACHE, Rig

TRIALS = 20
IDLE_LAYERS = 9
"""These make the test model decode about 20% more slowly."""
SHORT = ("-n", "24", "-p", "Write a long story.", "--threads", "1", "--context", "256")


def rows():
    home = Path(os.environ["WORKBENCH_HOME"])
    slow = CACHE / "smol-slow.gguf"
    if not slow.exists():
        maker = Path(__file__).parents[1] / "rig/make-model.py"
        subprocess.run(["uv", "run", "-q", maker, slow, str(IDLE_LAYERS)], check=True)
    models = {"usual": CACHE / "smol.gguf", "same": CACHE / "smol.gguf", "slow": slow}
    tables = (f"[setups.{name}]\nruntime='{CACHE}/package-9222'\nmodel='{path}'\n" for name, path in models.items())
    (home / "workbench.toml").write_text("".join(tables))

    with Rig("linux-board") as rig:

        def workbench(*words):
            done = subprocess.run([WORKBENCH, *words, "--json"], env=rig.environment, cwd=home, capture_output=True)
            done.check_returncode()
            return json.loads(done.stdout)

        def apart():
            for name in models:
                workbench("bench", name, *SHORT)

        for how, measure in (("benched apart", apart), ("by turns", lambda: workbench("bench", *models, *SHORT))):
            same, slower = [], []
            for _ in range(TRIALS):
                measure()
                same.append(workbench("compare", "usual", "same")["decode_tps"])
                slower.append(workbench("compare", "usual", "slow")["decode_tps"])
            right = sum(each["verdict"] == "no difference" for each in same)
            caught = sum(each["verdict"] == "slower" for each in slower)
            ratio = sorted(each["ratio"] for each in slower)[TRIALS // 2]
            yield Row(f'A setup with itself, {how}: "no difference"', right, f"of {TRIALS}", at_least=19)
            yield Row(f'A setup that is {1 - ratio:.0%} slower, {how}: "slower"', caught, f"of {TRIALS}", at_least=19)

        for count in (2, 20):
            words = ("bench", "usual", "-n", "2", "--threads", "1", "--prompt-tokens", "48,64", "-r", str(count // 2))
            yield Row(f"A sweep of {count} short runs", seconds(lambda words=words: workbench(*words), 1))
