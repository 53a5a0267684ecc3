"""PowerServe's server behind OpenAI's protocol: requests are checked and rebuilt, and replies put right."""

import secrets
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Annotated, Any, Literal

import msgspec

from workbench.errors import WorkbenchError
from workbench.job import Job
from workbench.runtimes.base import Message, Speeds
from workbench.runtimes.powerserve.client import Client, Reply, Sampling
from workbench.runtimes.scanner import Scanner
from workbench.runtimes.server import Rejected, TooLong

_LARGEST_REQUEST = 4 << 20
_Stop = Annotated[str, msgspec.Meta(max_length=1000)]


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
    """Any `model` means the one that is staged."""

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
    messages: list[_Message]


class _CompletionRequest(_Request, kw_only=True):
    prompt: str


_ROUTES: dict[str, type[_ChatRequest | _CompletionRequest]] = {
    "/chat/completions": _ChatRequest,
    "/completions": _CompletionRequest,
}


class PowerServeApi:
    def __init__(self, client: Client, model_name: str) -> None:
        self.client, self.model_name = client, model_name

    def load(self, job: Job) -> None:
        self.client.load(job)

    def chat(self, messages: Sequence[Message], speeds: Speeds, job: Job) -> Iterator[str]:
        reply = self.client.generate(list(messages), Sampling(), job)
        yield from reply.pieces
        vars(speeds).update(vars(reply.speeds))

    def attend(self, client: socket.socket) -> None:
        with suppress(OSError):
            _Exchange(self, client)


class _Exchange(BaseHTTPRequestHandler):
    """One request and its reply, which its constructor carries out."""

    def __init__(self, api: PowerServeApi, client: socket.socket) -> None:
        self._api = api
        self._heading = {"id": f"cmpl-{secrets.token_hex(8)}", "created": int(time.time()), "model": api.model_name}
        super().__init__(client, ("127.0.0.1", 0), None)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: Any) -> None:
        """The runtime's own log has each request."""

    def do_GET(self) -> None:
        if self._route == "/models":
            model = {"id": self._api.model_name, "object": "model", "created": 0, "owned_by": "PowerServe"}
            self._send(HTTPStatus.OK, {"object": "list", "data": [model]})
        elif self._route == "/health":
            self._send(HTTPStatus.OK, {"status": "ok"})
        else:
            self._send(HTTPStatus.NOT_FOUND, _error(f"PowerServe has no {self.path}"))

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= _LARGEST_REQUEST):
            return self._send(HTTPStatus.BAD_REQUEST, _error("A request needs a Content-Length of up to 4 MB"))
        body = self.rfile.read(int(length))
        if self._route not in _ROUTES:
            return self._send(HTTPStatus.NOT_FOUND, _error(f"PowerServe has no {self.path}"))
        try:
            return self._complete(msgspec.json.decode(body, type=_ROUTES[self._route]))
        except (msgspec.DecodeError, UnicodeError, RecursionError, Rejected) as refusal:
            code = "context_length_exceeded" if isinstance(refusal, TooLong) else None
            return self._send(HTTPStatus.BAD_REQUEST, _error(str(refusal), code))
        except WorkbenchError as failure:
            return self._send(HTTPStatus.BAD_GATEWAY, _error(failure.title, kind="server_error"))

    @property
    def _route(self) -> str:
        return self.path.partition("?")[0].removeprefix("/v1")

    def _complete(self, request: _ChatRequest | _CompletionRequest) -> None:
        prompt = request.prompt if isinstance(request, _CompletionRequest) else [m.plain() for m in request.messages]
        reply, is_chat = self._api.client.generate(prompt, request, Job()), isinstance(prompt, list)
        if request.stops:
            reply = _cut_at(request.stops, reply)
        if request.stream:
            return self._stream(reply, is_chat)
        text = "".join(reply.pieces)
        choice = {"message": {"role": "assistant", "content": text}} if is_chat else {"text": text}
        kind = "chat.completion" if is_chat else "text_completion"
        return self._send(HTTPStatus.OK, self._body(kind, choice, reply))

    def _stream(self, reply: Reply, is_chat: bool) -> None:
        def chunk(text: str, finished: Reply | None = None) -> dict[str, object]:
            choice = {"delta": {"role": "assistant", "content": text}} if is_chat else {"text": text}
            return self._body("chat.completion.chunk" if is_chat else "text_completion", choice, finished)

        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        try:
            for piece in filter(None, reply.pieces):
                self._event(chunk(piece))
            self._event(chunk("", reply))
        except WorkbenchError as failure:
            self._event(_error(failure.title, kind="server_error"))
        self.wfile.write(b"data: [DONE]\n\n")

    def _body(self, kind: str, choice: dict[str, Any], finished: Reply | None) -> dict[str, object]:
        choice = {"index": 0, **choice, "finish_reason": finished and finished.finish_reason}
        return {**self._heading, "object": kind, "choices": [choice], "usage": finished and _usage(finished.speeds)}

    def _event(self, value: object) -> None:
        self.wfile.write(b"data: %b\n\n" % msgspec.json.encode(value))

    def _send(self, status: HTTPStatus, value: object) -> None:
        body = msgspec.json.encode(value)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _cut_at(stops: list[str], whole: Reply) -> Reply:
    """The server knows no stop sequences. It finishes the answer unheard, so a cut one has no token counts."""

    def pieces() -> Iterator[str]:
        text = Scanner(whole.pieces)
        yield from text.until(*stops)
        if not text.peek():
            cut.finish_reason, cut.speeds = whole.finish_reason, whole.speeds

    cut = Reply(pieces())
    return cut


def _usage(speeds: Speeds) -> dict[str, int] | None:
    prompt, completion = speeds.prompt_tokens, speeds.generated_tokens
    if prompt is None or completion is None:
        return None
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def _error(message: str, code: str | None = None, kind: str = "invalid_request_error") -> dict[str, object]:
    return {"error": {"message": message, "type": kind, "code": code}}
