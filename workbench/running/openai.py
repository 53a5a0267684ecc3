"""OpenAI's HTTP protocol in front of any runtime.

A runtime's server that speaks the protocol gets each request passed on, with Workbench's key. For the others,
requests are checked here and answered through `LoadedModel.generate`.
"""

import os
import queue
import secrets
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import chain
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from workbench.errors import BadInput, Cancelled, NoDevice, WorkbenchError
from workbench.job import Job
from workbench.running.figures import speed
from workbench.running.model import LoadedModel, ModelServer
from workbench.runtimes.base import Prompt, Sampling, Speeds
from workbench.runtimes.events import Message, Outcome
from workbench.runtimes.scanner import Scanner
from workbench.runtimes.server import Disconnected, hang_up
from workbench.text import counted, sanitize, size

LARGEST_REQUEST = 32_000_000
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
_REPLY_END_BYTES = 8192
_OWN_HEADERS = ("connection", "keep-alive", "transfer-encoding", "host", "expect", "date", "server", "access-control-")
"""These concern one connection, or who may call, so they are not passed on in either direction."""
_Stop = Annotated[str, msgspec.Meta(max_length=1000)]


@dataclass(frozen=True)
class Served:
    """One request that asked for work, or was refused. It holds nothing of the prompt or the answer."""

    route: str
    status: int
    speeds: Speeds
    problem: str = ""

    def __str__(self) -> str:
        def phase(name: str, tokens: int | None, per_second: float | None) -> str:
            pace = f" at {speed(per_second)}" if per_second else ""
            return f"{name} {counted(tokens, 'token')}{pace}" if tokens else ""

        prompt = phase("prompt", self.speeds.prompt_tokens, self.speeds.prefill_tps)
        answer = phase("answer", self.speeds.generated_tokens, self.speeds.decode_tps)
        return sanitize(" · ".join(filter(None, (f"{self.status} {self.route}", prompt, answer, self.problem))))


class Endpoint(socketserver.ThreadingTCPServer):
    """Listens on this host's loopback from the moment that it is made. Raises BadInput if it cannot."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # There, it would let two servers share a port.
    request_queue_size = 128

    def __init__(self, model: LoadedModel, port: int, origins: Iterable[str], report: Callable[[Served], None]) -> None:
        self.model, self.report = model, report
        self.origins = {_checked_origin(origin) for origin in origins}
        self.host_names = {*_LOOPBACK_NAMES, *(urlsplit(origin).hostname for origin in self.origins)}
        self.jobs: set[Job] = set()
        self.lost: NoDevice | None = None
        """Set when a request finds the device gone."""
        try:
            super().__init__(("127.0.0.1", port), _Exchange)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise BadInput(f"Cannot listen on port {port}: {reason}", "Choose another with --port.") from error

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/v1"

    def server_close(self) -> None:
        for job in list(self.jobs):
            job.cancel()
        super().server_close()


def _checked_origin(typed: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(typed.strip().lower())
        if parts.scheme and parts.hostname and parts.path in ("", "/") and "*" not in typed:
            default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
            return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"
    raise BadInput(f"{typed} is not an origin", "Give one page's scheme, host and port: http://localhost:3000")


class _TextPart(msgspec.Struct):
    type: Literal["text"]
    text: str


class _Message(msgspec.Struct):
    role: str
    content: str | list[_TextPart] | None = None

    def plain(self) -> Message:
        parts = self.content or ""
        text = parts if isinstance(parts, str) else "".join(part.text for part in parts)
        return Message("system" if self.role == "developer" else self.role, text)


class _Request(Sampling, kw_only=True):
    """What both routes take. `model` is ignored: there is only the one that is staged."""

    stream: bool | None = None
    max_completion_tokens: int | None = None
    stop: _Stop | Annotated[list[_Stop], msgspec.Meta(max_length=16)] | None = None
    n: Literal[1] | None = None

    def __post_init__(self) -> None:
        if self.max_completion_tokens is not None:
            self.max_tokens = max(self.max_completion_tokens, 1)

    @property
    def stops(self) -> list[str]:
        return [stop for stop in (self.stop if isinstance(self.stop, list) else [self.stop]) if stop]


class _ChatRequest(_Request, kw_only=True):
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1)]


class _CompletionRequest(_Request, kw_only=True):
    prompt: Annotated[str, msgspec.Meta(min_length=1)]


_ROUTES: dict[str, type[_ChatRequest | _CompletionRequest]] = {
    "/chat/completions": _ChatRequest,
    "/completions": _CompletionRequest,
}


class _Refusal(Exception):
    """Ends a request with an error in OpenAI's shape."""

    def __init__(self, status: HTTPStatus, message: str, code: str | None = None) -> None:
        self.status, self.message, self.code = status, message, code


