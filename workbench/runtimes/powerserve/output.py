"""What PowerServe prints. On its terminal, log lines, the echoed prompt and the answer share one stream."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from workbench.runtimes.base import Speeds, rate
from workbench.runtimes.events import Shares
from workbench.runtimes.scanner import Scanner

LAST_SETTING = "[INFO ] batch_size"
END_OF_TEXT = "[end of text]"
DECODE_REPORT = "decode  step:"

_LOG_LINES = ("[INFO ] ", "[WARN ] ", "QnnDsp <", " <E> ")
_LAST_WORDS = (
    "[INFO ] prefill time: ",
    "[ERROR] /",
    "[ERROR] ../",
    "terminate called after throwing",
    "libc++abi: terminating",
)
_MARKERS = (*_LAST_WORDS, *_LOG_LINES, END_OF_TEXT)
_SPECIAL_TOKEN = re.compile(r"<[|｜][^<>\n]{1,64}[|｜]>|</?(s|unk|reponame|bos|eos)>")
_START_OF_TEXT = re.compile(r" *[^ ]")
_SHOWS_PROMPT = re.compile(r"\[INFO \] prompt +: |\[DEBUG\] Model (input|output token) *: ")

_RUN_SPEED = re.compile(r"\[INFO \] (prefill|decode) speed \((\d{1,9}) tokens\): (\S+) tokens/s")
_RUN_PREFILL_TIME = re.compile(r"\[INFO \] prefill time: (\d{1,9}(?:\.\d+)?) s")
_SERVER_SPEED = re.compile(r"(prefill|decode) +step: (\d{1,9}), \w+ +time: (\d{1,12})ms \((\S+) token/s\)")
_COMPILED = re.compile(r"\[INFO \] Compiled on: (.+)")


def answer(output: Scanner, prompt: str, log: Callable[[str], None]) -> Iterator[str]:
    for line in output.lines():
        log(line)
        if line.startswith(LAST_SETTING):
            break
    text = Scanner(_without_log(output, prompt, log))
    _skip_echo(text, prompt)
    yield from text.until()
    for line in output.lines():
        log(line)


def _without_log(output: Scanner, prompt: str, log: Callable[[str], None]) -> Iterator[str]:
    """Yield the echoed prompt and the answer, without log lines. A marker in the echo is only text."""
    echoes = Counter({marker: prompt.count(marker) for marker in _MARKERS})
    while True:
        yield from output.until(*_MARKERS)
        marker = next(filter(output.at, _MARKERS), None)
        if marker is None:
            return
        if echoes[marker] > 0:
            echoes.subtract(other for other in _MARKERS if other in marker)
            yield output.take(len(marker))
        elif marker in _LOG_LINES:
            log(next(output.lines()))
        else:
            output.skip(END_OF_TEXT + "\n")
            return


def _skip_echo(text: Scanner, prompt: str) -> None:
    """Read past the echoed prompt. It was tokenized, so special tokens may be gone, and spaces added."""
    at = 0
    while at < len(prompt) and text.peek():
        if special := _SPECIAL_TOKEN.match(prompt, at):
            text.skip(special[0])
            at = special.end()
            continue
        # A tokenizer may put a space before the text, and again after each special token.
        start = _START_OF_TEXT.match(prompt, at) if at == 0 or prompt[at - 1] == ">" else None
        if start and text.at(f" {start[0]}"):
            text.skip(" ")
        text.skip(prompt[at])
        at += 1


class PromptLines:
    """Tells, line by line, whether the log is quoting a prompt, whose own line ends come out as they are."""

    def __init__(self) -> None:
        self._quoting = False

    def __call__(self, line: str) -> bool:
        if line.startswith(("[INFO ] ", "[DEBUG] ", "[WARN ] ", "[ERROR] ")):
            self._quoting = bool(_SHOWS_PROMPT.match(line))
        return self._quoting


def speeds(log: Iterable[str]) -> Speeds:
    """Read the speeds from the log. It leaves the prompt's last token out, and the server counts it as generated."""
    found = Speeds()
    for line in log:
        if time := _RUN_PREFILL_TIME.search(line):
            found.prefill_seconds = float(time[1])
        elif speed := _RUN_SPEED.search(line):
            _note(found, speed[1], int(speed[2]), speed[3])
        elif speed := _SERVER_SPEED.search(line):
            _note(found, speed[1], max(int(speed[2]) - (speed[1] == "decode"), 0), speed[4])
            if speed[1] == "prefill":
                found.prefill_seconds = int(speed[3]) / 1000
    return found


def _note(found: Speeds, phase: str, tokens: int, printed: str) -> None:
    if phase == "prefill":
        found.prompt_tokens, found.prefill_tps = tokens + 1, rate(printed, tokens)
    else:
        found.generated_tokens, found.decode_tps = tokens, rate(printed, tokens)


def placement(log: Iterable[str]) -> Shares | None:
    """Tell from the log whether the model is on the NPU or the CPU. PowerServe never splits it, or falls back."""
    text = "\n".join(log)
    if "after attn init" not in text:
        return None
    if "load binary file" in text:
        return Shares(npu=1.0)
    return None if "QNN core API version" in text else Shares(cpu=1.0)


def build(log: Iterable[str]) -> str | None:
    return next((found[1].strip() for found in map(_COMPILED.search, log) if found), None)
