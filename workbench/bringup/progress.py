"""How far a device's bring-up has come. Losing this only means picking the setup and running the tests again."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from workbench import storage
from workbench.device.protocol import Device
from workbench.device.requests import Stat
from workbench.errors import BadInput
from workbench.planning.plan import Plan
from workbench.setups.fields import read_fields
from workbench.setups.setup import Setup


@dataclass(frozen=True)
class Progress:
    setup: Setup | None = None
    fingerprint: str = ""
    passed: dict[str, str] = field(default_factory=dict)
    """What each test on the device showed, by its step. It holds only for that fingerprint."""
    route: str | None = None
    """The route that the user chose. The setup's own files overrule it."""


class _Kept(msgspec.Struct):
    """Progress as its file has it."""

    setup: dict[str, Any] | None
    fingerprint: str
    passed: dict[str, str]
    route: str | None = None


def recall(serial: str) -> Progress:
    try:
        kept = msgspec.json.decode(_path(serial).read_bytes(), type=_Kept)
        fields = kept.setup
        setup = Setup(name=fields.pop("name", None), **read_fields(fields, Path.cwd(), saved=True)) if fields else None
        return Progress(setup, kept.fingerprint, kept.passed, kept.route)
    except (OSError, ValueError, BadInput):
        return Progress()


def keep_setup(serial: str, setup: Setup) -> None:
    _keep(serial, replace(recall(serial), setup=setup.without_secrets()))


def keep_route(serial: str, route: str | None) -> None:
    _keep(serial, replace(recall(serial), route=route))


def tests_passed(device: Device, plan: Plan) -> dict[str, str]:
    progress = recall(device.serial)
    return progress.passed if progress.passed and progress.fingerprint == _fingerprint(device, plan) else {}


def keep_tests(device: Device, plan: Plan, passed: dict[str, str]) -> None:
    _keep(device.serial, replace(recall(device.serial), fingerprint=_fingerprint(device, plan), passed=passed))


def _fingerprint(device: Device, plan: Plan) -> str:
    """Return a hash that changes with the device's system, any staged file, and the way that they are launched."""
    stats = [Stat(file.destination) for file in plan.files]
    answers = device.ask(*stats)
    stamps = [entry and (entry.path, entry.stamp) for entry in map(answers.get, stats)]
    launch = (plan.backend, sorted(plan.env.items()), plan.setup.args)
    return hashlib.sha256(ascii((plan.facts.build.value, stamps, launch)).encode()).hexdigest()


def _keep(serial: str, progress: Progress) -> None:
    with suppress(OSError, UnicodeError):
        storage.write_whole(_path(serial), msgspec.json.encode(progress, enc_hook=str))


def _path(serial: str) -> Path:
    return storage.cache_folder() / "bringup" / f"{hashlib.sha256(ascii(serial).encode()).hexdigest()[:16]}.json"
