"""One signed-in connection to a board, which every script and socket then shares."""

import atexit
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any

from workbench.device import linux
from workbench.device.channel import POLL_SECONDS, script_input
from workbench.device.protocol import Output
from workbench.device.ssh import failures
from workbench.device.ssh.address import SshAddress
from workbench.device.ssh.channel import SshChannel, remote_command
from workbench.errors import DeviceLost

SILENT_SECONDS = 16
"""ssh gives up on a board that has not answered for about this long."""
LEASE_SECONDS = 30
"""The board ends all that Workbench runs there when it has heard nothing for this long."""
CAN_SHARE = sys.platform != "win32"
"""Windows' ssh cannot share a connection. There each script makes its own, which takes a key."""

_CONNECT_SECONDS = 10
_GREETING_SECONDS = 45
_LONGEST_SOCKET_FOLDER = 60

# Runs on the board for as long as the link lasts. A server may not notice a lost link for hours, and never tells a
# script on a terminal that its input has ended. So when its own input ends, or falls silent, this ends the link's
# scripts, which it knows by the tag. It first lets each one tidy up (see supervision.py).
_KEEPER = """\
trap '' HUP PIPE
end_all() {{
  pids=$(grep -ls '[w]orkbench-{tag}' /proc/[0-9]*/cmdline | cut -d/ -f3)
  if [ "$pids" ]; then kill -s USR1 $pids; sleep 1; for pid in $pids; do kill -s KILL -- -$pid; done; fi
  kill -s KILL -- -$$
}}
printf '%s ' $$; {greeting}
exec >/dev/null 2>&1
(trap 'missed=0' USR1; missed=0; while [ $((missed += 1)) -le {ticks} ]; do sleep {tick}; done; end_all) & timer=$!
while read -r _; do kill -s USR1 $timer; done
end_all"""


