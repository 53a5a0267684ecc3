"""Reading and checking prompts. Commands do this before they load the rest of the engine."""

from collections.abc import Iterator
from typing import BinaryIO

import webencodings

from workbench import storage
from workbench.errors import BadInput
from workbench.text import size

LONGEST_PROMPT = 4_000_000
"""In bytes: about a million tokens."""
_TOO_LONG = f"The prompt is longer than {size(LONGEST_PROMPT)}"


def check_prompt(prompt: str) -> None:
    """Refuse, with BadInput, a prompt that no runtime can take."""
    try:
        data = prompt.encode()
    except UnicodeError as error:
        raise BadInput("The prompt is not valid UTF-8", "Save it in a file as UTF-8, and use --file.") from error
    if not prompt.strip():
        raise BadInput("The prompt is empty", "Give the model something to answer.")
    if len(data) > LONGEST_PROMPT:
        raise BadInput(_TOO_LONG)


def read_prompt(file: BinaryIO) -> str:
    """Read a prompt from a UTF-8 or UTF-16 file. Raises BadInput for any other, since a guess would change it."""
    longest = 2 * LONGEST_PROMPT + 2  # As UTF-16, with its byte-order mark.
    data = file.read(longest + 1)
    if len(data) > longest:
        raise BadInput(_TOO_LONG)
    try:
        return storage.decode(data, "strict")
    except UnicodeError as error:
        raise BadInput("The prompt's file is neither UTF-8 nor UTF-16", "Save it as UTF-8.") from error


def read_turns(stream: BinaryIO) -> Iterator[str]:
    """Yield each line that is not blank, as soon as it has arrived. The text is UTF-8 or UTF-16."""
    unfinished = ""
    try:
        texts, _ = webencodings.iter_decode(iter(lambda: stream.readline(1 << 20), b""), "utf-8", "strict")
        for text in texts:
            *lines, unfinished = (unfinished + text).split("\n")
            yield from filter(None, map(str.strip, lines))
            if len(unfinished) > LONGEST_PROMPT:
                raise BadInput(_TOO_LONG)
    except UnicodeError as error:
        raise BadInput("The input is neither UTF-8 nor UTF-16", "Save it as UTF-8.") from error
    if unfinished.strip():
        yield unfinished.strip()
