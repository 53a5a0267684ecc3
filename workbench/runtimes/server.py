"""A runtime's HTTP server, running on the device's loopback."""

import http.client
import random
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

import msgspec
from sseclient import SSEClient

from workbench.device.protocol import Command, Device
from workbench.errors import DeviceLost, DeviceTimeout, WorkbenchError
from workbench.job import Job
from workbench.runtimes.runlog import RunLog
from workbench.runtimes.scanner import Scanner, stdout_text
from workbench.text import sanitize

T = TypeVar("T")

_PORTS = range(20000, 32000)
"""Below those that the kernel hands out."""
_START_SECONDS = 900
_LAST_WORDS_SECONDS = 3
_PAUSE_SECONDS = 0.1
_SETTLING_PAUSES = 10


class Rejected(WorkbenchError):
    """The server refused one request, and is still running."""


class TooLong(Rejected):
    """The prompt does not fit the model's context."""


class Disconnected(WorkbenchError):
    """The server did not finish its reply. `Server.ended` says whether it is gone."""

    def __init__(self) -> None:
        super().__init__("The server ended its reply early")


class _Complaint(msgspec.Struct):
    """An error: flat from PowerServe and older llama.cpp, wrapped from newer."""

    message: str | None = None
    error: "_Complaint | None" = None


def free_port(device: Device) -> int:
    """Asked beforehand, because a second PowerServe server shares a taken port without a word."""
    for port in random.sample(_PORTS, 20):
        try:
            device.connect(port).close()
        except ConnectionRefusedError:
            return port
    raise WorkbenchError(f"Found no free port on {device.serial}", "Restart the device.")


def hang_up(connection: socket.socket) -> None:
    """Unlike close, this wakes a thread that is reading."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Server:
    def __init__(self, device: Device, command: Command, port: int, log: RunLog) -> None:
        self.command, self.log = command, log
        self._device, self._port = device, port
        self._lost: DeviceLost | None = None
        self.process = device.start(command)
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def wait_until_ready(self, path: str, job: Job) -> None:
        """Its own "listening" line is no proof. Raises Disconnected if it exits first."""
        give_up = time.monotonic() + _START_SECONDS
        while not self.ended():
            with suppress(Disconnected, Rejected), self._response("GET", path, None, job):
                return
            if time.monotonic() > give_up:
                raise DeviceTimeout(f"The server was not ready in {_START_SECONDS // 60} minutes")
            job.sleep(_PAUSE_SECONDS)
        raise Disconnected

    def ended(self, wait: float = 0) -> bool:
        """Whether the process is gone and its log is whole. Raises DeviceLost."""
        self._reader.join(wait)
        if self._lost:
            raise self._lost
        return not self._reader.is_alive()

    def died(self) -> bool:
        """After a broken reply: its exit status, or the news of a pulled cable, may be a moment behind."""
        return self.ended(_LAST_WORDS_SECONDS)

    def settled_log(self) -> list[str]:
        """The log travels on its own connection, so a reply can overtake the lines that came before it."""
        for _ in range(_SETTLING_PAUSES):
            count = self.log.count
            if self.ended(_PAUSE_SECONDS) or self.log.count == count:
                break
        return self.log.lines()

    def connect(self) -> socket.socket:
        return self._device.connect(self._port)

    def post(self, path: str, request: object, reply: type[T], job: Job) -> T:
        with self._response("POST", path, request, job) as response:
            return msgspec.json.decode(response.read(), type=reply)

    def events(self, path: str, request: object, event: type[T], job: Job) -> Iterator[T]:
        with self._response("POST", path, request, job) as response:
            # Older llama.cpp reports a failure in a field of its own, which SSE readers pass over.
            lines = (b"data" + line[5:] if line.startswith(b"error:") else line for line in response)
            for sent in SSEClient(lines).events():
                if sent.data == "[DONE]":
                    return
                if complaint := _complaint(sent.data):
                    raise Rejected(complaint)
                yield msgspec.json.decode(sent.data, type=event)

    def close(self) -> None:
        self.process.stop()
        self._reader.join()

    @contextmanager
    def _response(self, method: str, path: str, request: object, job: Job) -> Iterator[http.client.HTTPResponse]:
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        body = None if request is None else msgspec.json.encode(request)
        try:
            connection.sock = link = self.connect()
            with closing(connection), job.on_cancel(lambda: hang_up(link)):
                connection.request(method, path, body, {"Content-Type": "application/json"})
                with connection.getresponse() as response:
                    if response.status != 200:
                        raise Rejected(_complaint(response.read()) or f"HTTP status {response.status}")
                    yield response
        except (OSError, http.client.HTTPException, msgspec.DecodeError, UnicodeError) as error:
            raise Disconnected from error

    def _read_log(self) -> None:
        try:
            with self.process:
                text = stdout_text(self.process.output(), self.command.pty, self.log.add)
                for line in Scanner(text).lines():
                    self.log.add(line)
        except DeviceLost as lost:
            self._lost = lost


def _complaint(body: str | bytes) -> str | None:
    with suppress(msgspec.DecodeError):
        complaint = msgspec.json.decode(body, type=_Complaint)
        return sanitize((complaint.error or complaint).message or "")
    return None
