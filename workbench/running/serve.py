"""An OpenAI-style endpoint on this host's loopback, for a model on the device."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from workbench.errors import DeviceTimeout, NoDevice
from workbench.findings import Finding
from workbench.job import Job
from workbench.running.model import LoadedModel
from workbench.running.openai import Endpoint, Served
from workbench.runtimes.events import Outcome

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Serving:
    """The endpoint takes requests: for the first time, or again after the device came back."""

    url: str
    outcome: Outcome
    """Of loading the model."""


@dataclass(frozen=True)
class Reconnecting:
    """The device is gone. Requests get status 503 until it is back."""


ServeEvent: TypeAlias = Serving | Served | Reconnecting


def serve(
    model: LoadedModel, port: int, job: Job, on_event: Callable[[ServeEvent], None], origins: Iterable[str] = ()
) -> list[Finding]:
    """Serve a model until the job is cancelled. Returns only if the runtime fails, with the findings that say why.

    Port 0 takes any free port. Web pages are refused, but for those of `origins`. The model stays loaded
    afterwards, since a chat may be sharing it: its owner closes it.
    """
    with Endpoint(model, port, origins, on_event) as endpoint:
        outcome = model.load(job)
        if not outcome.ok:
            return list(outcome.findings)
        threading.Thread(target=endpoint.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        try:
            while outcome.ok:
                job.report("")
                on_event(Serving(endpoint.url, outcome))
                try:
                    outcome = _until_crash(model, endpoint, job)
                except NoDevice:
                    on_event(Reconnecting())
                    outcome = _load_when_back(model, job)
            return list(outcome.findings)
        finally:
            endpoint.shutdown()


def _until_crash(model: LoadedModel, endpoint: Endpoint, job: Job) -> Outcome:
    """Wait for the runtime to fail. Raises NoDevice if the device goes first."""
    endpoint.lost = None
    while not (crash := model.crash()):
        if endpoint.lost:
            raise endpoint.lost
        job.sleep(_POLL_SECONDS)
    return crash


def _load_when_back(model: LoadedModel, job: Job) -> Outcome:
    model.close()
    while True:
        try:
            return model.load(job)
        except (NoDevice, DeviceTimeout):
            job.report("Waiting for the device")
            job.sleep(5 * _POLL_SECONDS)
