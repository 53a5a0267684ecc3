"""Opening and saving the app's setup."""

from dataclasses import replace

from workbench.setups.setup import Setup

from . import choosing
from .base_app import BaseApp
from .dialogs import Ask, Choose


def open_saved(app: BaseApp) -> None:
    def offer(saved: dict[str, Setup]) -> None:
        def use(name: str | None) -> None:
            if name:
                app.session.setups.mark_opened(saved[name])
                app.setup = saved[name]

        if saved:
            rows = {name: _summary(each) for name, each in saved.items()}
            app.push_screen(Choose("Saved setups", rows), use)
        else:
            app.say(f"There is none in {app.session.setups.path}. Press e to make one.", "No saved setups")

    app.tasks.start(None, lambda _: app.session.setups.all(), offer)


def _summary(setup: Setup) -> str:
    return " · ".join(filter(None, (setup.model_name, setup.runtime.name if setup.runtime else "", setup.backend)))


def save(app: BaseApp) -> None:
    def saved(setup: Setup) -> None:
        app.setup = setup
        app.say(f"In {app.session.setups.path}", f"Saved {setup.label}")

    def write(setup: Setup, answers: list[str] | None) -> None:
        if answers:
            named = replace(setup, name=answers[0] or None)
            app.tasks.start(None, lambda _: app.session.setups.save(named, with_secrets=True), saved)

    if (current := app.setup) is None:
        choosing.edit(app)
    else:
        note = "A saved setup of the same name is updated. Variables and arguments are saved too."
        dialog = Ask("Save the setup", {"Name": current.name or ""}, note, "Save")
        app.push_screen(dialog, lambda answers: write(current, answers))
