"""The Logs page: the log, and beside it what is wrong."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.diagnosis.live import LiveLog
from workbench.errors import WorkbenchError
from workbench.findings import Finding
from workbench.job import Job
from workbench.logs import farf
from workbench.planning.plan import Plan

from .browse import Browse
from .page import Page
from .widgets.findings import FindingsList, summary
from .widgets.log_pane import LogPane

_NO_FINDINGS = "No known failure in this log."
_BESIDE_FROM_WIDTH = 140


class LogsPage(Page):
    HELP = """
    Logcat, merged with what the runtime prints (tag `run`). It starts with the lines about the NPU and GPU.
    Choose a finding to go to its evidence. In the margin, ▶ is evidence, ↳ follows from it, and ✓ is harmless.

    **Filter** and **Search** take Android Studio's queries, in any letter case. A filter applies to every line,
    past ones too. Enter keeps it, Escape drops it, and → completes a key.

    - `skel failed` has both words, `"load failed"` the phrase
    - `tag:qnn`, `message:dlopen`, `pid:1234` and `level:warn` (or worse)
    - `-tag:chatty` is not, `tag=:QNN` exactly, `line~:0x8\\w+` a regex
    - `is:npu` is the first view, `is:run` the runtime, `is:crash` crashes
    - `is:npu & (level:error | tag:adsprpc)`
    """

    BINDINGS = [
        Binding("o", "open", "Open", tooltip="Open a saved log: logcat, Android Studio, kernel or stderr"),
        Binding("L", "live", "Live log", tooltip="Close the saved log, and go back to the device's"),
        Binding("D", "dsp_logging", "DSP logs", tooltip="Turn the DSP's own logging (.farf) on or off for the setup"),
    ]

    def compose(self) -> ComposeResult:
        self._pane = LogPane(self.app.live_log)
        self._findings = FindingsList(brief=True, classes="panel")
        self._found: list[Finding] = []
        self._loading = Job()
        yield self._pane
        yield self._findings

    def on_resize(self) -> None:
        self.set_class(self.size.width >= _BESIDE_FROM_WIDTH, "-beside")
        self._list_findings()

    def on_log_pane_findings_changed(self, event: LogPane.FindingsChanged) -> None:
        self._found = event.findings
        self._list_findings()

    def on_findings_list_chosen(self, event: FindingsList.Chosen) -> None:
        """Show the finding's first line in the log, or its next one if it is chosen again."""
        if lines := event.finding.lines:
            cursor = self._pane.lines.cursor
            self._pane.reveal(lines[(lines.index(cursor) + 1) % len(lines)] if cursor in lines else lines[0])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "live" or bool(self._pane.file_name)

    def action_open(self) -> None:
        self.app.push_screen(Browse("Open a saved log"), lambda path: self.open(path) if path else None)

    def open(self, path: Path) -> None:
        log = LiveLog()

        def failed(error: WorkbenchError) -> None:
            """Report the error. Keep any lines that were read, under a title that says they are a part."""
            self.app.tasks.complain(error)
            if self._pane.source is log and len(log.current.store):
                self._show(log, f"Part of {path.name}")
            elif self._pane.source is log:
                self.action_live()

        self._show(log, path.name)
        self._loading = self.app.tasks.start(
            f"Reading {path.name}", partial(log.load, path), failed=failed, group="log-file"
        )

    def action_live(self) -> None:
        self._loading.cancel()
        self._show(self.app.live_log, "")

    def action_dsp_logging(self) -> None:
        plan = self.app.plan
        if not (device := self.app.require_device()):
            return
        if not isinstance(plan, Plan) or not plan.dsp_folder:
            self.app.say("Pick a setup that uses the NPU on the Launch page first.", "DSP logging is for one program")
            return

        def report(on: bool) -> None:
            if on:
                self.app.say("Its lines have the tag adsprpc. It can slow a run; D turns it off.", "DSP logging is on")
            else:
                self.app.say("DSP logging is off")

        files = farf.paths(plan.dsp_folder, plan.programs.values())
        self.app.tasks.start("Switching DSP logging", lambda _: farf.toggle(device, files), report)

    def _show(self, log: LiveLog, file_name: str) -> None:
        self._pane.show_log(log, file_name)
        self.refresh_bindings()

    def _list_findings(self) -> None:
        """List the log's findings. Under the log, where room is short, evidence that only quotes it is left out."""
        found, cramped = self._found, not self.has_class("-beside")
        brief = (
            replace(each, evidence=(), consequences=()) if cramped and len(each.evidence) <= len(each.lines) else each
            for each in found
        )
        self._findings.show(brief, _NO_FINDINGS)
        self._findings.border_title = summary(found) if found else "Findings"
        self._findings.border_subtitle = "tab, then enter: go to the evidence" if found else None
        self.set_class(bool(found), "-with-findings")
