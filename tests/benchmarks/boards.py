"""A board behind real OpenSSH: staging beside scp and rsync, and inventory beside one command a question."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

from tests.benchmarks.harness import WORKBENCH, Row, command, seconds
from tests.benchmarks.inventory import by_hand
from tests.rig.board import PARTS, SERIAL, Board
from tests.rig.rig import CACHE
from workbench.inventory.survey import read_facts
from workbench.session import Session

RSYNC = "root/usr/bin/rsync"


def rows():
    for mbps in (40, 110):
        yield from staging(mbps)
    with Board(latency_ms=50) as board, patch.dict(os.environ, board.env):
        device = Session(serials=[SERIAL]).device()
        # The user has a master connection too, so that neither side pays for signing in.
        master = ["ssh", "-oControlMaster=auto", "-oControlPersist=2", f"-oControlPath={board.home}/../typed", "board"]
        subprocess.run([*master, "true"], check=True)

        def one_command_each():
            for line in by_hand():
                subprocess.run([*master, line], stdin=subprocess.DEVNULL, capture_output=True)

        typed, ours = seconds(one_command_each, 1), seconds(lambda: read_facts(device), 5)
        yield Row("Inventory over SSH, 50 ms round trip", ours, peer="one ssh each", theirs=typed, at_least=5)


def staging(mbps):
    """The peers copy exactly the files that Workbench staged: real llama.cpp and a real model."""
    with Board(mbps=mbps, latency_ms=0) as board, tempfile.TemporaryDirectory() as scratch:
        env, files = board.environment, Path(scratch, "files")
        setup = ["--runtime", CACHE / "package-9222", "--model", CACHE / "smol.gguf", "--backend", "cpu"]
        stage = command(WORKBENCH, "-s", SERIAL, "stage", *setup, env=env)
        first = seconds(stage, 1)
        again = seconds(stage, 5)
        shutil.copytree(next(board.home.glob(".workbench/setups/*")), files)

        ssh = shutil.which("ssh", path=env["PATH"])
        scp = seconds(command("scp", "-S", ssh, "-r", files, "board:copy", env=env), 1)
        yield Row(f"First stage over SSH, 592 MB, {mbps} MB/s", first, peer="scp -r", theirs=scp, at_most=1.1)
        yield Row("stage again over SSH", again, at_most=1)
        libraries = next(PARTS.glob("root/usr/lib/*-linux-gnu"))
        remote = f"--rsync-path=env LD_LIBRARY_PATH=/parts/{libraries.relative_to(PARTS)} /parts/{RSYNC}"
        env |= {"LD_LIBRARY_PATH": str(libraries)}
        rsync = command(PARTS / RSYNC, "-a", remote, f"{files}/", "board:copy", env=env)
        rsync()
        yield Row("The same", again, peer="rsync -a", theirs=seconds(rsync, 5))
