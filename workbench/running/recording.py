"""Taking down one generation as it happens: its text, its timing, and the device's memory and heat."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from workbench.device.protocol import Device
from workbench.device.telemetry import Sample, sample
from workbench.errors import WorkbenchError
from workbench.runtimes.base import Speeds
from workbench.runtimes.events import Listener, Outcome, Sampled, Token
from workbench.runtimes.scanner import trimmed

_SAMPLE_SECONDS = 5
"""Seldom, because a sample runs on the cores that the model is using."""


class Recording:
    def __init__(self, device: Device, listener: Listener) -> None:
        self.speeds = Speeds()
        self._device, self._listener = device, listener
        self._pieces: list[str] = []
        self._samples: list[Sample] = []
        self._asked_at: float | None = None
        self._first_token: float | None = None
        self._sample_now = threading.Event()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def prompt_taken(self) -> None:
        self._asked_at = time.monotonic()
        self._sample_now.set()

    def take(self, answer: Iterable[str]) -> None:
        for piece in trimmed(answer):
            now = time.monotonic()
            if self._asked_at is None:
                self._asked_at = now
                self._sample_now.set()
            if not self._pieces:
                self._first_token = now - self._asked_at
            self._pieces.append(piece)
            self._listener(Token(piece, now - self._asked_at, self.speeds.decode_tps))

    @contextmanager
    def sampling(self, pid: int) -> Iterator[None]:
        """Once the model is loaded, now and then, and at the end."""
        done = threading.Event()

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
        self._sample(pid)
        thread.join()

    def added_to(self, outcome: Outcome) -> Outcome:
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
            first_token_seconds=first_token or None,
            peak_memory=max(filter(None, (each.peak_rss or each.rss for each in self._samples)), default=None),
            temperature=max(filter(None, (each.temperature for each in self._samples)), default=None),
            throttled=any(throttled) if throttled else None,
        )

    def _sample(self, pid: int) -> None:
        # A lost device is the run's news to break.
        with suppress(WorkbenchError):
            self._samples.append(taken := sample(self._device, pid))
            self._listener(Sampled(taken))
