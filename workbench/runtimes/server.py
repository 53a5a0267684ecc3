"""A runtime's HTTP server, running on the device's loopback."""

import http.client
import random
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import msgspec
from sseclient import SSEClient

from workbench.device.protocol import Command, Device
from workbench.errors import DeviceLost, DeviceTimeout, WorkbenchError
from workbench.job import Job
from workbench.runtimes.events import RunLog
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
    """A server's error reply, whose message is at the top or inside `error`."""

    message: str | None = None
    error: "_Complaint | None" = None


def free_port(device: Device) -> int:
    """Find a port that nothing listens on. Some servers would share a taken one without a word."""
    for port in random.sample(_PORTS, 20):
        try:
            device.connect(port).close()
        except ConnectionRefusedError:
            return port
    raise WorkbenchError(f"Found no free port on {device.serial}", "Restart the device.")


def hang_up(connection: socket.socket) -> None:
    """End a connection. Unlike `close`, this wakes a thread that is reading it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Server:
    """Starts a server's command, collects its log, and sends it requests, with the key if it has one."""

    def __init__(self, device: Device, command: Command, port: int, log: RunLog, key: str | None = None) -> None:
        self.command, self.log, self.key = command, log, key
        self.authorization = {"Authorization": f"Bearer {key}"} if key else {}
        self._device, self._port = device, port
        self._lost: DeviceLost | None = None
        self.process = device.start(replace(command, guard_memory=True))
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def wait_until_ready(self, path: str, job: Job) -> None:
        """Poll a route until it answers. Raises Disconnected if the server exits first."""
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
        """Like `ended`, but waits a moment: after a broken reply, the exit status may still be on its way."""
        return self.ended(_LAST_WORDS_SECONDS)

    def settled_log(self) -> list[str]:
        """The log, once it has stopped growing. It has its own connection, so a reply can overtake it."""
        for _ in range(_SETTLING_PAUSES):
            count = self.log.count
            if self.ended(_PAUSE_SECONDS) or self.log.count == count:
                break
        return self.log.lines()

    def post(self, path: str, request: object, reply: type[T], job: Job) -> T:
        with self._response("POST", path, request, job) as response:
            return msgspec.json.decode(response.read(), type=reply)

    def events(self, path: str, request: object, event: type[T], job: Job) -> Iterator[T]:
        """Post a request, and yield each of the server-sent events that answer it."""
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
    def request(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str], job: Job
    ) -> Iterator[http.client.HTTPResponse]:
        """Send a request as it is given, and yield the response, whatever its status. Raises Disconnected."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        try:
            connection.sock = link = self._device.connect(self._port)
            with closing(connection), job.on_cancel(lambda: hang_up(link)):
                connection.request(method, path, body, headers)
                with connection.getresponse() as response:
                    yield response
        except (OSError, http.client.HTTPException, msgspec.DecodeError, ValueError) as error:
            raise Disconnected from error

    @contextmanager
    def _response(self, method: str, path: str, request: object, job: Job) -> Iterator[http.client.HTTPResponse]:
        body = None if request is None else msgspec.json.encode(request)
        headers = {"Content-Type": "application/json", **self.authorization}
        with self.request(method, path, body, headers, job) as response:
            if response.status != 200:
                raise Rejected(_complaint(response.read()) or f"HTTP status {response.status}")
            yield response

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
