"""From a setup that lacks parts, or names ones on a server, to a setup that can be staged.

`propose` fills in what is missing and says what that would download, using no network. Once the user has agreed,
`fetch` gets it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.artifacts.kinds import Artifact, Broken, Gguf, Unknown
from workbench.choosing.models import catalogue, default_choice, list_models
from workbench.device.protocol import Device
from workbench.doctor.planner import Planner, with_setups_arch
from workbench.downloads import hub, releases
from workbench.downloads.download import Download, require_space
from workbench.downloads.sites import Sites, sites
from workbench.errors import BadInput
from workbench.findings import Finding, Severity, has_error
from workbench.inventory.facts import Facts
from workbench.inventory.survey import read_facts
from workbench.job import Job
from workbench.planning.inputs import Absent
from workbench.planning.models import check_memory, not_the_model
from workbench.runtimes.registry import publisher
from workbench.setups.location import HubModel, ModelLocation, Release
from workbench.setups.setup import Backend, Setup
from workbench.staging.transfer import NotStaged
from workbench.text import size

_USUAL_HEADER_BYTES = 8_000_000


@dataclass(frozen=True)
class Item:
    """One thing that a setup takes from a server."""

    role: str
    """"Runtime", "Model" or "Draft model"."""
    title: str
    source: str
    bytes: int | None
    """What is left to download, roughly. None if only the server can say."""
    licence: str | None

    @property
    def is_here(self) -> bool:
        return self.bytes == 0

    @property
    def terms(self) -> str:
        """Its size and licence, such as "about 60 MB · licence: MIT"."""
        amount = "downloaded" if self.is_here else _about(self.bytes) if self.bytes else "size not yet known"
        return f"{amount} · licence: {self.licence}" if self.licence else amount


@dataclass(frozen=True)
class Offer:
    setup: Setup
    """With a runtime and a model."""
    items: tuple[Item, ...] = ()
    note: str = ""
    """What the runtime will leave unused on this device."""
    needs_consent: bool = False
    """Workbench chose something that must be downloaded. What the user named needs no second question."""

    @property
    def downloads(self) -> list[Item]:
        return [item for item in self.items if not item.is_here]

    @property
    def request(self) -> str:
        """What the user is asked to agree to, such as "Download about 833 MB"."""
        sizes = [item.bytes for item in self.downloads if item.bytes]
        return f"Download {_about(sum(sizes))}" if len(sizes) == len(self.downloads) else "Download"


def propose(device: Device, setup: Setup, job: Job, headers_only: bool = False) -> Offer:
    """Choose what the setup lacks. A model in a runtime's own format leaves the runtime for the planner to find.

    With `headers_only` the setup is to be checked and not staged, so little of a model will be downloaded.
    """
    job.report("Asking the device what it is")
    facts = read_facts(device, job).facts
    given = setup
    if not setup.model:
        if not takes_gguf(device, setup, job):
            raise BadInput("The setup lacks --model", f"Give a model for the runtime in {setup.runtime}.")
        choice = default_choice(list_models(device, facts, job, device.simulated))
        if not choice:
            raise BadInput("None of the suggested models fits this device", "Name a smaller one with --model.")
        setup = replace(setup, model=choice.model)
    elif not (setup.runtime or _is_gguf(setup.model, Planner(device, facts, job))):
        return Offer(setup)
    offer = offer_for(device, facts, setup, headers_only)
    chosen = [role for role, named in (("Runtime", given.runtime), ("Model", given.model)) if not named]
    return replace(offer, needs_consent=any(item.role in chosen for item in offer.downloads))


def offer_for(device: Device, facts: Facts, setup: Setup, headers_only: bool = False) -> Offer:
    """Say what a setup with a GGUF model would download. If it has no runtime, it gets the latest release."""
    places = sites(device.simulated)
    setup = replace(setup, runtime=setup.runtime or Release())
    models = tuple(_model_items(setup, places, headers_only))
    if not isinstance(setup.runtime, Release):
        return Offer(setup, models)
    maker = publisher()
    build = maker.build_for(with_setups_arch(facts, setup), setup.backend)
    tag = releases.pinned(maker, setup.runtime, places).tag
    left = 0 if releases.folder_of(maker, setup.runtime, build, places).is_dir() else build.usual_bytes
    title = f"{maker.name}{'' if tag == 'latest' else f' {tag}'} for the {build.runs_on}"
    runtime = Item("Runtime", title, f"{setup.runtime} of {maker.repo}, {build.kind}", left, maker.licence)
    return Offer(setup, (runtime, *models), build.note)


def takes_gguf(device: Device, setup: Setup, job: Job) -> bool:
    """Whether the setup's runtime, or the one that it would be given, runs the models that Workbench suggests."""
    if not setup.runtime or isinstance(setup.runtime, Release):
        return True
    planner = Planner.for_device(device, job)
    return Gguf.kind in planner.runtime_of(planner.gather(replace(setup, model=None, draft_model=None))).model_kinds


