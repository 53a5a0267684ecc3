"""The only code that sends PowerServe's server a request, because many requests abort it.

Those are: no model, or a wrong one; no messages, or one without content; an empty prompt; temperature 0; a prompt
and answer that overflow the context; and two requests at once.
"""

import queue
import threading
from collections.abc import Iterator
from typing import Any

import msgspec

from workbench.errors import WorkbenchError
from workbench.job import Job
from workbench.runtimes.base import DEFAULT_MAX_TOKENS, Api, Prompt, Sampling, Speeds
from workbench.runtimes.powerserve import output
from workbench.runtimes.server import Disconnected, Rejected, Server, TooLong
from workbench.setups.setup import Setup
from workbench.text import sanitize

_NEARLY_GREEDY = 0.01
_POLL_SECONDS = 0.05
_REPORT_POLLS = 40


class _Usage(msgspec.Struct):
    prompt_tokens: int


class _Counted(msgspec.Struct):
    usage: _Usage


class _Delta(msgspec.Struct):
    content: str = ""


class _Choice(msgspec.Struct):
    text: str = ""
    delta: _Delta = msgspec.field(default_factory=_Delta)
    finish_reason: str | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice]


class PowerServeApi(Api):
    def __init__(self, server: Server, model: str, room: int, setup: Setup) -> None:
        self._server, self._model, self._room, self._setup = server, model, room, setup
        self._turn = threading.Lock()

    def load(self, job: Job) -> None:
        with self._turn:
            self._count("/v1/completions", {"model": self._model, "prompt": "Hello"}, job)

    def generate(self, prompt: Prompt, sampling: Sampling, speeds: Speeds, job: Job) -> Iterator[str]:
        if not prompt:
            raise Rejected("The prompt is empty")
        path, key = ("/v1/completions", "prompt") if isinstance(prompt, str) else ("/v1/chat/completions", "messages")
        request = {"model": self._model, key: prompt, **self._settings(sampling)}
        wanted = sampling.max_tokens or self._setup.max_tokens or DEFAULT_MAX_TOKENS

        while not self._turn.acquire(timeout=_POLL_SECONDS):
            job.check()
        try:
            # A job of its own: the server would go on counting after a hang-up.
            count = self._count(path, request, Job())
            if (room := self._room - count - 1) < 1:
                raise TooLong(f"The prompt has {count:,} tokens, and the model's context holds {self._room:,}")
        except BaseException:
            self._turn.release()
            raise
        # It generates one token fewer than it is asked for.
        request |= {"stream": True, "max_tokens": min(wanted, room) + 1}
        arrivals = queue.SimpleQueue[str | WorkbenchError | None]()
        threading.Thread(target=self._receive, args=(path, request, speeds, arrivals), daemon=True).start()
        return _arriving(arrivals, job)

    def _settings(self, asked: Sampling) -> dict[str, float]:
        def first(*choices: float | None) -> float:
            return next(choice for choice in choices if choice is not None)

        return {
            "temperature": max(first(asked.temperature, self._setup.temperature, 0.8), _NEARLY_GREEDY),
            "top_p": max(first(asked.top_p, self._setup.top_p, 0.95), _NEARLY_GREEDY),
            "presence_penalty": asked.presence_penalty or 0,
            "frequency_penalty": asked.frequency_penalty or 0,
        }

    def _count(self, path: str, request: dict[str, Any], job: Job) -> int:
        """Count a prompt's tokens by asking for no answer. That loads the model, and leaves the cache alone."""
        counted = self._server.post(path, request | {"max_tokens": 0}, _Counted, job)
        # It counts one short, in 64 unsigned bits.
        if count := (counted.usage.prompt_tokens + 1) % 2**64:
            return count
        raise Rejected("The prompt has no tokens")

    def _receive(
        self, path: str, request: object, speeds: Speeds, arrivals: queue.SimpleQueue[str | WorkbenchError | None]
    ) -> None:
        """Read the answer to its end, even if nobody listens: the server cannot be stopped, or asked twice at once."""
        ending: WorkbenchError | None = Disconnected()
        log_start = self._server.log.count
        try:
            for chunk in self._server.events(path, request, _Chunk, Job()):
                for choice in chunk.choices:
                    text = choice.text + choice.delta.content
                    if choice.finish_reason == "exception":
                        ending = Rejected(sanitize(text))
                    elif choice.finish_reason:
                        arrivals.put(text.removesuffix(output.END_OF_TEXT))
                        cut_short, ending = choice.finish_reason == "length", None
                    else:
                        arrivals.put(text)
            if not ending:
                vars(speeds).update(vars(self._reported_speeds(log_start)), cut_short=cut_short)
        except WorkbenchError as error:
            ending = error
        finally:
            self._turn.release()
            arrivals.put(ending)

    def _reported_speeds(self, log_start: int) -> Speeds:
        """Wait for the speeds, which are only in the log, and so travel on another connection."""
        for _ in range(_REPORT_POLLS):
            lines = self._server.log.lines(log_start)
            if any(output.DECODE_REPORT in line for line in lines) or self._server.ended(_POLL_SECONDS):
                break
        return output.speeds(lines)


def _arriving(arrivals: queue.SimpleQueue[str | WorkbenchError | None], job: Job) -> Iterator[str]:
    with job.on_cancel(lambda: arrivals.put(None)):
        while (arrival := arrivals.get()) is not None:
            if isinstance(arrival, WorkbenchError):
                raise arrival
            yield arrival
