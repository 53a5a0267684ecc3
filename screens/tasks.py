"""Engine calls, run off the UI thread.

Textual's thread workers share a small pool and keep the app from quitting while one is blocked, so these are
daemon threads.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from textual.app import App

from workbench.errors import BadInput, Cancelled, WorkbenchError
from workbench.job import Job
from workbench.text import sanitize

T = TypeVar("T")
UNEXPECTED = "Unexpected error"


@dataclass(frozen=True, eq=False)
class Task:
    title: str | None
    group: str | None
    job: Job


class Tasks:
    def __init__(self, app: App[Any], on_change: Callable[[], object]) -> None:
        self.running: list[Task] = []
        self._app, self._on_change = app, on_change
        self._latest: dict[str | None, Task] = {}

    @property
    def shown(self) -> Task | None:
        return next((task for task in reversed(self.running) if task.title and not task.job.cancelled), None)

    def start(
        self,
        title: str | None,
        work: Callable[[Job], T],
        done: Callable[[T], object] = lambda _: None,
        failed: Callable[[WorkbenchError], object] | None = None,
        group: str | None = None,
    ) -> Job:
        """Run `work` on a thread, then `done` or `failed` on the UI's. By default a failure is a toast.

        A task with a title shows its progress, and Escape cancels it: `failed` then gets Cancelled.
        A task cancels the earlier one of its group, which is not heard from again.
        """
        task = Task(title, group, Job())
        if group and group in self._latest:
            self._latest[group].job.cancel()
        self._latest[group] = task
        self.running.append(task)
        self._on_change()

        def run() -> None:
            try:
                self._app.call_later(self._finish, task, done, work(task.job))
            except Exception as error:
                self._app.call_later(self._finish, task, failed or self.complain, _for_people(error))

        threading.Thread(target=run, daemon=True).start()
        return task.job

    def cancel_all(self) -> None:
        for task in self.running:
            task.job.cancel()

    def complain(self, error: WorkbenchError) -> None:
        if not isinstance(error, Cancelled):
            title, message = (error.title, error.remedy) if error.remedy else ("", error.title)
            self._app.notify(sanitize(message), title=sanitize(title), severity="error", timeout=10, markup=False)

    def _finish(self, task: Task, callback: Callable[[T], object], result: T) -> None:
        self.running.remove(task)
        self._on_change()
        if task.group is None or self._latest[task.group] is task:
            callback(result)


def _for_people(error: Exception) -> WorkbenchError:
    if isinstance(error, WorkbenchError):
        return error
    if isinstance(error, OSError):
        return BadInput.from_os_error(error)
    return WorkbenchError(UNEXPECTED, f"{error!r}. This is a fault in Workbench; please report it.")
