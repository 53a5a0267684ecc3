"""Test devices: Android's own adb server and adbd, with mksh and toybox, each in a sandbox.

    python -m tests.rig.rig sa8295 sm8750 -- uv run workbench

The identity (properties, sysfs, logcat) is made up, in profiles.py. There is no DSP, GPU, bionic or SELinux.
adbd listens on a Unix socket and the server on a private port, with its discovery off, so nothing reaches a network.
"""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil

from tests.rig.cable import Cable
from tests.rig.profiles import PROFILES, Profile
from workbench.device.adb.address import ServerAddress
from workbench.device.adb.hub import AdbHub

CACHE = Path(os.environ.get("RIG_CACHE", Path.home() / ".cache/workbench-rig"))
ADB = CACHE / "bin/adb"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

GETPROP = r"""#!/system/bin/sh
[ $# = 0 ] && exec cat /rig/props
while IFS= read -r line; do
  case $line in "[$1]: ["*) value=${line#*]: [}; echo "${value%]}"; exit;; esac
done </rig/props
echo "$2"
"""

LOGCAT = r"""#!/system/bin/sh
from=+1 follow=-f
while [ $# -gt 0 ]; do
  case $1 in
    -d) follow=;;
    -t|-T) [ $1 = -t ] && follow=; shift; case $1 in *[!0-9]*) ;; *) from=$1;; esac;;
  esac
  shift
done
exec tail -n $from $follow /rig/logcat.txt
"""


def installed():
    return (CACHE / "props.so").exists() and all(map(shutil.which, (ADB, "bwrap", "toybox", "mksh")))


def wait_until(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"still waiting for {condition}")
        time.sleep(0.02)
    return result


def command_lines(pid):
    """Those of all the processes below this one."""
    lines = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            lines.append(" ".join(process.cmdline()))
    return list(filter(None, lines))


def _log_requests(logcat, data):
    """Since March 2026 adbd writes each service that is asked of it to the log. The rig's adbd is older."""
    for header in re.finditer(rb"OPEN.{8}(.{4}).{4}\xb0\xaf\xba\xb1", data, re.DOTALL):
        service = data[header.end() :][: int.from_bytes(header[1], "little")].rstrip(b"\0").decode(errors="replace")
        prefix = time.strftime("%m-%d %H:%M:%S.000  3898  3898 I adbd    : ")
        with logcat.open("a") as log:
            log.writelines(f"{prefix}{line}\n" for line in f"adbd service requested '{service}'".split("\n"))


def write_file(path, content, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)


def _build_root(profile, home):
    root, tools = home / "root", home / "root/system/bin"
    for folder in (tools, home / "tmp", root / "sys", root / "vendor", root / "dev"):
        folder.mkdir(parents=True, exist_ok=True)
    for name, program in (("toybox", "toybox"), ("sh", "mksh"), ("tr", "tr")):  # Debian's toybox lacks tr
        shutil.copy(shutil.which(program), tools / name)
    for name in set(subprocess.check_output(["toybox"], text=True).split()) - set(profile.missing_tools):
        (tools / name).symlink_to("toybox")
    (home / "logcat.txt").touch()
    write_file(root / "etc/passwd", "shell:x:2000:2000::/:/system/bin/sh\n")
    write_file(root / "etc/group", "shell:x:2000:\n")
    if profile.props:
        write_file(home / "props", "".join(f"[{name}]: [{value}]\n" for name, value in sorted(profile.props.items())))
        write_file(tools / "getprop", GETPROP, 0o755)
        write_file(tools / "logcat", LOGCAT, 0o755)
    for path, content in profile.files.items():
        write_file(root / path.lstrip("/"), content, 0o755 if "/bin/" in path else 0o644)
    for path in profile.denied:
        (root / path.lstrip("/")).chmod(0)
    branches = {}
    for number, (command, output) in enumerate(profile.commands.items()):
        write_file(home / f"out/{number}", output)
        name, _, arguments = command.partition(" ")
        branches.setdefault(name, []).append(f"  {shlex.quote(arguments)}) exec cat /rig/out/{number};;\n")
    for name, cases in branches.items():
        write_file(tools / name, f'#!/system/bin/sh\ncase "$*" in\n{"".join(cases)}esac\nexit 1\n', 0o755)


