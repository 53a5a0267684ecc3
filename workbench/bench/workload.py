"""What a bench asks of a model: the prompt, the length of the answer, and how many times."""

import random
import re
from dataclasses import dataclass

from workbench.errors import BadInput

STANDARD_PROMPT = (
    "A small town on the coast has one lighthouse, one school and a fleet of twelve fishing boats. One winter, "
    "a storm cuts the only road, and the power fails for nine days. The keeper of the lighthouse, a teacher "
    "who has just arrived, and the oldest captain in the harbour must find a way to keep the lamp burning, "
    "bring the last boat home and feed four hundred people. Write a long, detailed story about those nine "
    "days, with one chapter for each day. Describe the weather, the people and what they say to each other."
)
LONGEST_PROMPT_TOKENS = 131_072

# These words are so common that a tokenizer has one token for each.
_REQUEST = "Write a very long story about this town."
_SENTENCE = (
    "The One Each That",
    "old young new quiet busy kind small strong",
    "teacher doctor captain child farmer woman man driver",
    "found made sold lost moved opened left kept",
    "a the one another",
    "red long cold heavy good dark white large",
    "boat box door book table window letter bag",
    "near behind under in",
    "the",
    "school river road church market bridge station house",
    ".",
)


@dataclass(frozen=True)
class Workload:
    repeats: int = 5
    tokens: int = 128
    """The longest answer."""
    prompt: str = STANDARD_PROMPT
    prompt_tokens: int | None = None
    """If this is set, a prompt of that length is made up in place of `prompt`."""


def made_up_prompt(tokens: int) -> str:
    """Return a request for a story that is about this many tokens long, and always the same for one length."""
    choose = random.Random(0).choice
    wanted = tokens - len(_REQUEST.split()) - 1
    words: list[str] = []
    while len(words) < wanted:
        words += [choose(choices.split()) for choices in _SENTENCE]
    notes = [*words[: wanted - 1], "."] if wanted > 1 else []
    return " ".join([*notes, _REQUEST]).replace(" .", ".")


def read_counts(text: str, what: str, most: int) -> list[int]:
    """Read a list such as "128,512", with each number once."""
    words = [word for word in re.split(r"[,;\s]+", text) if word]
    if not words or not all(re.fullmatch(r"[0-9]{1,9}", word) and 1 <= int(word) <= most for word in words):
        raise BadInput(f"{what} cannot be {text!r}", f"It takes numbers from 1 to {most}, with commas between them.")
    return list(dict.fromkeys(map(int, words)))


def read_count(text: str, what: str, most: int) -> int:
    """Read one number, from 1 to `most`."""
    if not (re.fullmatch(r"[0-9]{1,9}", text.strip()) and 1 <= int(text) <= most):
        raise BadInput(f"{what} cannot be {text!r}", f"It takes a number from 1 to {most}.")
    return int(text)
