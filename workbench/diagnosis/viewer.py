"""Keeps one view of a live log up to date on a thread of its own, which sleeps while nothing happens."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from workbench.diagnosis.live import Diagnosed, LiveLog
from workbench.diagnosis.relevance import NPU_AND_GPU
from workbench.findings import Finding
from workbench.logs.query import Query
from workbench.logs.view import View

_FRAME_SECONDS = 0.1
_SLOW_FRAME_SECONDS = 0.3
_READABLE_ROWS = 200
"""More than this in one frame is a blur, and painting it often only makes keys wait."""


@dataclass(frozen=True)
class Lens:
    """How a log is viewed: the filter, the lines of context around each match, and whether repeats fold."""

    query: Query = NPU_AND_GPU
    context: int = 0
    fold: bool = False


@dataclass(frozen=True)
class Update:
    """What the pane should show now. The newest finding is first."""

    diagnosed: Diagnosed
    view: View
    findings: list[Finding]
    progress: float | None = None
    """Set while a new view has yet to reach the end of the log."""


class Viewer:
    def __init__(self, log: LiveLog, lens: Lens, publish: Callable[[Update], object]) -> None:
        self._log, self._lens, self._publish = log, lens, publish
        self._closed = False
        self._indexed = 1
        self._work = threading.Event()
        self._urgent = threading.Event()
        log.listeners.append(self._work.set)
        self._work.set()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def change(self, lens: Lens) -> None:
        self._lens = lens
        self._urgent.set()
        self._work.set()

    def close(self) -> None:
        self._log.listeners.remove(self._work.set)
        self._closed = True
        self.change(self._lens)

    def _run(self) -> None:
        made_for = None
        findings: list[Finding] = []
        while self._work.wait() and not self._closed:
            self._work.clear()
            self._urgent.clear()
            diagnosed, lens = self._log.current, self._lens
            if made_for != (diagnosed, lens):
                made_for, whole, self._indexed = (diagnosed, lens), False, 1
                view = View(diagnosed.store, lens.query, context=lens.context, fold=lens.fold)
            told_at, rows_before = time.monotonic(), len(view.rows)
            for _ in view.advance():
                if self._urgent.is_set():
                    break
                if time.monotonic() - told_at > 2 * _FRAME_SECONDS:
                    told_at = time.monotonic()
                    self._publish(Update(diagnosed, view, findings, None if whole else view.scanned / view.store.end))
            else:
                whole = True
                findings = diagnosed.diagnoser.newest_first()
                self._publish(Update(diagnosed, view, findings))
                self._index(view)
                readable = 0 < len(view.rows) - rows_before <= _READABLE_ROWS
                self._urgent.wait(_FRAME_SECONDS if readable else _SLOW_FRAME_SECONDS)

    def _index(self, view: View) -> None:
        """Use idle time on what the next filter by tag, pid or level would otherwise wait for."""
        until = time.monotonic() + _FRAME_SECONDS / 4
        for block in view.store.blocks(self._indexed)[:-1]:
            if self._work.is_set() and time.monotonic() > until:
                return
            block.index  # noqa: B018
            self._indexed = block.end
