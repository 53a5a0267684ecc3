"""An OpenAI-style endpoint on this host's loopback, for a model on the device."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import closing

from workbench.device.protocol import Device
from workbench.errors import BadInput
from workbench.findings import Finding
from workbench.job import Job
from workbench.running.model_server import ModelServer
from workbench.running.stage import stage
from workbench.runtimes.base import Api
from workbench.runtimes.events import Listener, Outcome
from workbench.runtimes.server import Disconnected
from workbench.setups.setup import Setup

_LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 0.2


def serve(
    device: Device,
    setup: Setup,
    port: int,
    job: Job,
    listener: Listener,
    on_ready: Callable[[str, Outcome], None],
    force: bool = False,
) -> list[Finding]:
    """Serve until the job is cancelled. Returns only if the runtime fails, with the findings that say why.

    `on_ready` gets the base URL, and the outcome of loading. Port 0 takes any that is free.
    """
    with _listen(port) as door:
        launch = stage(device, setup, job, force, listener)
        if launch.staged is None:
            return list(launch.findings)
        with closing(ModelServer(device, launch, listener)) as model_server:
            loaded = model_server.load(job)
            if not loaded.ok:
                return list(loaded.findings)
            job.report("")
            on_ready(f"http://{_LOOPBACK}:{door.getsockname()[1]}/v1", loaded)
            while not model_server.server.ended():
                job.check()
                _admit(door, model_server.api)
            return list(model_server.failed(loaded, Disconnected()).findings)


def _listen(port: int) -> socket.socket:
    try:
        door = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise BadInput(f"Cannot listen on port {port}: {reason}", "Choose another with --port.") from error
    door.settimeout(_POLL_SECONDS)
    return door


def _admit(door: socket.socket, api: Api) -> None:
    try:
        client, _ = door.accept()
    except (TimeoutError, ConnectionError):
        return

    def attend() -> None:
        with client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            api.attend(client)

    threading.Thread(target=attend, daemon=True).start()
