"""A Channel over the pipes of a process on this computer: a shell, or the ssh that leads to one."""

import queue
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Literal

from workbench.device.channel import POLL_SECONDS
from workbench.device.protocol import Output
from workbench.errors import DeviceLost

Stream = Literal["stdout", "stderr"]

_READ_BYTES = 1 << 16
_OUTPUTS_KEPT = 64
_GRACE_SECONDS = 2.0


class PipeChannel:
    """A Channel to a process. Threads read its pipes, since Windows cannot wait on several."""

    def __init__(self, serial: str, process: subprocess.Popen[bytes], pipes: Mapping[Stream, IO[bytes] | None]) -> None:
        assert process.stdin
        self._serial, self._process, self._stdin = serial, process, process.stdin
        self._events: queue.Queue[Output | int | None] = queue.Queue(_OUTPUTS_KEPT)
        self._closed = False
        readers = [_start(self._read_pipe, stream, pipe) for stream, pipe in pipes.items() if pipe]
        _start(self._await_exit, readers)

    def read(self, timeout: float) -> Output | int | None:
        event = None
        if not self._closed:
            with suppress(queue.Empty):
                event = self._events.get(timeout=timeout)
        if self._closed:
            raise DeviceLost(self._serial)
        return event

    def write(self, data: bytes) -> None:
        left = memoryview(data)
        try:
            while left:
                left = left[self._stdin.write(left) :]
        except (OSError, ValueError) as error:
            # A shell that has ended takes no more. `read` tells why it ended.
            if self._closed:
                raise DeviceLost(self._serial) from error

    def end_input(self) -> None:
        with suppress(OSError):
            self._stdin.close()

    def close(self) -> None:
        """End the input, and kill the process a little later. A remote script stops only when its input ends."""
        if self._closed:
            return
        self._closed = True
        self.end_input()
        with suppress(queue.Full):
            self._events.put_nowait(None)
        if self._process.returncode is None:
            kill = threading.Timer(_GRACE_SECONDS, self._process.kill)
            kill.daemon = True
            kill.start()

    def _read_pipe(self, stream: Stream, pipe: IO[bytes]) -> None:
        with pipe, suppress(OSError):  # A terminal ends with an error.
            while data := pipe.read(_READ_BYTES):
                self._put(Output(stream, data))

    def _await_exit(self, readers: list[threading.Thread]) -> None:
        status = self._process.wait()
        for reader in readers:
            reader.join()
        self._put(status if status >= 0 else 128 - status)

    def _put(self, event: Output | int) -> None:
        while not self._closed:
            with suppress(queue.Full):
                return self._events.put(event, timeout=POLL_SECONDS)
        return None


def _start(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
