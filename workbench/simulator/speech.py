"""What a simulated model says, and how fast."""

import random
import re
from collections.abc import Iterator
from functools import cache

import msgspec

from workbench.simulator.process import Sandbox
from workbench.storage import asset

_GIBBERISH = "arith|ност|的话| dek|@@@@|iffer|ระ|مة|.Builder| oy|ství|ющ|하는|]]>|ategor|दिन|_ptr| Wel|ים|ubl"
"""Pieces from all over a vocabulary, as wrong logits pick them."""


class _Answer(msgspec.Struct):
    pattern: str
    text: str


@cache
def _answers() -> list[_Answer]:
    data = asset("practice/answers.toml").read_bytes()
    return msgspec.toml.decode(data, type=dict[str, list[_Answer]])["answers"]


def tokenize(text: str) -> list[str]:
    return re.findall(r"\s*\w{1,7}|\s*\S|\s+", text)


class Turn:
    """One prompt and its answer. The times are those of the device's description, paced or not."""

    def __init__(
        self, sandbox: Sandbox, backend: str, prompt: str, limit: int, *, history: str = "", garbled: bool = False
    ) -> None:
        """A negative `limit` is none. `history` is counted, but only `prompt` is answered."""
        self._sandbox = sandbox
        prefill, decode = sandbox.board.profile.speeds[backend]
        self.prefill_tps, self.decode_tps = prefill * random.uniform(0.98, 1.02), decode * random.uniform(0.98, 1.02)
        self.prompt_tokens = len(tokenize(history + prompt)) + 1
        self.generated = 0
        text = next(answer.text for answer in _answers() if re.search(answer.pattern, prompt, re.IGNORECASE))
        whole = random.Random(prompt).choices(_GIBBERISH.split("|"), k=200) if garbled else tokenize(text)
        self.cut_short = 0 <= limit < len(whole)
        self._tokens = whole[:limit] if self.cut_short else whole

    @property
    def prefill_ms(self) -> float:
        return 1000 * self.prompt_tokens / self.prefill_tps

    @property
    def decode_ms(self) -> float:
        return 1000 * self.generated / self.decode_tps

    def __iter__(self) -> Iterator[str]:
        self._sandbox.work(self.prefill_ms / 1000)
        for token in self._tokens:
            self._sandbox.work(random.uniform(0.8, 1.2) / self.decode_tps)
            self.generated += 1
            yield token