class _Exchange(BaseHTTPRequestHandler):
    """One request and its reply."""

    server: Endpoint
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are reported as `Served` instead."""

    def handle(self) -> None:
        self._job, self._speeds = Job(), Speeds()
        self._status: int = 0
        self._streaming = False
        self._page: str | None = None
        self.server.jobs.add(self._job)
        with suppress(OSError):
            self.handle_one_request()
        self.server.jobs.discard(self._job)
        self._job.cancel()
        hang_up(self.connection)

    def _attend(self) -> None:
        refusal = None
        try:
            self._respond()
        except _Refusal as error:
            refusal = error
        except NoDevice as error:
            self.server.lost = error
            refusal = _Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"{error.title}. Workbench is waiting for it.")
        except Cancelled:
            refusal = _Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "Stopped before the answer's end")
        except WorkbenchError as error:
            status = HTTPStatus.BAD_REQUEST if isinstance(error, BadInput) else HTTPStatus.BAD_GATEWAY
            refusal = _Refusal(status, error.title)
        if refusal or self.command == "POST":
            code, problem = (refusal.status, refusal.message) if refusal else (self._status, "")
            route = f"{self.command} {self.path.partition('?')[0][:80]}"
            self.server.report(Served(route, int(code), self._speeds, problem))
        if refusal:
            kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
            body = {"error": {"message": refusal.message, "type": kind, "code": refusal.code}}
            if self._streaming:
                self._send_event(body)
            elif not self._status:
                self._send_json(refusal.status, body)

    do_GET = do_HEAD = do_POST = do_DELETE = do_OPTIONS = _attend  # noqa: N815

    def _respond(self) -> None:
        body = self._read_body()
        self._check_caller()
        if self.command == "OPTIONS":
            asked = "".join(self.headers.get("Access-Control-Request-Headers", "").split())
            allowed = {"Access-Control-Allow-Methods": "GET, POST", "Access-Control-Allow-Headers": asked}
            return self._begin(HTTPStatus.NO_CONTENT, allowed.items())
        threading.Thread(target=self._cancel_at_hang_up, daemon=True).start()
        loaded = self.server.model.load(self._job)
        _raise_if_failed(loaded)
        if (server := self.server.model.server) and server.api.speaks_openai:
            return self._pass_on(server, body)
        route, name = self.path.partition("?")[0].removeprefix("/v1"), loaded.plan.setup.model_name
        if self.command == "POST" and route in _ROUTES:
            try:
                request = msgspec.json.decode(body, type=_ROUTES[route])
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise _Refusal(HTTPStatus.BAD_REQUEST, str(error)) from error
            return self._complete(request, name)
        if self.command == "GET" and route == "/models":
            model = {"id": name, "object": "model", "created": 0, "owned_by": loaded.plan.runtime_name}
            return self._send_json(HTTPStatus.OK, {"object": "list", "data": [model]})
        if self.command == "GET" and route == "/health":
            return self._send_json(HTTPStatus.OK, {"status": "ok"})
        raise _Refusal(HTTPStatus.NOT_FOUND, "This runtime has only /v1/chat/completions, /v1/completions, /v1/models")

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "" if "Transfer-Encoding" in self.headers else "0")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= LARGEST_REQUEST):
            raise _Refusal(HTTPStatus.BAD_REQUEST, f"A request needs a Content-Length of up to {size(LARGEST_REQUEST)}")
        return self.rfile.read(int(length))

    def _check_caller(self) -> None:
        """Refuse web pages. A browser names a foreign one in Origin, or in Host if its DNS name points here."""
        host, origin = self.headers.get("Host", "localhost").lower(), self.headers.get("Origin")
        name = host.rpartition("]")[0].removeprefix("[") or host.partition(":")[0]
        if name not in self.server.host_names:
            message = f"The host name {name[:80]} is refused. To allow it: --allow-origin http://{name[:80]}"
            raise _Refusal(HTTPStatus.FORBIDDEN, message)
        if origin in self.server.origins:
            self._page = origin
        elif origin is not None and origin != f"http://{host}":
            how = "Serve this one over HTTP, then allow it" if origin == "null" else "To allow this one"
            allowed = "http://localhost:PORT" if origin == "null" else origin[:80]  # A page from a file has no origin.
            raise _Refusal(HTTPStatus.FORBIDDEN, f"Web pages are refused. {how}: --allow-origin {allowed}")
        elif self.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):  # An image or a script has no Origin.
            raise _Refusal(HTTPStatus.FORBIDDEN, "Web pages are refused")

    def _cancel_at_hang_up(self) -> None:
        with suppress(OSError):
            self.connection.recv(1, socket.MSG_PEEK)
        self._job.cancel()

    def _pass_on(self, server: ModelServer, body: bytes) -> None:
        headers = {name.title(): value for name, value in _passed_on(self.headers.items())}
        if not server.api.has_users_key:
            headers |= server.http.authorization
        reply_end = b""
        try:
            with server.http.request(self.command, self.path, body or None, headers, self._job) as reply:
                self._begin(reply.status, _passed_on(reply.getheaders()))
                while data := reply.read1():
                    reply_end = (reply_end + data)[-_REPLY_END_BYTES:]
                    self.wfile.write(data)
        except Disconnected:
            server.http.died()  # Raises DeviceLost if that was the reason.
            raise
        except Cancelled:
            # A client may hang up as soon as it has the whole reply.
            if not server.api.speeds_in(reply_end).generated_tokens:
                raise
        self._speeds = server.api.speeds_in(reply_end)

    def _complete(self, request: _ChatRequest | _CompletionRequest, model_name: str) -> None:
        is_chat = isinstance(request, _ChatRequest)
        prompt = [each.plain() for each in request.messages] if isinstance(request, _ChatRequest) else request.prompt
        kind = "text_completion" if not is_chat else "chat.completion.chunk" if request.stream else "chat.completion"
        heading = {"id": f"cmpl-{secrets.token_hex(8)}", "object": kind, "created": int(time.time())}

        def reply(text: str, finished: bool) -> dict[str, object]:
            message = {"delta" if request.stream else "message": {"role": "assistant", "content": text}}
            reason = ("length" if self._speeds.cut_short else "stop") if finished else None
            choice = {"index": 0, **(message if is_chat else {"text": text}), "finish_reason": reason}
            return heading | {"model": model_name, "choices": [choice], "usage": _usage(self._speeds)}

        # Runtimes know no stop sequences, so the answer is cut here. A cut one has no token counts.
        pieces = Scanner(self._generate(prompt, request)).until(*request.stops)
        if not request.stream:
            return self._send_json(HTTPStatus.OK, reply("".join(pieces), finished=True))
        first = next(pieces, "")  # Until it comes, a failure can still have its own status.
        self._begin(HTTPStatus.OK, [("Content-Type", "text/event-stream")])
        for piece in chain([first], pieces):
            self._send_event(reply(piece, finished=False))
        self._send_event(reply("", finished=True))
        return self._send_event(msgspec.Raw(b"[DONE]"))

    def _generate(self, prompt: Prompt, sampling: Sampling) -> Iterator[str]:
        """Yield the model's answer as it comes. It runs on a thread of its own, so a slow client cannot stall it."""
        arrivals = queue.SimpleQueue[str | Outcome | Exception]()

        def generate() -> None:
            try:
                arrivals.put(self.server.model.generate(prompt, self._job, sampling, lambda t: arrivals.put(t.text)))
            except Exception as error:
                arrivals.put(error)

        threading.Thread(target=generate, daemon=True).start()
        while isinstance(arrival := arrivals.get(), str):
            yield arrival
        if isinstance(arrival, Exception):
            raise arrival
        self._job.check()
        _raise_if_failed(arrival)
        self._speeds = Speeds(
            prompt_tokens=arrival.prompt_tokens,
            generated_tokens=arrival.generated_tokens,
            prefill_tps=arrival.prefill_tps,
            decode_tps=arrival.decode_tps,
            cut_short=arrival.cut_short,
        )

    def _begin(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self._status = status
        self.send_response(status)
        for name, value in headers:
            self._streaming |= value.startswith("text/event-stream")
            self.send_header(name, value)
        if self._page:
            self.send_header("Access-Control-Allow-Origin", self._page)
            self.send_header("Vary", "Origin")
        self.send_header("Connection", "close")
        self.end_headers()

    def _send_json(self, status: HTTPStatus, value: object) -> None:
        body = msgspec.json.encode(value)
        self._begin(status, [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
        self.wfile.write(body)

    def _send_event(self, value: object) -> None:
        self.wfile.write(b"data: %b\n\n" % msgspec.json.encode(value))


def _passed_on(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if not name.lower().startswith(_OWN_HEADERS)]


def _raise_if_failed(outcome: Outcome) -> None:
    if outcome.too_long:
        raise _Refusal(HTTPStatus.BAD_REQUEST, outcome.findings[0].title, "context_length_exceeded")
    if not outcome.ok:
        raise _Refusal(HTTPStatus.BAD_GATEWAY, outcome.findings[0].title)


def _usage(speeds: Speeds) -> dict[str, int] | None:
    prompt, completion = speeds.prompt_tokens, speeds.generated_tokens
    if prompt is None or completion is None:
        return None
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
