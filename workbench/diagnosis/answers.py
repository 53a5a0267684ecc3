"""Finds a model's garbled answer among a log's lines. No message announces it, so no rule can."""

import re

from workbench.diagnosis.catalogue import causes
from workbench.diagnosis.garble import garbled, garbled_line, looping_line
from workbench.findings import Finding
from workbench.text import sanitize

LABELS = ("response: ", "answer: ", "assistant: ")
"""What an app is likely to log before a model's answer."""

_STAMPED = re.compile(rb" *\d+[-.:]\d|[VDIWEF][/( ]|\[ *(?:\d|[A-Z]+ *\] )|\w+_\w+ *:|load:|\s+at ")
_LABELLED = re.compile(rb"\b(?:response|answer|reply|assistant|(?:generated|output)(?: text)?)\W{0,2}[:=] *(.+)", re.I)
_SHORTEST = 16


def garbled_answer(line: bytes, number: int, from_runtime: bool) -> Finding | None:
    """A finding if the line holds nonsense. In a line that a logger stamped, only what is labelled an answer counts."""
    labelled = _LABELLED.search(line)
    answer = ((labelled[1] if labelled else b"") if _STAMPED.match(line) else line).decode(errors="replace")
    if len(answer) < _SHORTEST:
        return None
    # Other apps log responses too, in forms that can look like a jumble, but hardly ever like a loop.
    why = garbled_line(answer) if from_runtime else looping_line(answer)
    # Stray bytes are common in a log, so they too count only after a label.
    if not why and from_runtime and labelled and "\ufffd" in answer:
        why = garbled(labelled[1].decode(errors="replace"))
    if not why:
        return None
    cause, evidence = causes()["garbled-output"], (sanitize(answer.strip()[:160]),)
    return Finding(cause.id, cause.severity, f"The model's output {why}", evidence, cause.fix, lines=(number,))
