"""What llama.cpp prints: the answer on stdout, and on stderr its timings and where the weights went."""

import re
from collections.abc import Callable, Iterable, Iterator

from workbench.diagnosis.placement import weight_shares
from workbench.runtimes.base import Speeds, rate
from workbench.runtimes.events import Shares
from workbench.runtimes.scanner import Scanner

_TIMING = re.compile(
    r"(prompt )?eval time = *(\d{1,12}\.\d+) ms / *(\d{1,9}) (runs|tokens) *\(.*, *(\S+) tokens per second\)"
)
_BUILD = re.compile(r"(?:\bbuild(?:_info)? *[:=]?|^version:) *(b\d+-\w+|\d+ \(\w+\)|[\w.-]+ \(build .*\))")
_ECHO_LIMIT = 500
_TOO_LONG = "Error: request ("


def placement(log: Iterable[str]) -> Shares | None:
    """Add up the log's buffer sizes. Its "offloaded N/M layers" is printed even when nothing was."""
    shares = weight_shares(log)
    return Shares(**shares) if shares else None


def speeds(log: Iterable[str]) -> Speeds:
    found = Speeds()
    for timing in filter(None, map(_TIMING.search, log)):
        is_prompt, milliseconds, count, unit, printed = timing.groups()
        if is_prompt:
            found.prompt_tokens, found.prefill_seconds = int(count), float(milliseconds) / 1000
            found.prefill_tps = rate(printed, int(count))
        else:
            # The first token comes from the prompt's pass. "runs" leaves it out, and "tokens" does not.
            # With no run at all, it still prints 1.
            found.generated_tokens = int(count) + (unit == "runs" and float(milliseconds) > 0)
            found.decode_tps = rate(printed, found.generated_tokens - 1)
    return found


def build(log: Iterable[str]) -> str | None:
    return next((found[1] for found in map(_BUILD.search, log) if found), None)


def completion_answer(output: Scanner) -> Iterator[str]:
    yield from output.until(" [end of text]\n")


def chat_program_answer(output: Scanner, prompt: str, log: Callable[[str], None]) -> Iterator[str]:
    """Yield the answer of a llama-cli since b7348, without its banner, echoed prompt and speeds."""
    for _ in output.until("\n> "):
        pass
    output.skip("\n> ")
    if len(prompt.encode(errors="replace")) <= _ECHO_LIMIT:
        output.skip(prompt.removesuffix("\n"))
    else:
        for _ in output.until(" ... (truncated)\n"):
            pass
        output.skip(" ... (truncated)")
    while output.skip("\n"):
        pass
    if output.skip(_TOO_LONG):
        log(_TOO_LONG + "".join(output.until("\n")))
        return
    yield from output.until("\n[ Prompt: ", "\nExiting...")
