"""Auditing a folder that someone staged on the device by hand."""

import posixpath
import shlex
from dataclasses import replace

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical

from workbench.doctor.check import audit
from workbench.errors import BadInput, WorkbenchError
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.setups.fields import split_variables

from .base_app import BaseApp
from .dialogs import Ask, Dialog
from .widgets.cells import cell, path_end
from .widgets.dependencies import DependencyTree
from .widgets.findings import FindingsList, summary
from .widgets.keys import KeyBar

_NOTE = "Checks a folder where it lies. Nothing in it is changed or run, and no model is pulled."


def ask_for_audit(app: BaseApp, folder: str | None = None, variables: str = "") -> None:
    if not (device := app.require_device()):
        return
    folder = f"{posixpath.dirname(device.root)}/" if folder is None else folder
    libs = app.setup.libs if app.setup else ()

    def start(answers: list[str] | None) -> None:
        if not answers:
            return

        def work(job: Job) -> Plan:
            try:
                env = split_variables(shlex.split(answers[1]))
            except ValueError as error:
                raise BadInput(f"The variables cannot be read: {error}", "Type them as in a shell.") from error
            return audit(device, answers[0], job, libs=libs, env=env)

        def failed(error: WorkbenchError) -> None:
            app.tasks.complain(error)
            if isinstance(error, BadInput):
                ask_for_audit(app, *answers)

        app.tasks.start("Auditing", work, lambda plan: app.push_screen(AuditDialog(plan)), failed, group="audit")

    fields = {"Folder on the device": folder, "Variables that you launch with, if any: NAME=VALUE ...": variables}
    app.push_screen(Ask("Audit a folder on the device", fields, _NOTE, "Audit"), start)


class AuditDialog(Dialog[None]):
    BINDINGS = [Binding("s", "accept", "Stage a corrected copy"), Binding("escape", "cancel", "Close")]

    def __init__(self, plan: Plan) -> None:
        super().__init__(f"Audit of {path_end(plan.folder, 21)}")
        self._plan = plan
        self._corrected = next((finding.remedy.setup for finding in plan.findings if finding.remedy), None)

    def compose(self) -> ComposeResult:
        with Vertical(id="audit"):
            yield Horizontal(DependencyTree(classes="panel"), FindingsList(classes="panel"), id="result")
            yield KeyBar()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "accept" or self._corrected is not None

    def on_mount(self) -> None:
        tree, findings = self.query_one(DependencyTree), self.query_one(FindingsList)
        tree.border_title = cell(self.heading)
        tree.show(self._plan.tree)
        findings.border_title = summary(self._plan.findings)
        # All the findings share one remedy, which is this dialog's own key.
        shown = (replace(finding, remedy=None) for finding in self._plan.findings)
        findings.show(shown, "✓ Nothing was found that would stop it.")
        findings.focus()

    def action_accept(self) -> None:
        from .staging import stage

        if self._corrected:
            self.app.setup = self._corrected
            stage(self.app, self._corrected)
            self.dismiss(None)
