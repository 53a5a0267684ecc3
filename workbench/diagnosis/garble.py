"""Telling a broken backend's output from an answer. A false alarm is worse than a miss, so each sign is narrow."""

import re
import unicodedata
from itertools import pairwise

_SAMPLE = 4_000
_BROKEN = re.compile(r"[\ufffd\x00-\x08\x0e-\x1a\x1c-\x1f]")
_LOOP = re.compile(r"(.{1,24}?)\1{9,}", re.DOTALL)
_STUCK = re.compile(r"([G-WYZg-wyz@])\1{23}")
_DRAWING = re.compile(r"[\s\-=_*#.|+~/,0─-▟]+")
_FIRST_TOKENS = re.compile(r"[!-H]{32,}")
_WORD = re.compile(r"[^\W\d_]+")
_SCRIPT_ALIASES = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK", "IDEOGRAPHIC": "CJK"}
_SCRIPTS = {"LATIN", "CJK", "HANGUL", "CYRILLIC", "ARABIC", "HEBREW", "THAI", "DEVANAGARI"}
_JOINED_IN_WRITING = [{"LATIN", "CJK"}, {"LATIN", "HANGUL"}, {"LATIN", "THAI"}, {"CJK", "HANGUL"}]
_SHORT_WORDS = re.compile(
    r"(?<!\S)(an?|and|are|as|at|by|for|if|in|is|it|of|on|or|the|to|with|you|de|el|en|et|la|le|y|der|die|und)(?!\S)",
    re.IGNORECASE,
)
_SPLICE = re.compile(r"[a-z]{2}[A-Z][a-z]|[a-z][,;][a-z]| [,;] |[a-z][^\x00-\u024f\u2010-\u2027\s]")
_NOT_SPEECH = re.compile(r"(?:[^\w@!]|[\d_a-fx]|nan|inf|null|true|false)+", re.IGNORECASE)


def garbled(text: str) -> str | None:
    """What is wrong with a model's output, as the end of a sentence, or None if it may be an answer."""
    text = text.strip()[:_SAMPLE]
    broken = len(_BROKEN.findall(text))
    if broken >= 4 and broken > len(text) / 20:
        return "is full of bytes that are not text"
    return _repeats(_loop(text)) or _jumbled(text)


def garbled_line(line: str) -> str | None:
    """What is wrong with a line of a log, which may also be a rule, a table or a hex dump."""
    line = line.strip()[:_SAMPLE]
    if len(_BROKEN.findall(line)) > max(3, len(line) / 20):
        return None
    return looping_line(line) or _jumbled(line)


def looping_line(line: str) -> str | None:
    """What a line of a log repeats, as the end of a sentence, or None if it is no loop of words."""
    unit = _loop(line.strip()[:_SAMPLE])
    return _repeats(None if unit and _NOT_SPEECH.fullmatch(unit) else unit)


def _repeats(unit: str | None) -> str | None:
    return unit and f"repeats {unit!r} over and over"


def _loop(text: str) -> str | None:
    if stuck := _STUCK.search(text):
        return stuck[1]
    # A loop that counts covers the middle. Most texts are ruled out here, far faster than by the pattern.
    middle = len(text) // 2
    if text.count(text[middle - 2 : middle + 2]) < 3:
        return None
    for run in _LOOP.finditer(text):
        # Rules, tables and arrays of zeros repeat too, but never as the whole answer.
        share = 0.95 if _DRAWING.fullmatch(run[1]) or "```" in text else 0.6
        if len(run[0]) >= max(16, share * len(text)):
            return run[1]
    return None


def _jumbled(text: str) -> str | None:
    # When the logits are NaN, the sampler draws from the vocabulary's first forty tokens: "!" to "H".
    if any(len({c for c in run if not c.isalnum()}) >= 10 for run in _FIRST_TOKENS.findall(text)):
        return "is a jumble of symbols"
    if _mixes_scripts(text) or any(map(_is_salad, text.splitlines())):
        return "is a jumble of unrelated word pieces"
    return None


def _mixes_scripts(text: str) -> bool:
    """Whether words change script. A list of translations has many scripts too, but separators between them."""
    if text.isascii():
        return False
    seen, splices = set(), 0
    for word in _WORD.findall(text):
        scripts = [script for script in map(_script, word) if script in _SCRIPTS]
        seen.update(scripts)
        splices += any(a != b and {a, b} not in _JOINED_IN_WRITING for a, b in pairwise(scripts))
    is_a_list = len(re.findall(r"[,;:|\n、，]", text)) >= len(seen) - 1
    return (len(seen) >= 3 and splices >= 2) or (len(seen) >= 4 and not is_a_list)


def _script(letter: str) -> str:
    name = unicodedata.name(letter, "").partition(" ")[0]
    return _SCRIPT_ALIASES.get(name, name)


def _is_salad(line: str) -> bool:
    """Whether a line is Latin words, oddly joined, with hardly any of the short ones that hold a sentence together."""
    words = line.split()
    if len(words) < 20 or len(re.findall(r"[.,] ", line)) > len(words) / 5:
        return False
    if len(re.findall("[A-Za-z]", line)) < 0.72 * len(line) or len(re.findall("[_=/]", line)) > len(words) / 5:
        return False
    return len(_SHORT_WORDS.findall(line)) <= len(words) / 25 and len(_SPLICE.findall(line)) >= 4
