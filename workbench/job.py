"""Long work reports its progress to a Job, and stops when the Job is cancelled."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from workbench.errors import Cancelled
from workbench.text import duration, size

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    label: str
    done: int = 0
    total: int = 0
    """Bytes, or 0 for a step whose length is not known."""
    rate: float | None = None
    """Bytes a second."""
    waiting: bool = False
    """The work is held up by someone else, which even a log without progress should say."""
    for_audience: bool = False
    """The label has no technical words, so presenter mode shows it too."""

    @property
    def seconds_left(self) -> float | None:
        return (self.total - self.done) / self.rate if self.rate else None

    @property
    def figures(self) -> str:
        """The amount, the rate and the time left, such as "120 MB of 1.0 GB · 39.8 MB/s · 22.1 s left"."""
        parts = [f"{size(self.done)} of {size(self.total)}"] if self.total else []
        if self.rate and self.seconds_left is not None:
            parts += [f"{size(self.rate)}/s", f"{duration(max(1, self.seconds_left))} left"]
        return " · ".join(parts)


class Job:
    """Safe to use from several threads."""

    def __init__(self, on_progress: Callable[[Progress], None] | None = None) -> None:
        self.progress = Progress("")
        self._on_progress = on_progress
        self._cancelled = threading.Event()
        self._lock = threading.Lock()
        self._interrupts: list[Callable[[], object]] = []
        self._counting_since = (time.monotonic(), 0)

    def report(self, label: str, done: int = 0, total: int = 0, *, for_audience: bool = False) -> None:
        """Say what is happening now. Raises Cancelled, so that work which reports also stops."""
        self.check()
        now = time.monotonic()
        if total != self.progress.total or done < self.progress.done:
            self._counting_since = (now, done)
        start, done_at_start = self._counting_since
        rate = (done - done_at_start) / (now - start) if total and now - start > 0.2 else None
        self.progress = Progress(label, done, total, rate, for_audience=for_audience)
        if self._on_progress:
            self._on_progress(self.progress)

    def wait(self, reason: str, seconds: float) -> None:
        """Sleep, saying who or what holds the work up."""
        self.check()
        self.progress = Progress(reason, waiting=True)
        if self._on_progress:
            self._on_progress(self.progress)
        self.sleep(seconds)

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled.set()
            interrupts, self._interrupts = self._interrupts, []
        for interrupt in interrupts:
            interrupt()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        self._cancelled.wait(seconds)
        self.check()

    @contextmanager
    def on_cancel(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Let `cancel` wake a blocked call by way of `interrupt`, which must not block.

        However the interrupted block then ends, its caller sees Cancelled.
        """
        with self._lock:
            self.check()
            self._interrupts.append(interrupt)
        try:
            yield
        finally:
            with self._lock:
                self.check()
                self._interrupts.remove(interrupt)


def in_background(work: Callable[[], T]) -> Future[T]:
    """Start a short piece of work on a thread of its own, which does not keep the program from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
