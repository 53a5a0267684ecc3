"""A Device in pure Python, with a cable that code can pull."""

import errno
import hashlib
import itertools
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from workbench.device import journal, strays
from workbench.device import requests as r
from workbench.device.adb.wording import SHELL_HOME, AdbWording
from workbench.device.protocol import Command, Wording
from workbench.device.requests import Answers, Completed, Reason, Refused, Request, Running
from workbench.errors import DeviceLost, DeviceTimeout
from workbench.job import Job
from workbench.simulator import file_requests, programs
from workbench.simulator.board import Board
from workbench.simulator.disk import failure
from workbench.simulator.locks import Locks
from workbench.simulator.process import KILLED, Exit, Sandbox, SimulatedProcess
from workbench.simulator.profile import Profile

_CABLE_BYTES_A_SECOND = 40e6
_pids = itertools.count(4000 + os.getpid() % 200 * 100)


class SimulatedDevice:
    simulated = True
    root = f"{SHELL_HOME}/workbench"

    def __init__(self, serial: str, profile: Profile, folder: Path, paced: bool, on_cable: Callable[[], None]) -> None:
        self.serial = serial
        self.journal = journal.new_journal()
        self.wording: Wording = AdbWording(serial)
        self.board = Board(serial, profile, folder, paced)
        self.plugged = True
        self._locks, self._on_cable = Locks(folder / "locks"), on_cable
        self._running: dict[Running, Sandbox] = {}

    def unplug(self) -> None:
        self.plugged = False
        for sandbox in list(self._running.values()):
            sandbox.end(DeviceLost(self.serial))
        self._on_cable()

    def plug(self) -> None:
        self.plugged = True
        self._on_cable()

    def ask(self, *requests: Request[Any], deadline: float = 30, job: Job | None = None) -> Answers:
        r.require_inside(self.root, *(path for request in requests for path in request.changed_paths))
        journal.note_requests(self, requests)
        job = job or Job()
        answers: dict[Request[Any], object] = {}
        about_processes = (r.Run, r.ListRunning, r.ListUsers, r.Kill)
        for on_files, group in itertools.groupby(requests, lambda one: not isinstance(one, about_processes)):
            job.check()
            self._require_cable()
            if on_files:
                with self.board.disk.opened() as tree:
                    answers |= {one: file_requests.answer(self.board.disk, tree, one) for one in group}
            else:
                answers |= {one: self._answer(one, deadline, job) for one in group}
        return Answers(answers)

    def start(self, command: Command) -> SimulatedProcess:
        journal.note_command(self, command)
        return self._start(command, strays.claim())

    def send(
        self,
        path: str,
        chunks: Iterable[bytes],
        *,
        append: bool = False,
        private: bool = False,
        compress: bool = False,
        job: Job | None = None,
    ) -> str:
        r.require_inside(self.root, path)
        journal.note_send(self, path)
        self._require_cable()
        job, digest, disk = job or Job(), hashlib.sha256(), self.board.disk
        with ExitStack() as stack:
            with _refusing(path), disk.opened() as tree:
                file = stack.enter_context(tree.create(path, append=append))
                room = disk.free_bytes(tree)
            for chunk in chunks:
                job.sleep(len(chunk) / _CABLE_BYTES_A_SECOND if self.board.paced else 0)
                self._require_cable()
                with _refusing(path):
                    file.write(chunk[:room])
                    file.flush()
                    if (room := room - len(chunk)) < 0:
                        raise failure(errno.ENOSPC)
                digest.update(chunk)
        self._require_cable()
        return digest.hexdigest()

    @contextmanager
    def lock(self, folder: str | None = None, user: str | None = None) -> Iterator[bool]:
        if folder and not self.ask(r.Stat(folder)).get(r.Stat(folder)):
            yield False
            return
        self._require_cable()
        with self._locks.holding(folder or self.root, user) as held:
            yield held

    def connect(self, port: int) -> socket.socket:
        journal.note_connect(self, port)
        self._require_cable()
        if not (accept := self.board.listeners.get(port)):
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"Nothing listens on port {port} of {self.serial}")
        near, far = socket.socketpair()
        accept(far)
        return near

    def _require_cable(self) -> None:
        if not self.plugged:
            raise DeviceLost(self.serial)

    def _start(self, command: Command, owner: str = "") -> SimulatedProcess:
        self._require_cable()
        sandbox = Sandbox(self.board, command, next(_pids))
        running = Running(sandbox.pid, owner)
        self._running[running] = sandbox
        sandbox.at_end(lambda: self._running.pop(running))
        sandbox.at_end(lambda: strays.release(running.owner))
        if command.temporary:
            sandbox.at_end(lambda: self._remove(command.temporary))
        sandbox.run(lambda: programs.execute(sandbox))
        return SimulatedProcess(sandbox)

    def _remove(self, paths: tuple[str, ...]) -> None:
        with self.board.disk.opened() as tree:
            file_requests.answer(self.board.disk, tree, r.Remove(paths))

    def _answer(self, request: Request[Any], deadline: float, job: Job) -> object:
        if isinstance(request, r.Run):
            return self._run(request, deadline, job)
        if isinstance(request, r.ListUsers):
            return self._locks.users(request.folder)
        if isinstance(request, r.Kill):
            if sandbox := self._running.get(request.process):
                sandbox.end(Exit(KILLED))
            return None
        # As over adb, the short commands of a batch have no owner, and are not listed.
        return [running for running in list(self._running) if running.owner]

    def _run(self, request: r.Run, deadline: float, job: Job) -> Completed | Refused:
        name = request.argv[0]
        streams = {"stdout": b"", "stderr": b""}
        try:
            with self._start(Command(request.argv, dict(request.env))) as process, job.on_cancel(process.stop):
                for output in process.output(min(request.timeout, deadline)):
                    streams[output.stream] += output.data
        except DeviceTimeout:
            if deadline < request.timeout:
                raise
            return Refused(name, Reason.TIMED_OUT, f"no answer in {request.timeout} s")
        if process.exit_code == programs.NOT_FOUND:
            return Refused(name, Reason.MISSING)
        code, (stdout, stderr) = process.exit_code or 0, (data.decode(errors="replace") for data in streams.values())
        if request.only_lines_with:
            stdout = "".join(f"{line}\n" for line in stdout.splitlines() if request.only_lines_with in line)
            code = int(not stdout)
        return Completed(code, stdout, stderr)


@contextmanager
def _refusing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise file_requests.refusal(path, error) from error
