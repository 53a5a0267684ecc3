"""This computer as a device, for someone who sits at a Linux board or wants to try Workbench without one."""

import os
import socket
import subprocess
import sys
from contextlib import closing
from functools import cached_property
from pathlib import Path

from workbench.command_line import command_line
from workbench.device import linux
from workbench.device.channel import READ_SCRIPT, collect, script_input
from workbench.device.pipes import PipeChannel
from workbench.device.protocol import Attached
from workbench.errors import NoDevice

SERIAL = "local"


class LocalWording:
    tool = "shell"

    def shell(self, script: str, terminal: bool = False) -> str:
        return script

    def send(self, file: str, path: str) -> str:
        return command_line("cp", file, path)

    def forward(self, port: int) -> str:
        return ""


class LocalTransport:
    wording = LocalWording()
    zstd_receiver = None

    @cached_property
    def root(self) -> str:
        with closing(self.open_shell(linux.home_script())) as channel:
            return linux.work_folder(SERIAL, os.fsdecode(collect(channel, SERIAL, 30).stdout))

    def check(self, may_ask: bool = False) -> Attached:
        """Say whether this computer can be used as a device."""
        try:
            _ = self.root
        except NoDevice as error:
            return Attached(SERIAL, "unusable", remedy=f"{error.title}. {error.remedy}")
        return Attached(SERIAL, model="This computer")

    def open_shell(self, script: str, pty: bool = False) -> PipeChannel:
        reading, writing = _output_ends(pty)
        try:
            process = subprocess.Popen(
                ["sh", "-c", READ_SCRIPT],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=writing,
                stderr=writing if pty else subprocess.PIPE,
                cwd=Path.home() if Path.home().is_dir() else "/",
                env=os.environ | {"TERM": "dumb"},
                start_new_session=True,
            )
        finally:
            os.close(writing)
        channel = PipeChannel(SERIAL, process, {"stdout": os.fdopen(reading, "rb", 0), "stderr": process.stderr})
        channel.write(script_input(f"{linux.PRIVATE}\n{script}"))
        return channel

    def connect(self, port: int) -> socket.socket:
        return socket.create_connection(("127.0.0.1", port))


def _output_ends(pty: bool) -> tuple[int, int]:
    """Return the reading and writing ends of a terminal or a pipe."""
    if sys.platform == "linux":
        return os.openpty() if pty else os.pipe()
    raise NoDevice("Only a Linux computer can be a device itself", "Reach a board with -s ssh://USER@HOST.")