def fetch(device: Device, setup: Setup, places: Sites, job: Job, *, force: bool = False, update: bool = False) -> Setup:
    """Get the runtime and the headers of the models, whose rest staging downloads as it sends them.

    Returns the setup, with `release:latest` replaced by its tag unless the setup is a saved one. Raises NotStaged,
    before the runtime is downloaded, for a model that cannot run on the device whatever the runtime.
    """
    fetch_headers(setup, places, job, update)
    if not isinstance(setup.runtime, Release):
        return setup
    planner = Planner.for_device(device, job)
    maker = publisher()
    build = maker.build_for(with_setups_arch(planner.facts, setup), setup.backend)
    if setup.model and not force and not releases.folder_of(maker, setup.runtime, build, places).is_dir():
        findings = _check_model(planner.open_model(setup.model, setup.backend), setup, planner.facts)
        if has_error(findings):
            raise NotStaged(findings)
    releases.get(maker, setup.runtime, build, places, job, update)
    return setup if setup.name else replace(setup, runtime=releases.pinned(maker, setup.runtime, places))


def fetch_headers(setup: Setup, places: Sites, job: Job, update: bool = False) -> None:
    """Look up the setup's hub models, and read their headers. Raises NotStaged if one is damaged."""
    for model in _hub_models(setup):
        header = hub.look_up(model, setup.backend, places, job, update)
        if not isinstance(header, Gguf):
            for part in hub.known_files(model, setup.backend, places):
                part.discard_partial()
            raise NotStaged([not_the_model(header, "Choose another file or repository")])


def runtime_folders(device: Device, setup: Setup, job: Job) -> list[Path]:
    """The folder of the setup's release for this device, if it has one, once `fetch` has downloaded it."""
    if not isinstance(setup.runtime, Release):
        return []
    place = Planner.for_device(device, job).runtime_place(setup)
    return [place] if isinstance(place, Path) else []


def model_downloads(setup: Setup, places: Sites) -> list[Download]:
    """The files of the setup's hub models, once `fetch` has looked them up."""
    return [part for model in _hub_models(setup) for part in hub.known_files(model, setup.backend, places)]


def finish_models(setup: Setup, places: Sites, job: Job) -> None:
    """Download the whole of the setup's hub models, without staging them."""
    parts = [part for part in model_downloads(setup, places) if not part.done]
    if parts:
        require_space(places.hub_cache, sum(part.size - part.arrived for part in parts), setup.model_name)
    for part in parts:
        part.finish(job)


def _about(count: int) -> str:
    return f"about {size(count).replace('.0 ', ' ')}"


def _hub_models(setup: Setup) -> list[HubModel]:
    return [model for model in (setup.model, setup.draft_model) if isinstance(model, HubModel)]


def _model_items(setup: Setup, places: Sites, headers_only: bool) -> Iterator[Item]:
    for role, model in (("Model", setup.model), ("Draft model", setup.draft_model)):
        if isinstance(model, HubModel):
            entry = next((entry for entry in catalogue().model if entry.model == model), None)
            listing = hub.saved_listing(model.repo, places)
            left = entry.megabytes * 1_000_000 if entry else None
            if parts := hub.known_files(model, setup.backend, places):
                left = sum(0 if part.done else max(1, part.size - part.arrived) for part in parts)
            title = f"{entry.title}, {entry.quant}" if entry else model.name.removesuffix(".gguf")
            if headers_only and left != 0:
                left = 0 if parts and all(part.arrived for part in parts) else _USUAL_HEADER_BYTES
                title += ", its header only"
            yield Item(role, title, str(model), left, entry.licence if entry else listing.licence if listing else None)


def _is_gguf(location: ModelLocation, planner: Planner) -> bool:
    """What is no model at all is refused here, so that no runtime is downloaded for it."""
    if isinstance(location, HubModel):
        return True
    model = planner.open_model(location, Backend.AUTO)
    if isinstance(model, Absent | Broken | Unknown):
        raise NotStaged([not_the_model(model, "Give a GGUF file, or a model folder")])
    return isinstance(model, Gguf)


def _check_model(model: Artifact | Absent, setup: Setup, facts: Facts) -> list[Finding]:
    """The checks that need no runtime."""
    if not isinstance(model, Gguf):
        return [not_the_model(model, f"{publisher().name} takes a GGUF file")]
    findings = check_memory(model.size, publisher().context_bytes(model, setup), facts)
    free = facts.storage_free.value
    if model.source.arriving and free is not None and model.size > free:
        title = f"The model takes {size(model.size)}, and the device has {size(free)} free"
        fix = "Free some space, or use a smaller model. `workbench clean` shows what Workbench keeps there."
        findings.append(Finding("disk-full", Severity.ERROR, title, (), fix, "workbench clean"))
    return findings