class Link:
    """Connects when it is made, and raises NotConnected if it cannot. It ends with Workbench, however that ends."""

    def __init__(self, address: SshAddress, may_ask: bool) -> None:
        """With `may_ask`, ssh may ask on the terminal for a password, or about a new host key."""
        self.alive = True
        self.forwarding_denied = False
        self._address, self._tag = address, secrets.token_hex(8)
        self._folder = _socket_folder() if CAN_SHARE else None
        self._keeper: SshChannel | None = None
        self._spare: SshChannel | None = None
        self._opening = threading.Lock()
        atexit.register(self.close)
        try:
            self._keeper = self._start_keeper(may_ask and CAN_SHARE)
            pid, _, home = self._greeting(self._keeper, may_ask).partition(" ")
            self.root = linux.work_folder(str(address), home)
            self._keeper_pid = int(pid)
        except BaseException:
            if self._keeper:
                self._keeper.abort()  # It may be asking for a password, and would go on asking.
            self.close()
            raise
        threading.Thread(target=self._keep, args=(self._keeper,), daemon=True).start()

    def open_shell(self, script: str, pty: bool) -> SshChannel:
        """Run a script. A shell takes two round trips to start, so the next one is started ahead of its need."""
        with self._opening:
            spare, self._spare = self._spare, None
            if not pty:
                channel = self._started(spare, pty)
            else:
                self._spare = spare and self._started(spare, pty=False)
                channel = self._started(None, pty)
            self._spare = self._spare or self._new_shell(pty=False)
            if not self.alive:  # It was lost just now, too late for `close` to see this one.
                self._spare.close()
        channel.write(script_input(f"{linux.PRIVATE}\n{script}", pty))
        return channel

    def ssh(self, *flags: str, command: str | None = None) -> subprocess.Popen[bytes]:
        """Start an ssh that uses this link, and never asks the user anything."""
        argv = self._argv(*flags, "-oControlMaster=no", "-oBatchMode=yes", command=command)
        return self._spawn(argv, start_new_session=True)

    def close(self) -> None:
        self.alive = False
        atexit.unregister(self.close)
        for channel in filter(None, (self._spare, self._keeper)):
            channel.close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _started(self, spare: SshChannel | None, pty: bool) -> SshChannel:
        """Return a shell that is ready for its script: the spare one, unless that has ended while it waited."""
        if spare and spare.await_start(_GREETING_SECONDS):
            return spare
        if self.alive:
            channel = self._new_shell(pty)
            if channel.await_start(_GREETING_SECONDS):
                return channel
            if b"Session open refused" in channel.preamble["stderr"]:
                raise failures.too_few_sessions(self._address)
        raise DeviceLost(str(self._address))

    def _new_shell(self, pty: bool) -> SshChannel:
        process = self.ssh("-tt" if pty else "-T", command=remote_command(self._tag, pty, self._keeper_pid))
        return SshChannel(str(self._address), process, pty)

    def _argv(self, *flags: str, command: str | None) -> list[str]:
        """Return ssh's words. The user's configuration says how to get in, but not what a session is like."""
        if not (program := shutil.which("ssh")):
            raise failures.no_ssh(self._address)
        options = {
            "ControlPath": f'"{self._folder}/link"' if self._folder else "none",
            "ControlPersist": "no",
            "ConnectTimeout": _CONNECT_SECONDS,
            "ServerAliveInterval": max(1, SILENT_SECONDS // 4),
            "ServerAliveCountMax": 3,
            "ClearAllForwardings": "yes",
            "RemoteCommand": "none",
            "PermitLocalCommand": "no",
            "EscapeChar": "none",
        }
        *port, destination = self._address.arguments
        settings = [f"-o{name}={value}" for name, value in options.items()]
        return [program, "-a", "-x", *flags, *settings, *port, "--", destination, *([command] if command else [])]

    def _spawn(self, argv: list[str], **options: Any) -> subprocess.Popen[bytes]:
        """Start ssh out of the reach of Ctrl+C, which may mean only that an answer is to stop."""
        if sys.platform == "win32":
            options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        pipe, environment = subprocess.PIPE, os.environ | {"TERM": "dumb"}
        return subprocess.Popen(argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, **options)

    def _start_keeper(self, may_ask: bool) -> SshChannel:
        flags = ["-T", "-oLogLevel=INFO", f"-oControlMaster={'yes' if CAN_SHARE else 'no'}"]
        argv = self._argv(*flags, *([] if may_ask else ["-oBatchMode=yes"]), command=remote_command("keeper", False))
        if may_ask:
            # To ask, ssh must stay on the terminal. It ignores Ctrl+C there if it starts that way.
            process = self._spawn(["/bin/sh", "-c", "trap '' INT; exec \"$@\"", "sh", *argv])
        else:
            process = self._spawn(argv, start_new_session=True)
        keeper = SshChannel(str(self._address), process)
        tick = max(1, LEASE_SECONDS // 6)
        script = _KEEPER.format(tag=self._tag, greeting=linux.home_script(), tick=tick, ticks=LEASE_SECONDS // tick)
        keeper.write(script_input(script))
        return keeper

    def _greeting(self, keeper: SshChannel, patient: bool) -> str:
        """Wait for the keeper's first line."""
        give_up = time.monotonic() + (float("inf") if patient else _GREETING_SECONDS)
        printed = {"stdout": b"", "stderr": b""}
        with suppress(DeviceLost):
            while time.monotonic() < give_up and not isinstance(event := keeper.read(POLL_SECONDS), int):
                if event:
                    printed[event.stream] += event.data
                if printed["stdout"].endswith(b"\n"):
                    return printed["stdout"].decode(errors="surrogateescape")
        said = b"\n".join([keeper.preamble["stdout"], keeper.preamble["stderr"], printed["stderr"]])
        raise failures.explain(self._address, said.decode(errors="replace"))

    def _keep(self, keeper: SshChannel) -> None:
        """Renew the lease until the link ends, and read what ssh has to say about it."""
        with suppress(DeviceLost):
            while not isinstance(event := keeper.read(LEASE_SECONDS / 10), int):
                if isinstance(event, Output):
                    self.forwarding_denied |= b"administratively prohibited" in event.data
                keeper.write(b"\n")
        self.close()


def _socket_folder() -> str:
    """Make a private folder whose path is short enough for a socket's, and has nothing that ssh would expand."""
    usual = tempfile.gettempdir()
    suits = len(os.fsencode(usual)) <= _LONGEST_SOCKET_FOLDER and not set(usual) & set('%$"')
    return tempfile.mkdtemp(prefix="wb-", dir=usual if suits else "/tmp")
