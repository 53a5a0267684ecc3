"""A process on a simulated device is a thread. Its program sees the device through a Sandbox."""

import posixpath
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Literal, NoReturn, Self

from workbench.device.protocol import Command, Output
from workbench.errors import DeviceLost, DeviceTimeout
from workbench.simulator.board import Board
from workbench.simulator.disk import Tree

KILLED, ABORTED = 137, 134
_POLL_SECONDS = 0.5
"""Windows delivers Ctrl+C only between blocking calls."""


class Exit(BaseException):
    """Ends the program that raises it."""

    def __init__(self, code: int) -> None:
        self.code = code


class Sandbox:
    """A program's arguments, environment, files and streams. After its end, any use of them raises Exit."""

    def __init__(self, board: Board, command: Command, pid: int) -> None:
        self.board, self.pid, self.pty = board, pid, command.pty
        self.program, *self.arguments = command.argv
        self.env, self.cwd = dict(command.env), command.cwd or "/"
        self.started = time.monotonic()
        self.ended = threading.Event()
        self.events: queue.SimpleQueue[Output | BaseException] = queue.SimpleQueue()
        self._clean_ups: list[Callable[[], object]] = []
        self._ending = threading.RLock()
        self.hold_memory(12 << 20)
        self.at_end(lambda: board.memory_by_pid.pop(pid))

    @cached_property
    def files(self) -> Tree:
        return self.board.disk.snapshot()

    def path(self, name: str) -> str:
        return posixpath.join(self.cwd, name)

    def write(self, text: str, stream: Literal["stdout", "stderr"] = "stdout") -> None:
        self.wait(0)
        if self.pty:
            stream, text = "stdout", text.replace("\n", "\r\n")
        if text:
            self.events.put(Output(stream, text.encode(errors="surrogateescape")))

    def complain(self, *lines: str) -> None:
        self.write("".join(f"{line}\n" for line in lines), "stderr")

    def fail(self, code: int, *lines: str) -> NoReturn:
        self.complain(*lines)
        raise Exit(code)

    def log(self, level: str, message: str) -> None:
        """Write a line to logcat, where FastRPC's lines carry the program's name as their tag."""
        self.board.log.add(self.pid, level, posixpath.basename(self.program), message)

    def wait(self, seconds: float | None) -> None:
        if self.ended.wait(seconds):
            raise Exit(KILLED)

    def work(self, seconds: float) -> None:
        """Compute, which warms the chip and takes no time on an unpaced device."""
        self.board.vitals.work(seconds)
        self.wait(seconds if self.board.paced else 0)

    def hold_memory(self, size: int) -> None:
        with self._ending:
            self.wait(0)
            self.board.memory_by_pid[self.pid] = self.board.memory_by_pid.get(self.pid, 0) + size

    def at_end(self, clean_up: Callable[[], object]) -> None:
        with self._ending:
            if self.ended.is_set():
                clean_up()
            self._clean_ups.append(clean_up)

    def run(self, main: Callable[[], object]) -> None:
        """Run `main` on a thread of this process. An Exit there ends the whole process."""

        def guarded() -> None:
            try:
                main()
            except BaseException as reason:
                self.end(reason)

        threading.Thread(target=guarded, daemon=True).start()

    def end(self, reason: BaseException) -> None:
        """End the process. Whoever reads its output gets an Exit's code, and has any other reason raised."""
        with self._ending:
            if not self.ended.is_set():
                self.ended.set()
                for clean_up in self._clean_ups:
                    clean_up()
                self.events.put(reason)


class SimulatedProcess:
    def __init__(self, sandbox: Sandbox) -> None:
        self.pid = sandbox.pid
        self.exit_code: int | None = None
        self._sandbox = sandbox

    def output(self, deadline: float | None = None) -> Iterator[Output]:
        give_up = time.monotonic() + (float("inf") if deadline is None else deadline)
        while self.exit_code is None:
            if (left := give_up - time.monotonic()) <= 0:
                self.stop()
                raise DeviceTimeout(f"{self._sandbox.program} did not finish in {deadline:g} s, and was ended")
            try:
                event = self._sandbox.events.get(timeout=min(left, _POLL_SECONDS))
            except queue.Empty:
                continue
            if isinstance(event, Output):
                yield event
                continue
            self._sandbox.events.put(event)  # For any other reader.
            if not isinstance(event, Exit):
                raise event
            self.exit_code = event.code

    def stop(self) -> None:
        self._sandbox.end(Exit(KILLED))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        with suppress(DeviceLost):
            for _ in self.output():
                pass