def _sandbox(profile, home, mounts):
    root = home / "root"
    libraries = next(CACHE.glob("root/usr/lib/*/android")).relative_to(CACHE)
    command = shlex.split(
        "bwrap --unshare-all --die-with-parent --uid 2000 --gid 2000 --cap-drop ALL --clearenv --proc /proc "
        "--dev /dev --symlink system/bin /bin --symlink usr/lib /lib "
        "--ro-bind-try /usr/lib64 /lib64"
    )
    # A device with libraries of its own gets only those of the host's that its shell needs.
    host_libraries = f"/usr/lib/{libraries.parent.name}" if profile.binds else "/usr/lib"
    command += ["--ro-bind", host_libraries, host_libraries]
    shared = [root / folder for folder in ("", "proc", "dev", "usr", "usr/lib")]
    for path in (path for folder in shared for path in folder.glob("*") if path not in shared):
        command += ["--ro-bind", path, f"/{path.relative_to(root)}"]
    for path, source in profile.binds.items():
        command += ["--ro-bind", source, path]
    for mount in mounts:
        command += ["--ro-bind", mount, mount]
    command += ["--bind", home, "/rig", "--ro-bind", CACHE, "/adbd"]
    if profile.disk_bytes:
        command += ["--size", str(profile.disk_bytes), "--tmpfs", "/data/local/tmp"]
    else:
        command += ["--bind", home / "tmp", "/data/local/tmp"]
    environment = {
        "PATH": "/system/bin",
        "TMPDIR": "/data/local/tmp",
        "LD_LIBRARY_PATH": f"/adbd/{libraries}",
        "LD_PRELOAD": "/adbd/props.so",
        "RIG_MODEL": profile.props.get("ro.product.model", "board"),
    }
    for name, value in environment.items():
        command += ["--setenv", name, value]
    return [*command, "--remount-ro", "/", "/adbd/root/usr/lib/android-sdk/platform-tools/adbd"]


class Rig(ExitStack):
    """A private adb server with a device for each profile, given by name or as a Profile."""

    def __init__(self, *profiles, mbps=0, latency_ms=0, mounts=()):
        super().__init__()
        self._cables, self._daemons = [], []
        try:
            scratch = tempfile.TemporaryDirectory(prefix="rig-", ignore_cleanup_errors=True)
            self._folder = Path(self.enter_context(scratch))
            for profile in profiles:
                self._boot(profile if isinstance(profile, Profile) else PROFILES[profile], mounts, mbps, latency_ms)
            # After the cables have their ports, or one of them could be given this one.
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            self.env = {"ADB_EMU": "0", "ADB_USB": "0", "ADB_MDNS": "0", "ANDROID_ADB_SERVER_PORT": str(port)}
            self.env["PATH"] = f"{ADB.parent}{os.pathsep}{os.environ['PATH']}"
            self.hub = AdbHub(ServerAddress(port=port, named=True))
            self.serials = [cable.serial for cable in self._cables]
            self.devices = [self.hub.open(serial) for serial in self.serials]
            self.callback(self.kill_server)
            self.start_server()
        except BaseException:
            self.close()
            raise

    @property
    def environment(self):
        """This process's, aimed at the private server."""
        return {name: value for name, value in os.environ.items() if name != "ADB_SERVER_SOCKET"} | self.env

    def adb(self, *arguments, **options):
        return subprocess.run([ADB, *arguments], env=self.environment, **(options or QUIET))

    def start_server(self):
        self.adb("start-server").check_returncode()
        for number in range(len(self.serials)):
            self.plug(number)

    def kill_server(self):
        self.adb("kill-server")

    def tmp(self, number=0):
        """The device's /data/local/tmp."""
        return self._folder / str(number) / "tmp"

    def root(self, number=0):
        """The profile's files, which a test may change while the device runs."""
        return self._folder / str(number) / "root"

    def logcat(self, number=0):
        """Append to this file to make the device log."""
        return self._folder / str(number) / "logcat.txt"

    def sent(self, number=0):
        return self._cables[number].to_device

    def received(self, number=0):
        return self._cables[number].to_host

    def unplug(self, number=0, after_bytes=0):
        """Pull the cable now, or once that many more bytes have crossed it."""
        self._cables[number].pull(after_bytes)

    def freeze(self, number=0):
        """Let nothing more cross the cable, with no end told, until `plug`."""
        self._cables[number].freeze()

    def corrupt(self, number=0, after_bytes=0):
        """Flip one bit on the cable, once that many more bytes have gone to the device."""
        self._cables[number].corrupt_at = self.sent(number) + after_bytes

    def plug(self, number=0):
        """Returns once the device is usable, sparing the ten seconds that adb waits between its own tries."""
        serial = self.serials[number]
        was_out = self._cables[number].plug()

        def ready():
            return any(each.serial == serial and each.ready for each in self.hub.attached())

        if was_out:
            self.adb("disconnect", serial)
        wait_until(lambda: ready() or (self.adb("connect", serial) and ready()))

    def processes(self, number=0):
        """The command lines of all that runs on the device, besides adbd."""
        return [line for line in command_lines(self._daemons[number].pid) if not line.endswith("platform-tools/adbd")]

    def _boot(self, profile, mounts, mbps, latency_ms):
        home = self._folder / str(len(self._cables))
        _build_root(profile, home)
        daemon = subprocess.Popen(_sandbox(profile, home, mounts), **QUIET)
        self.callback(daemon.wait)
        self.callback(daemon.kill)
        wait_until((home / "adbd.sock").exists)
        self._daemons.append(daemon)
        overhear = partial(_log_requests, home / "logcat.txt") if profile.adbd_logs_requests else None
        self._cables.append(Cable(home / "adbd.sock", latency_ms, mbps, overhear=overhear))
        self.callback(self._cables[-1].close)


if __name__ == "__main__":
    split = sys.argv.index("--")
    with Rig(*sys.argv[1:split]) as rig:
        sys.exit(subprocess.run(sys.argv[split + 1 :], env=rig.environment).returncode)
