"""A Device made from anything that can open a remote shell. A new transport, such as SSH, plugs in here."""

import re
import secrets
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from shlex import join, quote
from typing import Any, Protocol, Self

from workbench.device import journal, scripts, strays
from workbench.device.protocol import Command, Output
from workbench.device.requests import ROOT, Answers, FreeSpace, Reason, Refused, Request, Stat, require_ours
from workbench.device.scripts import Result
from workbench.errors import DeviceLost, DeviceTimeout
from workbench.job import Job

_KILL_GROUP = "kill -s KILL -- -$$"
_INLINE_SCRIPT_BYTES = 32_000
_CONFIRM_SECONDS = 2.0
_FLUSH_SECONDS = 120.0
_WINDOW_BYTES = 30 << 20
"""How far `send` may run ahead of the device's disk. adbd 34 would hold any amount in memory."""
_POLL_SECONDS = 0.5
"""Windows delivers Ctrl+C only between blocking calls."""


class Channel(Protocol):
    """One remote shell. Each method raises DeviceLost once the connection has ended."""

    def read(self, timeout: float) -> Output | int | None:
        """Some output, the exit code, or None if nothing came in time."""

    def write(self, data: bytes) -> None: ...

    def end_input(self) -> None: ...

    def close(self) -> None:
        """Also wakes a thread that is blocked in another method. Never raises."""


class Transport(Protocol):
    def open_shell(self, script: str, pty: bool = False) -> Channel:
        """Run the script as the leader of a new process group."""

    def connect(self, port: int) -> socket.socket: ...


def _supervised(script: str, temporary: tuple[str, ...] = ()) -> str:
    """Kill the script and its children when a line, or the connection's end, reaches its input.

    adbd itself only sends SIGHUP, to one pid, which a runtime can ignore or never see.
    """
    require_ours(*temporary)
    tidy = f"rm -f {join(temporary)}; " if temporary else ""
    return (
        "exec 3<&0 </dev/null\n"
        f"(trap '' HUP; read -r _ <&3; {tidy}{_KILL_GROUP}) >/dev/null 2>&1 &\n"
        f"watchdog=$!; exec 3<&-\n{script}\n"
        # mksh can sleep through a TERM that comes just before its read, so the watchdog gets a KILL.
        f"status=$?; {tidy}trap '' TERM; kill -s KILL $watchdog; kill -s TERM -- -$$; exit $status"
    )


