"""Pushing files and starting programs as a user without Workbench would, so that no check stands in the way."""

import http.client
import json
from contextlib import contextmanager
from dataclasses import dataclass

from tests.rig.profiles import ROOT
from tests.rig.rig import wait_until
from workbench.device import requests as r
from workbench.device.protocol import Command
from workbench.simulator.hub import SimulatedHub

HOME = f"{ROOT}/by-hand"
PORT = 8080


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str
    logcat: str


class Shell:
    def __init__(self, name):
        self.device = SimulatedHub().open(f"simulated-{name}")

    def push(self, source, destination):
        """A file into a folder, or a folder's contents."""
        files = [path for path in source.rglob("*") if path.is_file()] if source.is_dir() else [source]
        base = source if source.is_dir() else source.parent
        writes = [
            r.Write(f"{HOME}/{destination}/{path.relative_to(base).as_posix()}", path.read_bytes(), True)
            for path in files
        ]
        self.device.ask(*writes).check()

    def write(self, name, data):
        self.device.ask(r.Write(f"{HOME}/{name}", data)).check()

    def remove(self, name):
        self.device.ask(r.Remove((f"{HOME}/{name}",))).check()

    def run(self, *argv, pty=False, **env):
        streams = {"stdout": "", "stderr": ""}
        with self.device.start(Command(argv, env, HOME, pty)) as process:
            for output in process.output(30):
                streams[output.stream] += output.data.decode()
        logcat = r.Run(("logcat", "-d"))
        return Ran(process.exit_code, *streams.values(), self.device.ask(logcat)[logcat].stdout)

    @contextmanager
    def serving(self, program, *arguments, **env):
        with self.device.start(Command((program, *arguments), env, HOME, pty=True)) as process:
            wait_until(lambda: PORT in self.device.board.listeners and self.http("/v1/models")[0] == 200)
            yield process

    def http(self, path, body=None):
        connection = http.client.HTTPConnection("device")
        with self.device.connect(PORT) as connection.sock:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            with connection.getresponse() as response:
                return response.status, response.read().decode()
