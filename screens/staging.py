"""Staging from the app."""

from workbench.findings import has_error
from workbench.running import stage as running
from workbench.setups.setup import Setup
from workbench.text import counted, size

from .base_app import BaseApp
from .dialogs import Confirm


def stage(app: BaseApp, setup: Setup, force: bool = False) -> None:
    def done(result: running.StagedSetup) -> None:
        if result.staged:
            sent = f"{size(result.staged.sent_bytes)} sent" if result.staged.sent_bytes else "nothing had changed"
            app.say(f"{counted(len(result.plan.files), 'file')} in place; {sent}.", f"Staged {setup.label}")
            app.recheck()
        elif has_error(result.findings):
            first = result.findings[0]
            question = Confirm("This setup will not load", f"✗ {first.title}\n\n{first.fix}", "Stage anyway", safe=True)
            app.push_screen(question, lambda agreed: stage(app, setup, force=True) if agreed else None)

    if device := app.require_device():
        app.tasks.start("Staging", lambda job: running.stage(device, setup, job, force), done, group="stage")
