"""What a rehearsal leaves on this host: its answers with their timing, and so which backends are proved to work."""

import hashlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from workbench import storage
from workbench.present.answer import Answer
from workbench.runtimes.events import Outcome
from workbench.setups.setup import Backend, Setup

BACKEND_NAMES = {Backend.NPU: "NPU", Backend.OPENCL: "GPU (OpenCL)", Backend.VULKAN: "GPU (Vulkan)", Backend.CPU: "CPU"}
LARGEST_FILE = 64 << 20


class DemoRecording(msgspec.Struct, frozen=True, kw_only=True):
    """Of one setup on one device."""

    version: int = 1
    made_at: datetime
    device_name: str
    simulated: bool
    model: str
    """As a value for --model."""
    backend: Backend
    """The one that the setup itself ran on."""
    fingerprint: str
    """Of the files that it ran with."""
    answers: dict[Backend, list[Answer]]
    """Only of the backends that answered every prompt well."""

    @property
    def other_backends(self) -> list[Backend]:
        return [backend for backend in self.answers if backend is not self.backend]

    def answer_to(self, prompt: str, backend: Backend) -> Answer | None:
        answers = self.answers.get(self.backend if backend is Backend.AUTO else backend, ())
        return next((answer for answer in answers if answer.prompt == prompt), None)

    def is_outdated_by(self, loaded: Outcome) -> bool:
        """Whether the setup now runs with other files, or on another backend."""
        staged = loaded.staged
        return staged is not None and (staged.fingerprint, loaded.plan.backend) != (self.fingerprint, self.backend)


def save(recording: DemoRecording, setup: Setup, serial: str) -> None:
    storage.write_whole(_folder() / f"{_setup_key(setup)}-{_digest(serial)}.json", msgspec.json.encode(recording))


def load(setup: Setup | None, serial: str | None, simulated: bool) -> DemoRecording | None:
    """The latest recording of that setup on that device. None for either stands for any."""
    found = []
    for path in _folder().glob(f"{_setup_key(setup) if setup else '*'}-{_digest(serial) if serial else '*'}.json"):
        # A damaged recording is as good as none, and the next rehearsal replaces it.
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            if path.stat().st_size <= LARGEST_FILE:
                found.append(msgspec.json.decode(path.read_bytes(), type=DemoRecording))
    usable = (each for each in found if each.version == 1 and each.simulated == simulated)
    return max(usable, key=lambda each: each.made_at.timestamp(), default=None)


def _folder() -> Path:
    return storage.data_folder() / "rehearsals"


def _setup_key(setup: Setup) -> str:
    """Only what is known with no device attached. The fingerprint covers the rest."""
    return _digest(ascii((setup.name, str(setup.model), setup.without_secrets().args)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
