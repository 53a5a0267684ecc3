"""Looks up what someone wants explained: an error code, a cause's id, a line from a log, or a few words."""

import re

from workbench.diagnosis import codes
from workbench.diagnosis.advice import all_advice
from workbench.diagnosis.catalogue import Cause, causes
from workbench.diagnosis.codes import Code
from workbench.diagnosis.matcher import matcher
from workbench.diagnosis.operations import operations
from workbench.errors import BadInput
from workbench.text import nearest

_LONGEST = 2_000
_MOST_SAMPLES = 3


def look_up(text: str) -> tuple[list[Code], list[Cause]]:
    """The codes and causes that some text names, best first. Raises BadInput if it names none."""
    text = text[:_LONGEST].strip(" \t\r\n,.:;()[]`'\"")
    if cause := causes().get(text.lower().replace("_", "-").replace(" ", "-")):
        return [], [cause]
    if found := codes.look_up(text):
        return found, []
    if re.fullmatch(r"-?(?:\d+|0x\w*)", text, re.IGNORECASE):
        raise BadInput(
            f"{text} is not an error code that Workbench knows", "Try `workbench diagnose` on the whole log."
        )
    match = matcher().match(text)
    in_line = [match.cause] if match and match.cause and not match.rule.note else []
    found, by_words = codes.annotate(text), _with_words(text)
    if found or in_line or by_words:
        return found, in_line or by_words
    guess = nearest(text, [name.lower() for name in codes.names()] if "_" in text else causes())
    raise BadInput(
        f"There is no cause or error code {text!r}",
        guess if guess.startswith("Did") else "`workbench explain` lists the causes.",
    )


def samples(cause: Cause) -> list[str]:
    """A few lines by which a log shows the cause."""
    lines = [rule.samples[0] for rule in cause.evidence + cause.symptom]
    lines += [operation.samples[cause.id][0] for operation in operations() if cause.id in operation.samples]
    return lines[:_MOST_SAMPLES]


def _with_words(text: str) -> list[Cause]:
    """The causes that people call by one of the words, or else those whose text has them all, by title first."""

    def has(where: str, word: str) -> bool:
        return bool(re.search(rf"(?<![a-z0-9]){re.escape(word)}(?:s|ed|ing)?(?![a-z0-9])", where, re.IGNORECASE))

    if called := [cause for cause in causes().values() if any(has(text, word) for word in cause.words)]:
        return called
    words = text.split()
    titled: list[Cause] = []
    others: list[Cause] = []
    for cause in causes().values():
        title = f"{cause.id} {cause.title}"
        body = " ".join([title, cause.explanation, cause.fix, *all_advice(cause.id)])
        if words and all(has(body, word) for word in words):
            (titled if any(has(title, word) for word in words) else others).append(cause)
    return titled + others
