"""Commands that cannot outlive their connection, nor leave children behind."""

import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from shlex import join, quote
from typing import Self

from workbench.device import scripts, strays
from workbench.device.channel import POLL_SECONDS, Transport
from workbench.device.protocol import Command, Output
from workbench.device.requests import require_inside
from workbench.errors import BadInput, DeviceLost, DeviceTimeout
from workbench.text import size

KILL_GROUP = "kill -s KILL -- -$$"
_CONFIRM_SECONDS = 2.0
_LONGEST_COMMAND = 100_000
"""Bytes. Linux takes 128 KiB in one variable."""

# Whatever stayed would hold the output open, but the shell must live to give the status. So the rest of its session
# are killed one by one, found without pgrep, which many boards lack. mksh can sleep through a TERM, so the watchdog
# always gets a KILL. USR1 wakes the watchdog where the end of the input cannot (see ssh/link.py). Signals are
# ignored before it is forked, or on a busy device one could end it before its first step.
_SUPERVISOR = """\
exec 3<&0 </dev/null; trap '' HUP USR1
(trap : USR1; read -r _ <&3; trap '' USR1; {tidy}{kill_group}) >/dev/null 2>&1 &
watchdog=$!; trap - HUP USR1; exec 3<&-
{script}
status=$?; {tidy}exec 2>/dev/null; trap '' TERM; kill -s KILL $watchdog
{ending}
exit $status"""
_KILL_THE_REST = """\
kill -s TERM -- -$$
for file in $(grep -ls ") . [0-9]* [0-9]* $$ " /proc/[0-9]*/stat); do
  pid=${file#/proc/}; pid=${pid%/stat}; [ $pid = $$ ] || kill -s KILL $pid
done"""
# Hangs up as a terminal does, once `setsid` or `nohup` on a script's last line has had time to act. A daemon may hold
# the output open for ever, so a mark in the output tells the end and the status.
_END_MARK = f"\x1f{secrets.token_hex(8)}:".encode()
_LEAVE_DAEMONS = f"""\
sleep 0.2; trap '' HUP; kill -s HUP -- -$$; printf '\\037%s%03d' {_END_MARK[1:].decode()} $status"""

OUT_OF_MEMORY = "Workbench ended this program because the device was running out of memory"

# It acts when less than 1/32 of the memory, and less than 384 MB, is available twice in a row. `$$` is the shell that
# goes on to become the program.
_MEMORY_GUARD = f"""\
( (low=0; while sleep 0.5; do
total=0 free=
while read -r name kb _; do
  case $name in MemTotal:) total=$kb;; MemAvailable:) free=$kb; break;; esac
done </proc/meminfo
[ -n "$free" ] || exit
if [ $free -lt $((total / 32)) ] && [ $free -lt 375000 ]; then low=$((low + 1)); else low=0; fi
[ $low -lt 2 ] || {{ echo "{OUT_OF_MEMORY} ($((free / 977)) MB left)" >&4; kill -s KILL $$; exit; }}
done) 4>&2 >/dev/null 2>&1 & ); """
"""Starts a guard that ends the program when memory is about to run out. The same shell must then `exec` the program.

Android's low-memory killer chooses only among apps, so it would close all of those and spare the model.
The guard runs on the device, where it keeps working however slow the link has become.
"""


def supervised(script: str, temporary: tuple[str, ...] = (), ending: str = _KILL_THE_REST) -> str:
    """Kill the script and its children when a line, or the connection's end, reaches its input.

    adbd itself only sends SIGHUP, to one pid, which a runtime can ignore or never see. An SSH server sends nothing.
    """
    tidy = f"rm -f {join(temporary)}; " if temporary else ""
    return _SUPERVISOR.format(script=script, tidy=tidy, kill_group=KILL_GROUP, ending=ending)


