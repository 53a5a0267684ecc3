"""Text for people: foreign text made harmless, and figures in everyday units."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_ESCAPE_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_UNPRINTABLE = re.compile(f"{_ESCAPE_SEQUENCE}|{_CONTROL}")


def sanitize(text: str) -> str:
    """Drop what a terminal would obey. Newlines and tabs stay."""
    return _UNPRINTABLE.sub("", text)


def size(count: float) -> str:
    """Bytes in decimal units, as disks and cables are sold: 1.2 GB."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.{0 if count >= 100 * scale else 1}f} {unit}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    return "{} min {} s".format(*divmod(round(seconds), 60))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice most like `word`, or all of them."""
    names = sorted(choices)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(names)}." if names else ""