class ShellDevice:
    simulated = False

    def __init__(self, serial: str, transport: Transport) -> None:
        self.serial = serial
        self.journal = journal.new_journal()
        self._transport = transport

    def ask(self, *requests: Request[Any], deadline: float = 30, job: Job | None = None) -> Answers:
        if not requests:
            return Answers({})
        journal.note_requests(self, requests)
        steps = [scripts.step(request) for request in requests]
        marker = secrets.token_hex(8)
        end_of_step = f"echo {marker}$?; echo {marker} >&2"
        # The markers carry the statuses, so the batch can end by killing whatever its steps left running.
        script = "\n".join([scripts.PRELUDE, *(f"{step.script}\n{end_of_step}" for step in steps), _KILL_GROUP])
        whole = self._run_script(script, deadline, job or Job())

        outputs = re.split(marker.encode() + rb"(\d+)\n", whole.stdout)
        errors = whole.stderr.split(f"{marker}\n")
        results = list(map(Result, map(int, outputs[1::2]), outputs[::2], errors))
        if len(results) < len(steps):
            raise scripts.refusal(f"The shell on {self.serial}", Result(1, b"", errors[-1] or "it ended early"))
        return Answers({asked: step.answer(got) for asked, step, got in zip(requests, steps, results, strict=False)})

    def start(self, command: Command) -> "ShellProcess":
        journal.note_command(self, command)
        owner = strays.claim()
        settings = [f"{name}={value}" for name, value in {**command.env, scripts.OWNER_VARIABLE: owner}.items()]
        # adbd's children begin nearly immune to the low-memory killer, which would then take the system's services.
        launch = (
            f"echo $$; echo 1000 2>/dev/null >/proc/$$/oom_score_adj; cd {quote(command.cwd or '.')} && "
            f"export {join(settings)} && exec {join(command.argv)}"
        )
        script = _supervised(f"sh -c {quote(launch)}", command.temporary)
        channel = self._transport.open_shell(script, command.pty)
        return ShellProcess(self.serial, command, channel, owner)

    def send(self, path: str, chunks: Iterable[bytes], *, append: bool = False, job: Job | None = None) -> str:
        require_ours(path)
        journal.note_send(self, path)
        job = job or Job()
        script = scripts.receive(path, append)
        before = self.ask(Stat(path), job=job).get(Stat(path)) if append else None
        sent = written = before.size if before else 0
        with closing(self._transport.open_shell(script)) as channel, job.on_cancel(channel.close):
            for chunk in chunks:
                if sent - written >= _WINDOW_BYTES:
                    written = self._grown(path, sent - _WINDOW_BYTES // 2, job)
                channel.write(chunk)
                sent += len(chunk)
                # Any word before the end is a complaint, such as a full disk.
                if isinstance(early := channel.read(0), Output):
                    rest = self._finish(channel, _FLUSH_SECONDS, end_input=True)
                    raise scripts.refusal(path, Result(1, b"", early.data.decode(errors="replace") + rest.stderr))
            result = self._finish(channel, _FLUSH_SECONDS, end_input=True)
        if result.status or result.stderr:
            raise scripts.refusal(path, result)
        return result.text[:64]

    @contextmanager
    def lock(self) -> Iterator[bool]:
        released = threading.Event()

        def renew() -> None:
            with suppress(DeviceLost):
                while not released.wait(scripts.LEASE_SECONDS / 6):
                    channel.write(b"\n")

        with closing(self._transport.open_shell(scripts.HOLD_LOCK)) as channel:
            reply = channel.read(scripts.LEASE_SECONDS)
            if reply is None:
                raise DeviceTimeout(f"{self.serial} did not answer", "Try again, or restart the device.")
            if isinstance(reply, Output) and reply.stream == "stderr":
                rest = self._finish(channel, scripts.LEASE_SECONDS, end_input=True).stderr
                raise scripts.refusal(ROOT, Result(1, b"", reply.data.decode(errors="replace") + rest))
            threading.Thread(target=renew, daemon=True).start()
            try:
                yield isinstance(reply, Output)
            finally:
                released.set()

    def connect(self, port: int) -> socket.socket:
        journal.note_connect(self, port)
        return self._transport.connect(port)

    def _grown(self, path: str, size: int, job: Job) -> int:
        """Wait for the device's disk to catch up with the cable. Returns the file's size."""
        file, space = Stat(path), FreeSpace()
        give_up = time.monotonic() + _FLUSH_SECONDS
        while time.monotonic() < give_up:
            answers = self.ask(file, space, deadline=_FLUSH_SECONDS, job=job)
            if (entry := answers.get(file)) and entry.size >= size:
                return entry.size
            if answers.get(space) == 0:
                raise Refused(path, Reason.DISK_FULL)
            job.sleep(0.05)
        raise DeviceTimeout(f"{self.serial} stopped writing {path}", "Try again.")

    def _run_script(self, script: str, deadline: float, job: Job) -> Result:
        encoded = script.encode(errors="surrogateescape")
        if len(encoded) <= _INLINE_SCRIPT_BYTES:
            channel, encoded = self._transport.open_shell(_supervised(script)), b""
        else:
            channel = self._transport.open_shell(f"s=$(head -c {len(encoded)})\n" + _supervised('eval "$s"'))
        with closing(channel), job.on_cancel(channel.close):
            channel.write(encoded)
            return self._finish(channel, deadline)

    def _finish(self, channel: Channel, deadline: float, end_input: bool = False) -> Result:
        if end_input:
            channel.end_input()
        give_up = time.monotonic() + deadline
        streams = {"stdout": bytearray(), "stderr": bytearray()}
        while (left := give_up - time.monotonic()) > 0:
            match channel.read(min(left, _POLL_SECONDS)):
                case Output(stream, data):
                    streams[stream] += data
                case int(status):
                    return Result(status, bytes(streams["stdout"]), streams["stderr"].decode(errors="replace"))
        raise DeviceTimeout(
            f"{self.serial} did not answer in {deadline:g} s",
            "Try again. If it stays silent, restart the device.",
        )


class ShellProcess:
    def __init__(self, serial: str, command: Command, channel: Channel, owner: str) -> None:
        self.exit_code: int | None = None
        self._serial, self._command, self._channel, self._owner = serial, command, channel, owner
        self._reading = threading.Lock()
        self._confirm_by = float("inf")
        self._early: list[Output] = []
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
                event = self._channel.read(min(left, _POLL_SECONDS))
                if isinstance(event, int):
                    self.exit_code = event
                    self._close()
            if isinstance(event, Output):
                yield event

    def _read_pid(self) -> int:
        """The launch script's first line. What came with it is kept for `output`."""
        seen = b""
        for output in self._receive(30):
            if output.stream == "stderr":
                self._early.append(output)
            elif found := re.search(rb"^(\d+)\r?\n", seen := seen + output.data, re.MULTILINE):
                if rest := seen[found.end() :]:
                    self._early.append(Output("stdout", rest))
                return int(found[1])
        complaint = seen + b"".join(output.data for output in self._early)
        raise scripts.refusal(self._command.argv[0], Result(1, b"", complaint.decode(errors="replace")))

    def _close(self) -> None:
        self._channel.close()
        strays.release(self._owner)
