"""A prompt reaches the runtime as a file, so no shell sees it, its length is free, and no command shows it."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from workbench import storage
from workbench.device import strays
from workbench.device.protocol import Device
from workbench.device.requests import ROOT, Find, Remove
from workbench.errors import BadInput, WorkbenchError
from workbench.job import Job
from workbench.runtimes.base import PromptFile
from workbench.text import size

FOLDER = f"{ROOT}/prompts"
LONGEST_PROMPT = 4_000_000
"""Bytes: about a million tokens."""
_TOO_LONG = f"The prompt is longer than {size(LONGEST_PROMPT)}"


def encoded(prompt: str) -> bytes:
    """Raises BadInput for a prompt that no runtime can take."""
    try:
        data = prompt.encode()
    except UnicodeError as error:
        raise BadInput("The prompt is not valid UTF-8", "Save it in a file as UTF-8, and use --file.") from error
    if not prompt.strip():
        raise BadInput("The prompt is empty", "Give the model something to answer.")
    if len(data) > LONGEST_PROMPT:
        raise BadInput(_TOO_LONG)
    return data


def read_prompt(file: BinaryIO) -> str:
    """Raises BadInput, where a guess at the encoding would change what the model is asked."""
    longest = 2 * LONGEST_PROMPT + 2  # As UTF-16, with its byte-order mark.
    data = file.read(longest + 1)
    if len(data) > longest:
        raise BadInput(_TOO_LONG)
    try:
        return storage.decode(data, "strict")
    except UnicodeError as error:
        raise BadInput("The prompt's file is neither UTF-8 nor UTF-16", "Save it as UTF-8.") from error


@contextmanager
def prompt_file(device: Device, prompt: str, job: Job) -> Iterator[PromptFile]:
    """Named after its owner, so that one which a pulled cable left behind can be told from one in use."""
    data, owner = encoded(prompt), strays.claim()
    path = f"{FOLDER}/{owner}"
    try:
        device.send(path, [data], job=job)
        yield PromptFile(path, len(data))
    finally:
        strays.release(owner)
        with suppress(WorkbenchError):
            listing = Find(FOLDER)
            found = device.ask(Remove((path,)), listing, deadline=5).get(listing) or []
            if left := tuple(e.path for e in found if strays.is_abandoned(posixpath.basename(e.path))):
                device.ask(Remove(left), deadline=5)
