"""Ends a runtime that has hung, as one does when the DSP or the GPU never answers it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from workbench.findings import Finding, Severity
from workbench.text import duration

FIRST_TOKEN_SECONDS = 900.0
"""A driver may first compile its kernels, or QNN its graphs."""
NEXT_TOKEN_SECONDS = 120.0
_SLOWEST_PROMPT_CHARACTERS_A_SECOND = 2
_TICK_SECONDS = 0.5


class Watchdog:
    def __init__(self, prompt_length: int) -> None:
        self.hang: Finding | None = None
        self._prefill_seconds = prompt_length / _SLOWEST_PROMPT_CHARACTERS_A_SECOND
        self._answering = False
        self._awaited: object | None = None
        """Stands for the piece that is due. None while the host is the slow one, as when it writes to a pager."""

    def watched(self, answer: Iterable[str]) -> Iterator[str]:
        self._awaited = object()
        for piece in answer:
            self._awaited, self._answering = None, self._answering or bool(piece)
            yield piece
            self._awaited = object()

    @contextmanager
    def guarding(self, stop: Callable[[], object]) -> Iterator[None]:
        done = threading.Event()
        threading.Thread(target=self._count, args=(done, stop), daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _count(self, done: threading.Event, stop: Callable[[], object]) -> None:
        """By ticks, since a clock would run on while Workbench is suspended."""
        awaited, waited = None, 0.0
        while not done.wait(_TICK_SECONDS):
            waited = waited + _TICK_SECONDS if awaited and awaited is self._awaited else 0
            awaited = self._awaited
            if waited > self._prefill_seconds + (NEXT_TOKEN_SECONDS if self._answering else FIRST_TOKEN_SECONDS):
                self.hang = self._finding(waited)
                stop()
                return

    def _finding(self, waited: float) -> Finding:
        return Finding(
            "runtime-failed",
            Severity.ERROR,
            f"The program hung {'after its last' if self._answering else 'before its first'} token, and was ended",
            (f"It gave no token for {duration(waited)}.",),
            "Run it on the CPU to see whether the backend is to blame. A DSP or GPU that has hung may need a reboot.",
        )
