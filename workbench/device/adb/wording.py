"""How a user of adb would do what Workbench does, and where Android lets its shell write."""

from workbench.command_line import command_line, remote_script
from workbench.device.adb.address import ServerAddress

SHELL_HOME = "/data/local/tmp"


class AdbWording:
    tool = "adb"

    def __init__(self, serial: str, server: ServerAddress | None = None) -> None:
        self._adb = ["adb"]
        if server and server.named:
            self._adb += ["-L", f"localfilesystem:{server}" if server.socket_file else f"tcp:{server}"]
        # A serial that several devices share has its transport's number after a "#".
        _, shared, number = serial.rpartition("#")
        self._adb += ["-t", number] if shared and number.isdecimal() else ["-s", serial]

    def shell(self, script: str, terminal: bool = False) -> str:
        return command_line(*self._adb, "shell", *(["-tt"] if terminal else []), remote_script(script))

    def send(self, file: str, path: str) -> str:
        return command_line(*self._adb, "push", file, path)

    def forward(self, port: int) -> str:
        return command_line(*self._adb, "forward", f"tcp:{port}", f"tcp:{port}")
