"""Talking to llama-server."""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from workbench.job import Job
from workbench.runtimes.base import Api, Prompt, Sampling, Speeds, rate
from workbench.runtimes.events import CLOSING, OPENING
from workbench.runtimes.server import Disconnected, Rejected, Server, TooLong

_TIMINGS = re.compile(rb'"timings": ?(\{[^{}]*\})')


class _Timings(msgspec.Struct):
    prompt_n: int = 0
    prompt_ms: float = 0
    prompt_per_second: float | None = None
    predicted_n: int = 0
    predicted_per_second: float | None = None
    draft_n: int = 0


class _Delta(msgspec.Struct):
    content: str | None = None
    reasoning_content: str | None = None


class _Choice(msgspec.Struct):
    text: str = ""
    delta: _Delta = msgspec.field(default_factory=_Delta)
    finish_reason: str | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] = []
    timings: _Timings | None = None


class LlamaApi(Api):
    speaks_openai = True

    def __init__(self, server: Server, max_tokens: int | None, drafting: bool, has_users_key: bool) -> None:
        self._server = server
        self._max_tokens = max_tokens
        self._drafting = drafting
        self.has_users_key = has_users_key

    def generate(self, prompt: Prompt, sampling: Sampling, speeds: Speeds, job: Job) -> Iterator[str]:
        is_raw = isinstance(prompt, str)
        path, key = ("/v1/completions", "prompt") if is_raw else ("/v1/chat/completions", "messages")
        is_later_turn = not isinstance(prompt, str) and any(message.role == "assistant" for message in prompt)
        request = {
            key: prompt,
            **({"max_tokens": self._max_tokens} if self._max_tokens else {}),
            **{name: value for name, value in msgspec.structs.asdict(sampling).items() if value is not None},
            "stream": True,
            "timings_per_token": True,
            # The server knows how each model marks its thinking, and sends it apart.
            "reasoning_format": "deepseek",
            # A first turn that was asked before would be served from the cache, with no prefill to measure.
            # But without the cache, older builds leave a draft model idle.
            "cache_prompt": is_later_turn or self._drafting,
        }
        finished = is_thinking = False
        try:
            for chunk in self._server.events(path, request, _Chunk, job):
                if chunk.timings:
                    _note(chunk.timings, speeds)
                for choice in chunk.choices:
                    finished = finished or choice.finish_reason is not None
                    speeds.cut_short = choice.finish_reason == "length"
                    thought, answer = choice.delta.reasoning_content or "", choice.text + (choice.delta.content or "")
                    if thought and not is_thinking:
                        thought, is_thinking = OPENING + thought, True
                    if answer and is_thinking:
                        answer, is_thinking = f"{CLOSING}\n\n{answer}", False
                    yield thought + answer
        except Rejected as refusal:
            if "context size" in refusal.title.lower():
                raise TooLong(refusal.title) from refusal
            raise
        if not finished:
            raise Disconnected

    def speeds_in(self, reply_end: bytes) -> Speeds:
        speeds = Speeds()
        for timings in _TIMINGS.findall(reply_end)[-1:]:
            with suppress(msgspec.DecodeError):
                _note(msgspec.json.decode(timings, type=_Timings), speeds)
        return speeds


def _note(timings: _Timings, speeds: Speeds) -> None:
    speeds.prompt_tokens, speeds.prefill_seconds = timings.prompt_n, timings.prompt_ms / 1000
    speeds.generated_tokens, speeds.drafted_tokens = timings.predicted_n, timings.draft_n
    speeds.prefill_tps = rate(timings.prompt_per_second, timings.prompt_n - 1)
    speeds.decode_tps = rate(timings.predicted_per_second, timings.predicted_n - 1)
