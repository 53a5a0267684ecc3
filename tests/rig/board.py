"""Test boards: a real SSH server in a sandbox with no network, reached by the real `ssh` through a Unix socket.

    python -m tests.rig.board openssh -- uv run workbench -s ssh://board

"openssh" has this computer's tools, with dash as sh and bash as the login shell. "dropbear" has only BusyBox.
Both run as an ordinary user. The `ssh` that is put first on PATH can reach nothing but the board.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.rig.cable import Cable
from tests.rig.rig import CACHE, QUIET, command_lines, wait_until, write_file

PARTS = CACHE / "ssh"
SERIAL = "ssh://board"
PASSWORD = "open sesame"
_PASSWORD_HASH = "$1$rig$xGrvMrzSWrhYVKyJ91YwT1"

# As ssh's ProxyCommand, it hands over a connection to the cable.
_PROXY = """\
import socket, sys
cable = socket.socket(socket.AF_UNIX)
cable.connect(sys.argv[1])
socket.send_fds(socket.socket(fileno=1), [b"x"], [cable.fileno()])
"""


def installed():
    return (PARTS / "inetd").exists() and all(map(shutil.which, ("ssh", "bwrap")))


def _libraries():
    return ":".join(f"/parts/{path.relative_to(PARTS)}" for path in PARTS.glob("root/**/lib/*-linux-gnu"))


class Board(ExitStack):
    """Has the methods of a Rig with one device."""

    def __init__(self, server="openssh", *, mbps=0, latency_ms=0, disk_bytes=0, settings=(), files=None, mounts=()):
        """`settings` are lines for sshd_config, or Dropbear's flags. `files` are texts by their path on the board."""
        super().__init__()
        try:
            self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="board-")))
            self._server, self.home = server, self._folder / "home"
            self.known_hosts, self.key = self._folder / "known_hosts", self._folder / "key"
            self._make_keys()
            self._configure_client()
            command = self._sandbox(disk_bytes, files or {}, mounts) + self._server_command(settings)
            with (self._folder / "server.log").open("w") as log:
                self._daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            self.callback(self._daemon.wait)
            self.callback(self._daemon.kill)
            wait_until((self._folder / "server.sock").exists)
            self._cable = Cable(self._folder / "server.sock", latency_ms, mbps, listen_at=self._folder / "cable.sock")
            self.callback(self._cable.close)
            self.env = {"PATH": f"{self._folder / 'client'}{os.pathsep}{os.environ['PATH']}"}
        except BaseException:
            self.close()
            raise

    @property
    def environment(self):
        return os.environ | self.env

    def change_host_key(self):
        host_key = self._folder / "host_key"
        host_key.unlink(missing_ok=True)
        if self._server == "openssh":
            _keygen(host_key)
            return host_key.with_suffix(".pub").read_text()
        libraries = _libraries().replace("/parts", str(PARTS))
        words = [PARTS / "root/usr/bin/dropbearkey", "-t", "ed25519", "-f", host_key]
        printed = subprocess.run(words, env={"LD_LIBRARY_PATH": libraries}, capture_output=True, text=True).stdout
        return next(line for line in printed.splitlines() if line.startswith("ssh-"))

    def sent(self):
        return self._cable.to_device

    def received(self):
        return self._cable.to_host

    def unplug(self, after_bytes=0):
        self._cable.pull(after_bytes)

    def freeze(self):
        self._cable.freeze()

    def plug(self):
        self._cable.plug()

    def processes(self):
        """The command lines of all that runs on the board, besides the server."""
        return [line for line in command_lines(self._daemon.pid) if not line.startswith(("bwrap", "/parts/", "sshd"))]

    def _make_keys(self):
        _keygen(self.key)
        self.known_hosts.write_text(f"board {self.change_host_key()}\n")

    def _configure_client(self):
        folder = self._folder
        write_file(folder / "proxy.py", _PROXY)
        settings = {
            "ProxyCommand": shlex.join([sys.executable, "-IS", str(folder / "proxy.py"), str(folder / "cable.sock")]),
            "ProxyUseFdpass": "yes",
            "User": "user",
            "IdentityFile": self.key,
            "IdentityAgent": "none",
            "UserKnownHostsFile": self.known_hosts,
            "GlobalKnownHostsFile": "/dev/null",
            "KexAlgorithms": "curve25519-sha256",
        }
        write_file(folder / "config", "".join(f"{name} {value}\n" for name, value in settings.items()))
        real = shutil.which("ssh", path=os.defpath)
        write_file(folder / "client/ssh", f'#!/bin/sh\nexec {real} -F {folder / "config"} "$@"\n', 0o755)

    def _sandbox(self, disk_bytes, files, mounts):
        root = self._folder / "root"
        shell = "/bin/bash" if self._server == "openssh" else "/bin/sh"
        self.home.mkdir(mode=0o755)
        files = {
            "/etc/passwd": f"user:{_PASSWORD_HASH}:1000:1000::/home/user:{shell}\n",
            "/etc/group": "user:x:1000:\n",
            "/etc/shells": f"{shell}\n",
            "/etc/os-release": 'PRETTY_NAME="Debian GNU/Linux 12 (bookworm)"\nID=debian\n',
        } | files
        for path, text in files.items():
            write_file(root / path.lstrip("/"), text, 0o755 if "/bin/" in path else 0o644)
        command = shlex.split(
            "bwrap --unshare-all --die-with-parent --uid 1000 --gid 1000 --cap-drop ALL --clearenv --hostname board "
            "--proc /proc --dev /dev --tmpfs /tmp --tmpfs /run --ro-bind /sys/devices/system/cpu "
            "/sys/devices/system/cpu --symlink usr/lib /lib --ro-bind-try /usr/lib64 /lib64 --symlink usr/bin /bin"
        )
        if self._server == "openssh":
            command += ["--ro-bind", "/usr", "/usr", "--ro-bind-try", "/etc/alternatives", "/etc/alternatives"]
        else:
            busybox = next(PARTS.glob("root/**/bin/busybox"))
            (tools := root / "usr/bin").mkdir(parents=True, exist_ok=True)
            for name in subprocess.check_output([busybox, "--list"], text=True).split():
                if not (tools / name).exists():
                    (tools / name).symlink_to(f"/parts/{busybox.relative_to(PARTS)}")
            command += ["--ro-bind", "/usr/lib", "/usr/lib", "--ro-bind", tools, "/usr/bin"]
        command += ["--bind", self._folder, "/rig", "--ro-bind", PARTS, "/parts"]
        command += ["--size", str(disk_bytes), "--perms", "755", "--tmpfs"] if disk_bytes else ["--bind", self.home]
        command += ["/home/user", "--perms", "700", "--dir", "/home/user/.ssh"]
        command += ["--ro-bind", f"{self.key}.pub", "/home/user/.ssh/authorized_keys"]
        for path in files:
            command += [] if path.startswith("/usr/bin/") else ["--ro-bind", root / path.lstrip("/"), path]
        for mount in mounts:
            command += ["--ro-bind", mount, mount]
        return [*command, "--setenv", "LD_LIBRARY_PATH", _libraries(), "/parts/inetd", "/rig/server.sock"]

    def _server_command(self, settings):
        if self._server == "dropbear":
            return ["/parts/root/usr/sbin/dropbear", "-i", "-r", "/rig/host_key", *settings]
        lines = [*settings, "HostKey /rig/host_key", "UsePAM no", "StrictModes no"]
        lines += ["Subsystem sftp /parts/root/usr/lib/openssh/sftp-server"]
        # From 9.8 on, sshd is several programs.
        for setting, program in (("SshdSessionPath", "sshd-session"), ("SshdAuthPath", "sshd-auth")):
            if (PARTS / "root/usr/lib/openssh" / program).exists():
                lines.append(f"{setting} /parts/root/usr/lib/openssh/{program}")
        write_file(self._folder / "sshd_config", "".join(f"{line}\n" for line in lines))
        return ["/parts/root/usr/sbin/sshd", "-i", "-f", "/rig/sshd_config", "-E", "/rig/server.log"]


def _keygen(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True, **QUIET)


if __name__ == "__main__":
    with Board(sys.argv[1]) as board:
        sys.exit(subprocess.run(sys.argv[3:], env=board.environment).returncode)