def _launch_script(command: Command, claim: str) -> str:
    owner = f"{command.owner}-{claim}" if command.owner else claim
    settings = [f"{name}={value}" for name, value in {**command.env, scripts.OWNER_VARIABLE: owner}.items()]
    # adbd's children begin nearly immune to the kernel's killer, which would then take the system's services.
    guard = _MEMORY_GUARD if command.guard_memory else ""
    launch = (
        f"unset launch; echo $$; echo 1000 2>/dev/null >/proc/$$/oom_score_adj; {guard}"
        f"cd {quote(command.cwd or '.')} && export {join(settings)} && exec {join(command.argv)}"
    )
    if len(launch.encode(errors="surrogateescape")) > _LONGEST_COMMAND:
        raise BadInput(f"The command is longer than {size(_LONGEST_COMMAND)}", "Put long text in a file.")
    # In a variable, so that `ps` shows other users none of the settings.
    setting, start = f"launch={quote(launch)}", "sh -c 'eval \"$launch\"'"
    if not command.owner:
        return supervised(f"{setting} {start}", command.temporary)
    # Only this parent bears the claim itself. It ends with the program, and from then on the daemons are no strays.
    parent = f"{scripts.OWNER_VARIABLE}={claim} sh -c {quote(f'{start}; exit $?')}"
    return supervised(f"{setting} {parent}", command.temporary, _LEAVE_DAEMONS)


class ShellProcess:
    """A Process that runs under the supervising script."""

    def __init__(self, serial: str, transport: Transport, command: Command) -> None:
        require_inside(transport.root, *command.temporary)
        self.exit_code: int | None = None
        self._serial, self._command, self._claim = serial, command, strays.claim()
        self._channel = transport.open_shell(_launch_script(command, self._claim), command.pty)
        self._reading = threading.Lock()
        self._confirm_by = float("inf")
        self._early: list[Output] = []
        self._held = b""
        try:
            self.pid = self._read_pid()
        except BaseException:
            self._close()
            raise

    def output(self, deadline: float | None = None) -> Iterator[Output]:
        while self._early:
            yield self._early.pop(0)
        yield from self._receive(deadline)

    def stop(self) -> None:
        if self.exit_code is None and self._confirm_by == float("inf"):
            self._confirm_by = time.monotonic() + _CONFIRM_SECONDS
            with suppress(DeviceLost):
                self._channel.write(b"\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        with suppress(DeviceLost):
            for _ in self._receive(None):
                pass
        self._close()

    def _receive(self, deadline: float | None) -> Iterator[Output]:
        give_up = time.monotonic() + (float("inf") if deadline is None else deadline)
        while True:
            with self._reading:
                if self.exit_code is not None:
                    return
                if time.monotonic() > self._confirm_by:
                    raise DeviceLost(self._serial)
                if (left := give_up - time.monotonic()) <= 0:
                    self.stop()
                    raise DeviceTimeout(f"{self._command.argv[0]} did not finish in {deadline:g} s, and was ended")
                event = self._channel.read(min(left, POLL_SECONDS))
                if isinstance(event, int):
                    self.exit_code = event
                    self._close()
                elif event and event.stream == "stdout" and self._command.owner:
                    event = self._before_the_end(event.data)
            if isinstance(event, Output):
                yield event

    def _before_the_end(self, data: bytes) -> Output | None:
        """The command's own part of some output. At the end mark, this takes the exit code and closes the channel."""
        data, mark, status = (self._held + data).partition(_END_MARK)
        if len(status) >= 3:
            self.exit_code = int(status[:3])
            self._close()
        # What is, or may turn out to be, the start of the mark is held back.
        at = data.rfind(_END_MARK[:1])
        at = at if not mark and at >= 0 and _END_MARK.startswith(data[at:]) else len(data)
        self._held = data[at:] + mark + status
        return Output("stdout", data[:at]) if at else None

    def _read_pid(self) -> int:
        """Read the launch script's first line. A terminal's echo before it is dropped, and what follows is kept."""
        seen = b""
        for output in self._receive(30):
            if output.stream == "stderr":
                self._early.append(output)
                continue
            seen += output.data
            if found := re.search(rb"^(\d+)\r?\n", seen, re.MULTILINE):
                if rest := seen[found.end() :]:
                    self._early.append(Output("stdout", rest))
                return int(found[1])
        complaint = seen + b"".join(output.data for output in self._early)
        raise scripts.refusal(self._command.argv[0], complaint.decode(errors="replace").strip().rpartition("\n")[2])

    def _close(self) -> None:
        self._channel.close()
        strays.release(self._claim)
