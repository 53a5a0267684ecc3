"""A runtime's own log, kept for figures and diagnosis, and passed on to the listener."""

import threading
from collections import deque
from collections.abc import Callable

from workbench.runtimes.events import Listener, LogLine

_KEPT_AT_EACH_END = 10_000


class RunLog:
    """Keeps the start, which says how the model was loaded, and the end. Safe to use from several threads."""

    def __init__(self, listener: Listener, hidden: Callable[[str], bool] = lambda _: False) -> None:
        self.count = 0
        self._listener, self._hidden = listener, hidden
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_KEPT_AT_EACH_END)
        self._lock = threading.Lock()

    def add(self, line: str) -> None:
        if self._hidden(line):
            return
        with self._lock:
            (self._first if self.count < _KEPT_AT_EACH_END else self._last).append(line)
            self.count += 1
        self._listener(LogLine(line))

    def lines(self, since: int = 0) -> list[str]:
        """`since` is an earlier value of `count`."""
        with self._lock:
            kept = [*self._first, *self._last]
            return kept[max(0, len(kept) - (self.count - since)) :]
