"""The HTTP side of a simulated server. It has no port on the host: connections come from Device.connect."""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from workbench.simulator.process import Sandbox

Json = dict[str, Any]
Response = tuple[int, Json] | Iterator[Json]
"""A status and a body, or a stream of events."""
Route = Callable[[str, Json], Response]
"""Takes such as "GET /health", and the request's body."""


def listen(sandbox: Sandbox, port: int, route: Route, key: str | None = None) -> bool:
    """Serve on a port, and say whether it was free. With a key, a POST that lacks it is refused."""

    def attend(client: socket.socket) -> None:
        def hang_up() -> None:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

        sandbox.at_end(hang_up)
        with client, suppress(OSError):
            _Exchange(client, route, key)

    def accept(client: socket.socket) -> None:
        sandbox.run(lambda: attend(client))

    if sandbox.board.listeners.setdefault(port, accept) is not accept:
        return False
    sandbox.at_end(lambda: sandbox.board.listeners.pop(port))
    return True


def conversation(request: Json) -> tuple[str, str]:
    """What came before the last message, and that message."""
    messages = [str(message.get("content")) for message in request.get("messages", [])]
    *earlier, last = messages or [str(request.get("prompt", ""))]
    return "\n".join(earlier), last


class _Exchange(BaseHTTPRequestHandler):
    """One request and its reply, which its constructor carries out."""

    def __init__(self, client: socket.socket, route: Route, key: str | None) -> None:
        self._route, self._key = route, key
        super().__init__(client, ("127.0.0.1", 0), None)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: Any) -> None:
        """The program writes its own log."""

    def do_GET(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            if self._key and self.command == "POST" and self.headers["Authorization"] != f"Bearer {self._key}":
                response: Response = 401, {"error": {"code": 401, "message": "Invalid API Key"}}
            else:
                response = self._route(f"{self.command} {self.path}", body)
        except (ValueError, TypeError, AttributeError) as error:
            response = 400, {"error": {"code": 400, "message": str(error), "type": "invalid_request_error"}}
        if isinstance(response, tuple):
            data = json.dumps(response[1]).encode()
            self._begin(response[0], {"Content-Type": "application/json", "Content-Length": str(len(data))})
            self.wfile.write(data)
        else:
            self._begin(200, {"Content-Type": "text/event-stream"})
            for event in response:
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")

    def do_POST(self) -> None:
        self.do_GET()

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
