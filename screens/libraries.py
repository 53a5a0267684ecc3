"""The Libraries page: the libraries that were found, the set that was chosen, and whether that set will load."""

from dataclasses import replace
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content

from workbench.artifacts.scan import SDK_VARIABLES
from workbench.doctor import coverage
from workbench.errors import Cancelled, WorkbenchError
from workbench.findings import Finding
from workbench.inventory.facts import Facts
from workbench.planning.plan import Plan
from workbench.text import counted

from . import choosing, setups
from .audit import ask_for_audit
from .browse import Browse
from .page import Page
from .space import SpaceDialog
from .widgets.cells import cell
from .widgets.coverage import CoverageTable
from .widgets.dependencies import DependencyTree
from .widgets.findings import FindingsList, summary

_NOTHING_FOUND = (
    "No Qualcomm SDK was found, and llama.cpp needs none. For another runtime, press + to add a QAIRT (QNN) SDK, "
    f"or set {SDK_VARIABLES[0]}."
)


class LibrariesPage(Page):
    HELP = """
    Shows whether the setup will load on the selected device, before anything is sent.

    The table has each SDK in the setup's folders, the usual install places and the device's vendor folders.
    Its columns are generations of the NPU, such as v73. **✓** is a whole set for that one, **!** a set that
    lacks a file, and **●** marks what the setup uses.

    The tree has every library that the program loads. Some run on the **CPU**, and some on the **DSP**, the
    processor that the NPU is part of. Qualcomm calls the DSP's library a *skel*, and its partner on the CPU a
    *stub*. **Enter** on a row shows its files. Press **s** to stage.
    """
    BINDINGS = [
        Binding("f", "fix", "Fix", tooltip="Apply the fix of the finding under the cursor"),
        Binding("plus", "add_folder", "Add SDK", tooltip="Add an SDK, a folder or an archive to the setup"),
        Binding("e", "edit_setup", "Edit setup", tooltip="Pick the runtime, the model and the library folders"),
        Binding("o", "open_setup", "Open", show=False, tooltip="Open a saved setup"),
        Binding("I", "audit", "Audit", tooltip="Check a folder that was staged on the device by hand"),
        Binding("u", "space", "Space", tooltip="What uses the device's space, and freeing it"),
        Binding("k", "check", "Check again", tooltip="Look at the folders and the device again"),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._table = CoverageTable(classes="panel")
        self._tree = DependencyTree(classes="panel")
        self._findings = FindingsList(classes="panel")
        self._surveyed: object = None

    def compose(self) -> ComposeResult:
        yield self._table
        yield Horizontal(self._tree, self._findings)

    def on_mount(self) -> None:
        self._table.say("Looking for libraries…")
        for name in ("setup", "inventory", "ready", "plan"):
            self.watch(self.app, name, self._update, init=False)

    def on_page_shown(self) -> None:
        self._update()
        if self._findings.findings:
            self._findings.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "fix" or self._findings.check_action(action, parameters)

    def action_fix(self) -> None:
        self._findings.action_fix()

    def action_check(self) -> None:
        self._surveyed = None
        self._survey()
        self.app.recheck()

    def action_edit_setup(self) -> None:
        choosing.edit(self.app)

    def action_open_setup(self) -> None:
        setups.open_saved(self.app)

    def action_add_folder(self) -> None:
        def add(path: Path | None) -> None:
            if path and (setup := self.app.setup):
                self.app.setup = replace(setup, libs=tuple(dict.fromkeys((path, *setup.libs))))

        if self.app.setup:
            self.app.push_screen(Browse("Add an SDK, a folder or an archive"), add)
        else:
            self.app.say("Libraries belong to a setup. Pick its runtime and model too.")
            choosing.edit(self.app)

    def action_audit(self) -> None:
        ask_for_audit(self.app)

    def action_space(self) -> None:
        if device := self.app.require_device():
            self.app.push_screen(SpaceDialog(device))

    def _update(self) -> None:
        self._show_plan()
        if self.display:
            self._survey()

    def _survey(self) -> None:
        setup, device = self.app.setup, self.app.device
        # A plan's facts have the arch that the setup may give for an unknown chip.
        known = self.app.plan if isinstance(self.app.plan, Plan) else self.app.inventory
        facts = known.facts if known else Facts()
        question = (setup and (setup.runtime, setup.libs), device, facts.htp_arch.value, facts.hexagon_libcxx)
        if question == self._surveyed:
            return
        self._surveyed = question

        def failed(error: WorkbenchError) -> None:
            self._surveyed = None
            self._table.say(f"{'Stopped' if isinstance(error, Cancelled) else error.title}. Press k to look again.")

        self.app.tasks.start(
            "Looking for libraries",
            lambda job: coverage.survey(setup, device, facts, job),
            lambda found: self._table.show(found, facts) if found else self._table.say(_NOTHING_FOUND),
            failed,
            group="coverage",
        )

    def _show_plan(self) -> None:
        plan, setup = self.app.plan, self.app.setup
        self._tree.border_title = title = cell(f"Setup: {setup.label}" if setup else "No setup")
        self._tree.display = isinstance(plan, Plan)
        if isinstance(plan, Plan):
            self._table.mark_used(plan)
            self._tree.show(plan.tree)
            fine = f"✓ Nothing was found that would stop it.\n\nIt will run on {plan.backend.place}. {plan.why}"
            stage = f"Press r to run it, or s only to stage its {counted(len(plan.files), 'file')}."
            self._show_findings(summary(plan.findings), plan.findings, f"{fine}\n\n{stage}")
            return
        self._table.mark_used(None)
        if plan:
            why = f"✗ {plan.title}\n\n{plan.remedy}\n\nPress e to edit the setup, or k to check again."
        elif setup is None:
            why = "Press e to pick a runtime and a model, or o to open a saved setup."
        else:
            why = "Checking…" if self.app.ready else "Attach a device to check this setup against it."
        self._show_findings(title, (), why)

    def _show_findings(self, title: str | Content, findings: tuple[Finding, ...], otherwise: str) -> None:
        self._findings.border_title = title
        self._findings.show(findings, otherwise)
        self.refresh_bindings()
