"""The Launch page's endpoint: its address while it serves, and its latest requests."""

from collections import deque
from collections.abc import Callable

from textual.content import Content
from textual.widgets import Static

from workbench.errors import BadInput, WorkbenchError
from workbench.findings import Finding
from workbench.job import Job
from workbench.running.figures import speed
from workbench.running.model import LoadedModel
from workbench.running.openai import Served
from workbench.running.serve import Reconnecting, ServeEvent, Serving, serve
from workbench.text import counted, sanitize

from ..page import Styled
from .cells import MUTED

USUAL_PORT = 8080
_MOST_REQUESTS_SHOWN = 3


class ServePanel(Styled, Static):
    """Shows the server and its requests, and hides when there is none. Its task has no title, so Escape leaves it."""

    def __init__(self) -> None:
        super().__init__(classes="panel summary")
        self.url = ""
        self._job: Job | None = None
        self._status = Content()
        self._latest: deque[str] = deque(maxlen=_MOST_REQUESTS_SHOWN)
        self._count = 0

    @property
    def is_serving(self) -> bool:
        return self._job is not None

    def start(self, model: LoadedModel, on_failure: Callable[[list[Finding]], None]) -> None:
        def hear(event: ServeEvent) -> None:
            self.call_later(self._hear, event)

        def work(job: Job) -> list[Finding]:
            try:
                return serve(model, USUAL_PORT, job, hear)
            except BadInput:  # The port is taken.
                return serve(model, 0, job, hear)

        def ended(findings: list[Finding]) -> None:
            self.stop()
            on_failure(findings)

        def failed(error: WorkbenchError) -> None:
            self.stop()
            self.app.tasks.complain(error)

        self._latest.clear()
        self._count, self._status = 0, Content.styled("Starting…", MUTED)
        self._job = self.app.tasks.start(None, work, ended, failed, group="serve")
        self._show()

    def stop(self) -> None:
        if self._job:
            self._job.cancel()
        self._job, self.url = None, ""
        self._show()

    def on_click(self) -> None:
        if self.url:
            self.app.copy(self.url, "the address")

    def _hear(self, event: ServeEvent) -> None:
        if isinstance(event, Serving):
            self.url = event.url
            self._status = Content.assemble(("● Serving ", "$text-success"), (event.url, "bold"))
        elif isinstance(event, Reconnecting):
            self._status = Content.styled("! Lost the device. Serving carries on when it is back", "$text-warning")
        else:
            self._count += 1
            self._latest.appendleft(_describe(event))
        self._show()

    def _show(self) -> None:
        self.display = self.is_serving
        self.border_title = "OpenAI-style endpoint"
        heading = self._status + Content.styled(f" · {counted(self._count, 'request')}", MUTED)
        requests = list(self._latest) or ["Each request's speed will show here. The chat shares this model."]
        self.update(Content("\n").join([heading, *(Content.styled(line, MUTED) for line in requests)]))
        self.refresh_bindings()


def _describe(request: Served) -> str:
    """Describe a request in one line. The speed comes early, since a narrow terminal cuts the end."""
    speeds = request.speeds
    length = counted(speeds.generated_tokens, "token") if speeds.generated_tokens else ""
    prefill = f"prefill {speed(speeds.prefill_tps)}" if speeds.prefill_tps else ""
    parts = (str(request.status), request.problem, speed(speeds.decode_tps), length, prefill, request.route)
    return sanitize(" · ".join(filter(None, parts)))
