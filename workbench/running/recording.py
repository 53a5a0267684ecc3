"""Records one generation as it happens: its text, its timing, the device's memory and heat, and whether it hangs."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from workbench.device.protocol import Device, Process
from workbench.device.telemetry import Sample, sample
from workbench.errors import WorkbenchError
from workbench.findings import Finding, Severity
from workbench.runtimes.base import Speeds
from workbench.runtimes.events import Listener, Outcome, Sampled, Token
from workbench.runtimes.scanner import trimmed
from workbench.text import duration

FIRST_TOKEN_SECONDS = 900.0
"""How long a runtime may take over its first token. A driver may first compile its kernels, or QNN its graphs."""
NEXT_TOKEN_SECONDS = 120.0
_SLOWEST_PROMPT_CHARACTERS_A_SECOND = 2
_TICK_SECONDS = 0.5
_SAMPLE_SECONDS = 5
"""Seldom, because a sample runs on the cores that the model is using."""
_FRESH_SECONDS = 1
"""A sample this recent stands for the end of the run too."""


class Recording:
    def __init__(self, device: Device, listener: Listener, prompt_length: int) -> None:
        self.speeds = Speeds()
        self.hang: Finding | None = None
        """Set if the runtime was ended because it gave no token for too long."""
        self._prefill_seconds = prompt_length / _SLOWEST_PROMPT_CHARACTERS_A_SECOND
        self._awaited: object | None = None
        """Stands for the piece that is due. None while the host is the slow one, as when it writes to a pager."""
        self._device, self._listener = device, listener
        self._pieces: list[str] = []
        self._samples: list[Sample] = []
        self._asked_at: float | None = None
        self._first_token: float | None = None
        self._sampled_at = float("-inf")
        self._sample_now = threading.Event()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def prompt_taken(self) -> None:
        """Start the clock: the loaded model has been given the prompt."""
        self._asked_at = time.monotonic()
        self._sample_now.set()

    def take(self, answer: Iterable[str]) -> None:
        """Read an answer to its end, and pass each piece to the listener."""
        for piece in trimmed(self._awaiting(answer)):
            now = time.monotonic()
            if self._asked_at is None:
                self._asked_at = now
                self._sample_now.set()
            if not self._pieces:
                self._first_token = now - self._asked_at
            self._pieces.append(piece)
            self._listener(Token(piece, now - self._asked_at, self.speeds.decode_tps))

    @contextmanager
    def watching(self, process: Process) -> Iterator[None]:
        """Sample the device during the block and at its end, and stop the process if it hangs."""
        done, pid = threading.Event(), process.pid
        threading.Thread(target=self._stop_if_hung, args=(process, done), daemon=True).start()

        def keep_sampling() -> None:
            while not done.is_set():
                self._sample_now.wait(_SAMPLE_SECONDS)
                self._sample_now.clear()
                if not done.is_set():
                    self._sample(pid)

        thread = threading.Thread(target=keep_sampling, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            self._sample_now.set()
        thread.join()
        if time.monotonic() - self._sampled_at > _FRESH_SECONDS:
            self._sample(pid)

    def added_to(self, outcome: Outcome) -> Outcome:
        """The outcome, with all that was recorded."""
        speeds = self.speeds
        # The log and the answer can overtake each other, and no token precedes the end of the prefill.
        first_token = max(self._first_token or 0, speeds.prefill_seconds or 0) if self._pieces else 0
        throttled = [each.throttled for each in self._samples if each.throttled is not None]
        return replace(
            outcome,
            text=self.text,
            prefill_tps=speeds.prefill_tps,
            decode_tps=speeds.decode_tps,
            prompt_tokens=speeds.prompt_tokens,
            generated_tokens=speeds.generated_tokens,
            drafted_tokens=speeds.drafted_tokens,
            cut_short=speeds.cut_short,
            first_token_seconds=first_token or None,
            peak_memory=max(filter(None, (each.peak_rss or each.rss for each in self._samples)), default=None),
            temperature=max(filter(None, (each.temperature for each in self._samples)), default=None),
            throttled=any(throttled) if throttled else None,
        )

    def _sample(self, pid: int) -> None:
        # If the device is lost, the run itself reports that.
        with suppress(WorkbenchError):
            self._samples.append(taken := sample(self._device, pid))
            self._sampled_at = time.monotonic()
            self._listener(Sampled(taken))

    def _awaiting(self, answer: Iterable[str]) -> Iterator[str]:
        self._awaited = object()
        for piece in answer:
            self._awaited = None
            yield piece
            self._awaited = object()

    def _stop_if_hung(self, process: Process, done: threading.Event) -> None:
        """Counts ticks, because a clock would run on while Workbench is suspended."""
        awaited, waited = None, 0.0
        while not done.wait(_TICK_SECONDS):
            waited = waited + _TICK_SECONDS if awaited and awaited is self._awaited else 0
            awaited = self._awaited
            if waited > self._prefill_seconds + (NEXT_TOKEN_SECONDS if self._pieces else FIRST_TOKEN_SECONDS):
                self.hang = _hung("after its last" if self._pieces else "before its first", waited)
                process.stop()
                return


def _hung(when: str, waited: float) -> Finding:
    return Finding(
        "runtime-failed",
        Severity.ERROR,
        f"The program hung {when} token, and was ended",
        (f"It gave no token for {duration(waited)}.",),
        "Run it on the CPU to see whether the backend is to blame. A DSP or GPU that has hung may need a reboot.",
    )
