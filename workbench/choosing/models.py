"""The models to pick from: those at hand, then a short list to download. Listing them uses no network."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec

from workbench import storage
from workbench.device.protocol import Device
from workbench.device.requests import Find
from workbench.downloads import hub
from workbench.downloads.quants import model_files
from workbench.downloads.sites import Sites, sites
from workbench.findings import has_error
from workbench.inventory.facts import Facts
from workbench.job import Job
from workbench.planning.models import check_memory
from workbench.setups.location import HubModel, ModelLocation, OnDevice
from workbench.setups.setup import Backend
from workbench.text import size

_USUAL_CONTEXT_BYTES = 500_000_000
"""About what 4,096 tokens take in a model of 1B to 4B. The model's header gives the real figure before a download."""
_LEAST_MODEL_BYTES = 100_000
_ANDROID_DOWNLOADS = "/sdcard/Download"


class Suggested(msgspec.Struct):
    """An entry of assets/models.toml."""

    title: str
    repo: str
    quant: str
    megabytes: int
    licence: str
    note: str
    speeds: dict[str, dict[str, float]] = {}

    @property
    def model(self) -> HubModel:
        return HubModel(self.repo, self.quant)


class _Catalogue(msgspec.Struct):
    measured_on: dict[str, str]
    model: list[Suggested]


@dataclass(frozen=True)
class PublishedSpeed:
    """Qualcomm's figures for the model on a chip with the same NPU arch."""

    device: str
    decode_tps: dict[str, float]
    """By processor: npu, gpu and cpu."""
    measured_by: str = "Qualcomm"

    @property
    def caption(self) -> str:
        return f"* {self.measured_by}'s tokens/s on the {self.device} (same NPU generation)"

    def __str__(self) -> str:
        return " · ".join(f"{unit.upper()} {speed:.0f}" for unit, speed in self.decode_tps.items())


@dataclass(frozen=True, kw_only=True)
class Choice:
    model: ModelLocation
    title: str
    bytes: int
    """Approximate for a model that is still on the hub."""
    where: Literal["computer", "device", "hub"]
    fits: bool | None = None
    """In the device's memory and storage. None if they are unknown."""
    licence: str | None = None
    note: str = ""
    published_speed: PublishedSpeed | None = None
    for_chat: bool = field(default=False, repr=False)
    """Workbench suggests it, or was asked for it before. Any other GGUF file could be, say, an embedding model."""

    @property
    def size_text(self) -> str:
        return f"~{size(self.bytes)}" if self.where == "hub" else size(self.bytes)

    @property
    def state(self) -> str:
        if self.fits is False:
            return "✗ too large"
        return {"computer": "✓ downloaded", "device": "✓ on the device", "hub": "✓ fits" if self.fits else ""}[
            self.where
        ]


def catalogue() -> _Catalogue:
    return msgspec.toml.decode(storage.asset("models.toml").read_bytes(), type=_Catalogue)


def list_models(device: Device | None, facts: Facts, job: Job, practice: bool = False) -> list[Choice]:
    """List the models on this computer, then those on the device, then those to download."""
    places = sites(practice)
    suggestions = dict(_suggestions("" if practice else facts.htp_arch.value or "", places))
    at_hand: dict[tuple[str, int], Choice] = {}
    for name, found in [*_on_computer(places), *(_on_device(device, job) if device else ())]:
        choice = _described(found, suggestions[name]) if name in suggestions else found
        at_hand.setdefault((name, found.bytes), choice)
    names = {name for name, _ in at_hand}
    to_download = [choice for name, choice in suggestions.items() if name not in names]
    return [replace(each, fits=_fits(each, facts)) for each in (*at_hand.values(), *to_download)]


def default_choice(choices: list[Choice]) -> Choice | None:
    """The model for someone who named none: the latest that they downloaded, or else the first suggestion."""
    return next((each for each in choices if each.for_chat and each.fits is not False), None)


def _suggestions(arch: str, places: Sites) -> Iterator[tuple[str, Choice]]:
    """Yield each model of the catalogue, with the name of its file."""
    known = catalogue()
    for entry in known.model:
        speeds = entry.speeds.get(arch)
        choice = Choice(
            model=entry.model,
            title=entry.title,
            bytes=entry.megabytes * 1_000_000,
            where="hub",
            licence=entry.licence,
            note=entry.note,
            published_speed=PublishedSpeed(known.measured_on[arch], speeds) if speeds else None,
            for_chat=True,
        )
        parts = hub.known_files(entry.model, Backend.AUTO, places)
        yield parts[0].path.name if parts else f"{entry.model.name}.gguf", choice


def _described(found: Choice, suggestion: Choice) -> Choice:
    """Give a file that is at hand the catalogue's words for it."""
    here, suggested = found.model, suggestion.model
    same_repo = isinstance(here, HubModel) and isinstance(suggested, HubModel) and here.repo == suggested.repo
    return replace(suggestion, model=suggested if same_repo else here, bytes=found.bytes, where=found.where)


def _on_computer(places: Sites) -> Iterator[tuple[str, Choice]]:
    asked_for = hub.saved_listings(places)
    for listing in [*asked_for, *hub.cached_listings(places)]:
        for model, parts in hub.models_in(listing, places):
            if all(part.done for part in parts):
                choice = Choice(
                    model=model,
                    title=model.name.removesuffix(".gguf"),
                    bytes=sum(part.size for part in parts),
                    where="computer",
                    licence=listing.licence,
                    for_chat=listing in asked_for,
                )
                yield model.name, choice


def _on_device(device: Device, job: Job) -> Iterator[tuple[str, Choice]]:
    store = f"{device.root}/store"
    folders = (posixpath.dirname(device.root), _ANDROID_DOWNLOADS)
    requests = [Find(store, 1, ("*.gguf",)), *(Find(folder, 2, ("*.gguf",)) for folder in folders)]
    answers = device.ask(*requests, job=job)
    sizes = {
        entry.path: entry.size for request in requests for entry in answers.get(request) or [] if entry.kind == "file"
    }
    for parts in model_files(sorted(sizes)):
        if sizes.keys() >= set(parts) and sizes[parts[0]] >= _LEAST_MODEL_BYTES:
            model = OnDevice(parts[0])
            size = sum(sizes[part] for part in parts)
            yield model.name, Choice(model=model, title=model.name.removesuffix(".gguf"), bytes=size, where="device")


def _fits(choice: Choice, facts: Facts) -> bool | None:
    free = facts.storage_free.value
    if choice.where == "hub" and free is not None and choice.bytes > free:
        return False
    if not facts.memory_total.value:
        return None
    return not has_error(check_memory(choice.bytes, min(choice.bytes, _USUAL_CONTEXT_BYTES), facts))
