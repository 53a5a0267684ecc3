"""Getting from a device to a setup that can run: picking a model, agreeing to downloads, and fetching them."""

from collections.abc import Callable
from dataclasses import replace

from workbench.choosing.models import Choice, default_choice, list_models
from workbench.choosing.offer import Offer, fetch, offer_for, propose, takes_gguf
from workbench.device.protocol import Device
from workbench.errors import WorkbenchError
from workbench.inventory.survey import read_facts
from workbench.job import Job
from workbench.setups.setup import Setup

from .base_app import BaseApp
from .dialogs import Confirm
from .model_picker import OWN_FILES, ModelPicker
from .setup_form import SetupForm
from .widgets.device_list import name_of

Then = Callable[[], object]


def is_ready(app: BaseApp) -> bool:
    """Whether the app has a setup that needs nothing chosen or downloaded, as far as is known."""
    setup = app.setup
    return bool(setup and setup.model and (setup.is_local or not isinstance(app.plan, WorkbenchError)))


def with_setup(app: BaseApp, use: Callable[[Setup], object]) -> None:
    """Call `use` with the app's setup: at once if it is ready, and otherwise once it has been made so."""
    if app.setup and is_ready(app):
        use(app.setup)
    else:
        make_ready(app, app.setup or Setup(), lambda: app.setup and use(app.setup))


def make_ready(app: BaseApp, setup: Setup, then: Then = lambda: None) -> None:
    """Make this the app's setup, once it has all its parts. Asks before any download, and otherwise not at all."""

    def proposed(offer: Offer) -> None:
        if not offer.downloads:
            _fetch(app, offer.setup, then)
        elif not setup.model:
            pick_model(app, setup, then)
        else:
            lines = [f"{item.role}: {item.title}\n  {item.terms}\n  {item.source}" for item in offer.items]
            question = Confirm(f"{offer.request}?", "\n\n".join(filter(None, [*lines, offer.note])), "Download")
            app.push_screen(question, lambda agreed: _fetch(app, offer.setup, then) if agreed else None)

    if setup.is_local or (setup.model and not app.device):
        app.setup = setup
        then()
    elif device := app.require_device():
        app.tasks.start("Choosing", lambda job: propose(device, setup, job), proposed, group="choose")


def pick_model(app: BaseApp, setup: Setup, then: Then) -> None:
    """Offer models for the setup. If its runtime takes none of them, they come with a runtime that does."""

    def look(device: Device, job: Job) -> list[tuple[Choice, Offer]]:
        facts = read_facts(device, job).facts
        base = setup if takes_gguf(device, setup, job) else Setup()
        choices = list_models(device, facts, job, device.simulated)
        return [(choice, offer_for(device, facts, replace(base, model=choice.model))) for choice in choices]

    def show(offers: list[tuple[Choice, Offer]]) -> None:
        name = next((name_of(each, app.state) for each in app.state.attached if each.serial == app.serial), "")
        choices = [choice for choice, _ in offers]
        current = next((choice for choice in choices if choice.model == setup.model), None)
        app.push_screen(ModelPicker(name, offers, current or default_choice(choices)), picked)

    def picked(chosen: Setup | None) -> None:
        if chosen is OWN_FILES:
            edit(app, then)
        elif chosen:
            _fetch(app, chosen, then)

    if device := app.require_device():
        app.tasks.start("Looking for models", lambda job: look(device, job), show, group="choose")


def edit(app: BaseApp, then: Then = lambda: None) -> None:
    """Open the setup form. What is left empty there is chosen, and what is on a server is fetched."""

    def use(setup: Setup | None) -> None:
        if setup:
            if setup.model:
                app.setup = setup  # So that what was typed outlasts a download that fails or is declined.
            make_ready(app, setup, then)

    app.push_screen(SetupForm(app.setup), use)


def _fetch(app: BaseApp, setup: Setup, then: Then) -> None:
    def use(fetched: Setup) -> None:
        app.setup, app.plan = fetched, None
        app.recheck()
        then()

    if device := app.require_device():
        app.tasks.start("Downloading", lambda job: fetch(device, setup, app.session.sites, job), use, group="choose")
