"""One answer in a demo: what was said and when, and its figures in words that anyone follows."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

import msgspec

from workbench.findings import faults
from workbench.runtimes.events import Outcome, split_thinking

READING_WORDS_A_SECOND = 4
"""Taken as the pace of an adult who reads silently: 240 words a minute."""
_FEWEST_WORDS = 5
_FEWEST_WORDS_A_TOKEN = 0.25
"""Below this the text is not made of words between spaces, as in Chinese, and a reading speed would be wrong."""
_SAME_SPEED = 1.05


class Flaw(StrEnum):
    """Why an answer's speed cannot be compared. The words follow the name of what answered."""

    FAILED = "could not run"
    GARBLED = "gave a garbled answer"
    EMPTY = "gave no answer"
    FELL_BACK = "fell back to the CPU"
    UNPROVED = "did not show where it ran"


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    prompt: str
    pieces: tuple[tuple[float, str], ...] = ()
    """Each piece of the text, after the seconds from the prompt to its arrival."""
    tokens: int | None = None
    decode_tps: float | None = None
    first_token_seconds: float | None = None
    processor: str | None = None
    """"NPU", "GPU" or "CPU", if the runtime's log proves where most of the weights are."""
    flaw: Flaw | None = None
    simulated: bool = False
    recorded_at: datetime | None = None
    """Set if it comes from a rehearsal, and is not live."""

    @classmethod
    def of(cls, prompt: str, pieces: Sequence[tuple[float, str]], outcome: Outcome) -> "Answer":
        return cls(
            prompt=prompt,
            pieces=tuple(pieces),
            tokens=outcome.generated_tokens,
            decode_tps=outcome.decode_tps,
            first_token_seconds=outcome.first_token_seconds,
            processor=outcome.placement.largest.upper() if outcome.placement else None,
            flaw=_flaw(outcome),
            simulated=outcome.simulated,
        )

    @property
    def text(self) -> str:
        return "".join(piece for _, piece in self.pieces)

    @property
    def is_fit_to_show(self) -> bool:
        return self.flaw in (None, Flaw.UNPROVED)

    @property
    def times_reading_speed(self) -> float | None:
        return times_reading_speed(self.text, self.tokens, self.decode_tps)


def times_reading_speed(text: str, tokens: int | None, decode_tps: float | None) -> float | None:
    """The runtime's own speed, turned into words at this text's own number of words to a token."""
    words = len(text.split())
    if not (tokens and decode_tps) or words < max(_FEWEST_WORDS, tokens * _FEWEST_WORDS_A_TOKEN):
        return None
    return decode_tps * min(words / tokens, 1) / READING_WORDS_A_SECOND


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 10 else 1}f}×"


def seconds(count: float) -> str:
    """Without its unit."""
    return f"{max(count, 0.01):.{2 if count < 1 else 1}f}"


def day_and_time(moment: datetime) -> str:
    return f"{moment.day} {moment:%B %Y, %H:%M}"


def conclusion(names: Sequence[str], answers: Sequence[Answer]) -> str:
    """One line on two answers to the same prompt. It gives a ratio only between two sound measurements."""
    if any(answer.simulated for answer in answers):
        return "Simulated speeds are not compared."
    for name, answer in zip(names, answers, strict=True):
        if answer.flaw or not answer.decode_tps:
            return f"{name} {answer.flaw or 'gave no speed'}, so the speeds are not compared."
    speeds = (answer.decode_tps or 0 for answer in answers)
    (slow, slower), (fast, faster) = sorted(zip(speeds, names, strict=True))
    recorded = " (from the recording)" if any(answer.recorded_at for answer in answers) else ""
    if fast / slow < _SAME_SPEED:
        return f"{faster} and {slower} were about as fast{recorded}."
    return f"{faster} was {fast / slow:.1f}× as fast as {slower}{recorded}."


def _flaw(outcome: Outcome) -> Flaw | None:
    if not outcome.ok:
        return Flaw.FAILED
    if any(finding.cause == "garbled-output" for finding in faults(outcome.findings)):
        return Flaw.GARBLED
    if not split_thinking(outcome.text).answer:
        return Flaw.EMPTY
    if outcome.fell_back:
        return Flaw.FELL_BACK
    return Flaw.UNPROVED if any(finding.cause == "cpu-fallback" for finding in outcome.findings) else None
