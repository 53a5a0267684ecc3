"""Writing a report from the app."""

from pathlib import Path

from workbench.job import Job
from workbench.report.document import write_report

from .base_app import BaseApp
from .dialogs import Ask, Confirm


def ask_for_report(app: BaseApp) -> None:
    def write(path: Path) -> None:
        device, setup = app.device, app.setup

        def work(job: Job) -> None:
            write_report(path, device, job, setup=setup, last_run=app.live_log.findings())

        app.tasks.start("Writing the report", work, lambda _: app.say(str(path), "Wrote the report"))

    def named(answers: list[str] | None) -> None:
        if answers:
            path = Path(answers[0]).expanduser().absolute()
            if path.is_file():
                question = Confirm("Replace the file?", f"{path} exists.", "Replace", safe=True)
                app.push_screen(question, lambda agreed: write(path) if agreed else None)
            else:
                write(path)

    note = (
        "The device's facts, this setup's findings and past benchmarks, without serial numbers, home paths or prompts."
    )
    app.push_screen(Ask("Report", {"File (.html or .md)": "workbench-report.html"}, note, "Write"), named)
