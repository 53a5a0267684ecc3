"""Sets a reasoning model's thinking apart from its answer. Such a model starts with <think>…</think>."""

from dataclasses import dataclass

OPENING, CLOSING = "<think>", "</think>"


@dataclass(frozen=True)
class Reply:
    thinking: str
    answer: str


def split_thinking(text: str) -> Reply:
    """Split a reply, which may be unfinished. As the text grows, each part only grows, and never holds half a tag."""
    start = text.lstrip()
    if not start.startswith(OPENING):
        return Reply("", "" if OPENING.startswith(start) else start)
    thinking, closed, answer = start.removeprefix(OPENING).partition(CLOSING)
    if not closed:
        half_tag = max(length for length in range(len(CLOSING)) if thinking.endswith(CLOSING[:length]))
        thinking = thinking[: len(thinking) - half_tag]
    return Reply(thinking.strip(), answer.lstrip())
