"""Writing a report from the app."""

from pathlib import Path

from workbench.job import Job
from workbench.report.document import write_report

from .base_app import BaseApp
from .dialogs import ask_where_to_write


def ask_for_report(app: BaseApp) -> None:
    def write(path: Path) -> None:
        device, setup = app.device, app.setup

        def work(job: Job) -> None:
            write_report(path, device, job, setup=setup, last_run=app.live_log.findings())

        app.tasks.start("Writing the report", work, lambda _: app.say(str(path), "Wrote the report"))

    note = "The device's facts, this setup's findings and past speeds, without serial numbers, prompts or secrets."
    ask_where_to_write(app, "Report", "File (.html or .md)", "workbench-report.html", note, write)
