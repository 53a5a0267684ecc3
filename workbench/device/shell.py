"""A Device made from anything that can open a remote shell."""

import re
import secrets
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from workbench.device import compression, journal, scripts
from workbench.device.channel import Channel, Result, Transport, collect, kept_alive
from workbench.device.protocol import Command, Output
from workbench.device.requests import Answers, FreeSpace, Reason, Refused, Request, Stat, require_inside
from workbench.device.supervision import KILL_GROUP, ShellProcess, supervised
from workbench.errors import DeviceLost, DeviceTimeout
from workbench.job import Job

_SHORT_SCRIPT_BYTES = 4_000
"""A shell reads its script a byte at a time, so a longer one is read by `head`."""
_FLUSH_SECONDS = 120.0
_WINDOW_BYTES = 30 << 20
"""How far `send` may run ahead of the device's disk. adbd 34 would hold any amount in memory."""


class ShellDevice:
    """Carries out each of Device's methods with a shell script."""

    simulated = False

    def __init__(self, serial: str, transport: Transport) -> None:
        self.serial = serial
        self.journal = journal.new_journal()
        self.wording = transport.wording
        self._transport = transport
        self._shares: list[tuple[str | None, Channel]] = []
        """Each shared lock that was granted and not yet given up, with its folder."""

    @property
    def root(self) -> str:
        return self._transport.root

    def ask(self, *requests: Request[Any], deadline: float = 30, job: Job | None = None) -> Answers:
        if not requests:
            return Answers({})
        require_inside(self.root, *(path for request in requests for path in request.changed_paths))
        journal.note_requests(self, requests)
        steps = [scripts.step(request, self.root) for request in requests]
        marker = secrets.token_hex(8)
        end_of_step = f"echo {marker}$?; echo {marker} >&2"
        # The markers carry the statuses, so the batch can end by killing whatever its steps left running.
        script = "\n".join([scripts.PRELUDE, *(f"{step.script}\n{end_of_step}" for step in steps), KILL_GROUP])
        whole = self._run_script(script, deadline, job or Job())

        outputs = re.split(marker.encode() + rb"(\d+)\n", whole.stdout)
        errors = whole.stderr.split(f"{marker}\n")
        results = list(map(Result, map(int, outputs[1::2]), outputs[::2], errors))
        if len(results) < len(steps):
            raise scripts.refusal(f"The shell on {self.serial}", errors[-1] or "it ended early")
        return Answers({asked: step.answer(got) for asked, step, got in zip(requests, steps, results, strict=False)})

    def start(self, command: Command) -> ShellProcess:
        journal.note_command(self, command)
        shares = [channel for folder, channel in list(self._shares) if folder == command.cwd]
        if shares and all(map(_has_ended, shares)):
            raise DeviceLost(
                self.serial,
                f"Workbench was out of touch with {self.serial} for so long that its files may have been replaced",
                "Start it again.",
            )
        return ShellProcess(self.serial, self._transport, command)

    def send(
        self,
        path: str,
        chunks: Iterable[bytes],
        *,
        append: bool = False,
        private: bool = False,
        compress: bool = False,
        job: Job | None = None,
    ) -> str | None:
        require_inside(self.root, path)
        journal.note_send(self, path)
        job = job or Job()
        receiver = self._transport.zstd_receiver if compress else None
        script = scripts.receive(path, append, private, receiver.script if receiver else None)
        before = self.ask(Stat(path), job=job).get(Stat(path)) if append else None
        sent = written = before.size if before else 0
        with ExitStack() as stack:
            channel = stack.enter_context(closing(self._transport.open_shell(script)))
            stack.enter_context(job.on_cancel(channel.close))
            if receiver:
                chunks = stack.enter_context(closing(receiver.feed(compression.frames(chunks), path, job)))
            for chunk in chunks:
                if sent - written >= _WINDOW_BYTES:
                    written = self._grown(path, sent - _WINDOW_BYTES // 2, job)
                channel.write(chunk)
                sent += len(chunk)
                # Any word before the end is a complaint, such as a full disk.
                if isinstance(early := channel.read(0), Output):
                    raise self._refusal(path, early, channel, _FLUSH_SECONDS)
            channel.end_input()
            result = collect(channel, self.serial, _FLUSH_SECONDS)
        if result.status or result.stderr:
            raise scripts.refusal(path, result.stderr, result.status)
        return None if receiver else result.text[:64]

    @contextmanager
    def lock(self, folder: str | None = None, user: str | None = None) -> Iterator[bool]:
        script = scripts.hold_lock(folder or self.root, user, make=folder is None)
        with closing(self._transport.open_shell(script)) as channel:
            reply = channel.read(scripts.LEASE_SECONDS)
            if reply is None:
                raise DeviceTimeout(f"{self.serial} did not answer", "Try again, or restart the device.")
            if isinstance(reply, Output) and reply.stream == "stderr":
                raise self._refusal(folder or self.root, reply, channel, scripts.LEASE_SECONDS)
            with kept_alive(channel, scripts.LEASE_SECONDS / 6), ExitStack() as listed:
                if user and isinstance(reply, Output):
                    self._shares.append((folder, channel))
                    listed.callback(self._shares.remove, (folder, channel))
                yield isinstance(reply, Output)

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

    def _refusal(self, subject: str, complaint: Output, channel: Channel, deadline: float) -> Refused:
        """Read the rest of what a shell has begun to print on stderr, and return it as a refusal."""
        channel.end_input()
        rest = collect(channel, self.serial, deadline).stderr
        return scripts.refusal(subject, complaint.data.decode(errors="replace") + rest)

    def _run_script(self, script: str, deadline: float, job: Job) -> Result:
        # With the braces, a script that a lost link cuts short is not run at all.
        encoded = f"{{ {script}\n}}".encode(errors="surrogateescape")
        if len(encoded) <= _SHORT_SCRIPT_BYTES:
            channel, encoded = self._transport.open_shell(supervised(script)), b""
        else:
            channel = self._transport.open_shell(f"s=$(head -c {len(encoded)})\n" + supervised('eval "$s"'))
        with closing(channel), job.on_cancel(channel.close):
            channel.write(encoded)
            return collect(channel, self.serial, deadline)


def _has_ended(lock: Channel) -> bool:
    """Whether a lock's shell is gone, as it is after this computer slept for longer than the lease."""
    try:
        if lock.read(0) is None:
            return False
    except DeviceLost:
        return True
    lock.close()
    return True
