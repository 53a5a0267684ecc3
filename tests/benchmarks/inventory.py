"""Inventory over a cable with a 50 ms round trip."""

import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from tests.benchmarks.harness import WORKBENCH, Row, command, seconds
from tests.rig.rig import Rig
from workbench.device import requests as r
from workbench.inventory import questions
from workbench.inventory.survey import read_facts


def by_hand():
    """The questions that `take` asks, each as one would type it. All properties count as one, and so does a glob."""
    for request in questions.FIRST:
        match request:
            case r.Run(argv):
                yield " ".join(argv)
            case r.Read(path, _, limit):
                yield f"head -c {limit} {path}"
            case r.ReadEach(patterns):
                yield from (f"cat {pattern}" for pattern in patterns)
            case r.Stat(path) | r.Find(path):
                yield f"ls {path}"
            case r.FreeSpace(path):
                yield f"df {path}"


def rows():
    with (
        tempfile.TemporaryDirectory() as home,
        patch.dict(os.environ, WORKBENCH_HOME=home),
        Rig(*["sm8750", "sa8295", "sm8635", "xr2"] * 4, latency_ms=50) as rig,
    ):

        def one_shell_each():
            for line in by_hand():
                rig.adb("-s", rig.serials[0], "shell", line, stdin=subprocess.DEVNULL, capture_output=True)

        def take_all(count):
            with ThreadPoolExecutor(count) as pool:
                return seconds(lambda: list(pool.map(read_facts, rig.devices[:count])), 7)

        def devices(count, cached):
            serials = [word for serial in rig.serials[:count] for word in ("-s", serial)]
            run = command(WORKBENCH, "devices", "--json", *serials, env=rig.environment)
            return seconds(run) if cached else seconds(run, before=lambda: shutil.rmtree(home, True))

        one, typed = take_all(1), seconds(one_shell_each)
        yield Row("Inventory, 50 ms round trip", one, peer="one adb shell each", theirs=typed, at_least=5)
        yield Row("Inventory of 8 devices", take_all(8), peer="one device", theirs=one, at_most=2)
        yield Row("Inventory of 16 devices", take_all(16), peer="one device", theirs=one)
        first = devices(1, cached=False)
        yield Row("devices, whole process, with the probe", first)
        yield Row("devices, whole process, cached", devices(1, cached=True))
        yield Row("devices, 8 with the probe", devices(8, False), peer="one device", theirs=first, at_most=2)
        yield Row("devices, 16 with the probe", devices(16, False), peer="one device", theirs=first)
