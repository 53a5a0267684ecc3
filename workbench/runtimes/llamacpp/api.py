"""Talking to llama-server."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

import msgspec

from workbench.errors import DeviceLost
from workbench.job import Job
from workbench.runtimes.base import Message, Speeds, rate
from workbench.runtimes.server import Disconnected, Rejected, Server, TooLong, hang_up


class _Timings(msgspec.Struct):
    prompt_n: int = 0
    prompt_ms: float = 0
    prompt_per_second: float | None = None
    predicted_n: int = 0
    predicted_per_second: float | None = None


class _Delta(msgspec.Struct):
    content: str | None = None
    reasoning_content: str | None = None


class _Choice(msgspec.Struct):
    delta: _Delta = msgspec.field(default_factory=_Delta)
    finish_reason: str | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] = []
    timings: _Timings | None = None


class LlamaApi:
    def __init__(self, server: Server, max_tokens: int | None, drafting: bool) -> None:
        self._server = server
        self._max_tokens = max_tokens
        self._drafting = drafting

    def load(self, job: Job) -> None:
        """It is not ready until it has loaded."""

    def chat(self, messages: Sequence[Message], speeds: Speeds, job: Job) -> Iterator[str]:
        request = {
            "messages": messages,
            **({"max_tokens": self._max_tokens} if self._max_tokens else {}),
            "stream": True,
            "timings_per_token": True,
            "reasoning_format": "none",
            # A first turn that was asked before would be served from the cache, with no prefill to measure.
            # But without the cache, older builds leave a draft model idle.
            "cache_prompt": len(messages) > 1 or self._drafting,
        }
        finished = False
        try:
            for chunk in self._server.events("/v1/chat/completions", request, _Chunk, job):
                if chunk.timings:
                    _note(chunk.timings, speeds)
                for choice in chunk.choices:
                    finished = finished or choice.finish_reason is not None
                    yield (choice.delta.reasoning_content or "") + (choice.delta.content or "")
        except Rejected as refusal:
            if "context size" in refusal.title:
                raise TooLong(refusal.title) from refusal
            raise
        if not finished:
            raise Disconnected

    def attend(self, client: socket.socket) -> None:
        """It speaks OpenAI's protocol itself, so bytes pass through, and a hang-up stops the answer."""
        with suppress(OSError, DeviceLost), closing(self._server.connect()) as upstream:
            requests = threading.Thread(target=_relay, args=(client, upstream), daemon=True)
            requests.start()
            _relay(upstream, client)
            requests.join()


def _note(timings: _Timings, speeds: Speeds) -> None:
    speeds.prompt_tokens, speeds.prefill_seconds = timings.prompt_n, timings.prompt_ms / 1000
    speeds.generated_tokens = timings.predicted_n
    speeds.prefill_tps = rate(timings.prompt_per_second, timings.prompt_n - 1)
    speeds.decode_tps = rate(timings.predicted_per_second, timings.predicted_n - 1)


def _relay(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    hang_up(source)
    hang_up(target)
