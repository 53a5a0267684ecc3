"""Makes text that arrives in pieces into chunks: whole lines of valid UTF-8, each ended by a bare newline."""

import re
from collections.abc import Iterable, Iterator

import webencodings

from workbench.logs.patterns import Pattern

LINE_LIMIT = 16_384
"""Bytes. A longer line is continued on the next, so that nothing is lost and no line is slow."""

_LONE_RETURN = re.compile(rb"\r(?!\r?\n)")
_RETURN_WITHOUT_NEWLINE = Pattern(r"\r(?:[^\n]|\z)")
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,64}[A-Za-z]")


def chunks(pieces: Iterable[bytes], *, unfinished: bool = True) -> Iterator[bytes]:
    """Decode as UTF-8, or as a byte-order mark says. `unfinished` keeps a last line that has no newline."""
    rest = b""
    for text in webencodings.iter_decode(pieces, "utf-8")[0]:
        data = rest + text.replace("\xa0", " ").encode()  # Web pages and chat programs swap these in.
        if b"\0" in data:  # What a power cut leaves in a file.
            data = data.translate(None, b"\0")
        # Carriage returns at the very end may yet be followed by their newline.
        settled = max(len(data.rstrip(b"\r")), len(data) - 2)
        data, held = _break_long_lines(_with_newlines(data[:settled])), data[settled:]
        end = data.rfind(b"\n") + 1
        rest = data[end:] + held
        if end:
            yield _colourless(data[:end])
    if rest and unfinished:
        yield _colourless(_with_newlines(rest if rest.endswith(b"\r") else rest + b"\n"))


def count_lines(data: bytes) -> int:
    """The number of newlines. Removing them takes half as long as bytes.count does."""
    return len(data) - len(data.replace(b"\n", b""))


def _with_newlines(data: bytes) -> bytes:
    """Make every line ending a newline. Old adb on Windows doubles the return, and a progress bar has only that."""
    if b"\r" not in data:
        return data
    if _RETURN_WITHOUT_NEWLINE.found_in(data):  # Six times as fast as the substitution, which few logs need.
        data = _LONE_RETURN.sub(b"\n", data)
    return data.replace(b"\r", b"")


def _colourless(data: bytes) -> bytes:
    return _COLOUR.sub(b"", data) if b"\x1b" in data else data


def _break_long_lines(data: bytes) -> bytes:
    breaks, position = [0], 0
    while len(data) - position > LINE_LIMIT:
        newline = data.rfind(b"\n", position, position + LINE_LIMIT + 1)
        if newline >= 0:
            position = newline + 1
            continue
        position += LINE_LIMIT
        while data[position] & 0xC0 == 0x80:  # Not in the middle of a character.
            position -= 1
        breaks.append(position)
    return b"\n".join(data[start:end] for start, end in zip(breaks, [*breaks[1:], None], strict=True))
