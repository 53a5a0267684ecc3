"""Measure, sweep, tune or compare the setup, above the history of its runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Label, Static

from workbench.bench import baseline, chart, export, history, tune, views
from workbench.bench.compare import compare_all, compare_named
from workbench.bench.drawing import cell
from workbench.bench.measure import Batch, Bench
from workbench.bench.records import Run
from workbench.bench.sustain import SustainedRun, read_minutes
from workbench.bench.workload import LONGEST_PROMPT_TOKENS, Workload, read_count
from workbench.device.protocol import Device
from workbench.errors import BadInput, Cancelled, WorkbenchError
from workbench.findings import Finding
from workbench.job import Job
from workbench.running.figures import speed
from workbench.setups.setup import Setup
from workbench.staging.parallel import on_each
from workbench.text import sanitize

from .dialogs import Ask, Choose
from .sweep_form import SweepForm, SweepRequest
from .widgets.cells import MUTED
from .widgets.findings import FindingsList
from .work_dialog import WorkDialog, key_button

_ACTIONS = (
    Binding("b", "bench", "Bench", tooltip="How fast is this setup, and how steady?"),
    Binding("B", "sweep", "Sweep", tooltip="Try several settings by turns, or label a bench"),
    Binding("t", "tune", "Tune", tooltip="Find and save the settings that answer soonest"),
    Binding("E", "sustain", "Will it last?", tooltip="Follow speed, heat and energy for some minutes"),
    Binding("c", "compare", "Compare", tooltip="Did a change make it faster? Pick two benches"),
)
_COPY_RESULT = Binding("y", "copy_result", "Copy", tooltip="Copy the result as Markdown, for a pull request")
_HISTORY_ACTIONS = (
    Binding("h", "next_view", "View", tooltip="Show the history side by side, over time, or as a timeline"),
    Binding("H", "metric", "Decode or prefill", tooltip="Choose the speed that the history shows"),
    Binding("Y", "export", "Copy CSV", tooltip="Copy the whole history as CSV"),
)
_VIEWS = ("side by side", "over time", "last sustained run")
_LAST_TWO = "Last two builds"
_MOST_CHOICES = 40


class BenchScreen(WorkDialog):
    AUTO_FOCUS = "#bench-body"
    BINDINGS = [
        *_ACTIONS,
        _COPY_RESULT,
        *_HISTORY_ACTIONS,
        Binding("f", "fix", "Fix", tooltip="Apply the fix of the finding under the cursor"),
    ]

    def __init__(self) -> None:
        super().__init__("Bench")
        self._runs: list[Run] = []
        self._metric: chart.Metric = "decode"
        self._view = _VIEWS[0]
        self._markdown: Callable[[], str] | None = None
        self._sweep_fields: dict[str, str] = {}

    def compose(self) -> ComposeResult:
        if self.app.setup:
            self.heading += f": {self.app.setup.label}{' · SIMULATED' if self.app.session.simulate else ''}"
        lines = (
            Content.assemble((each.key, "bold $text-accent"), f" {each.description:14}", (each.tooltip, MUTED))
            for each in _ACTIONS
        )
        with self.box() as box:
            # The app's own rule for dialogs outranks this screen's style sheet.
            box.set_styles("width: 120; max-width: 100%; height: 100vh; max-height: 40;")
            with VerticalScroll(id="bench-body"):
                yield Static(Content("\n").join(lines), id="bench-result")
                yield Static(id="bench-problem")
                yield FindingsList()
                with Horizontal(classes="section"):
                    yield Label(id="bench-view")
                    yield from map(key_button, _HISTORY_ACTIONS)
                yield Static(id="bench-history")
            yield from self.controls((*_ACTIONS, _COPY_RESULT))

    def on_mount(self) -> None:
        self.query("FindingsList, #bench-problem").set(display=False)
        self.follow(None)
        self._load_history()

    def action_bench(self) -> None:
        if ready := self._ready():
            self._sweep(SweepRequest([ready[1]], [Workload()], Batch()))

    def action_sweep(self) -> None:
        if ready := self._ready():
            self.app.push_screen(SweepForm(ready[1], self._sweep_fields), self._sweep)

    def action_tune(self) -> None:
        def start(device: Device, setup: Setup, prompt: str, answer: str) -> None:
            workload = replace(
                tune.WORKLOAD,
                prompt_tokens=read_count(prompt, "The prompt", LONGEST_PROMPT_TOKENS),
                tokens=read_count(answer, "The answer", 10**6),
            )
            search = tune.Tune(device, setup, self.app.session.setups, workload)

            def show() -> None:
                self._show(views.tune_view(search), search.findings)

            def done() -> None:
                if search.saved and (best := search.best):
                    # The setup on screen may have changes of its own, which tuning does not save.
                    self.app.setup = replace(best.applied_to(setup), name=search.saved.name)
                    self.app.say(f"{best.name}, saved as {search.saved.name}", "Tuned")

            self._start("Tune", search.run, show, done)

        fields = {"Prompt, in tokens": str(tune.WORKLOAD.prompt_tokens), "Answer, in tokens": str(tune.WORKLOAD.tokens)}
        self._ask("Tune", fields, "The settings that finish such a prompt and answer soonest are saved.", start)

    def action_sustain(self) -> None:
        def start(device: Device, setup: Setup, minutes: str) -> None:
            run = SustainedRun(device, setup, Workload(), read_minutes(minutes), Batch())

            def show() -> None:
                markdown = partial(export.sustained_markdown, run)
                self._show(views.sustained_view(run), run.measurement.findings, markdown)

            self._start("Will it last?", run.run, show)

        note = "The model answers without a pause. For energy too, unplug the device and connect over Wi-Fi."
        self._ask("Will it last?", {"Minutes": "5"}, note, start)

    def action_compare(self) -> None:
        benches = [run for run in reversed(self._runs) if run.kind == "bench"][:_MOST_CHOICES]
        named = {f"{number}. {run.label or run.setup or run.model}"[:24]: run for number, run in enumerate(benches, 1)}
        options = {
            name: f"{run.time.astimezone():%b %d %H:%M}  {speed(run.decode_tps)}  {run.settings_text}"
            for name, run in named.items()
        }

        def show(before: str, after: str | None) -> None:
            if after is None:
                return
            try:
                if before == _LAST_TWO:
                    comparisons = compare_named([], self._runs)
                else:
                    comparisons = compare_all([named[before]], [named[after]], self._runs)
            except BadInput as error:
                self.app.tasks.complain(error)
            else:
                markdown = partial(export.comparison_markdown, comparisons[0])
                self._show(views.comparisons_view(comparisons), markdown=markdown)

        def choose_after(before: str | None) -> None:
            if before == _LAST_TWO:
                show(before, before)
            elif before:
                others = {name: text for name, text in options.items() if name != before}
                self.app.push_screen(Choose("Compare: after", others), partial(show, before))

        if self.job:
            return
        if len(benches) < 2:
            self.app.say("Bench on a real device, make your change, and bench again.", "There are no two to compare")
        else:
            self.app.push_screen(Choose("Compare: before", {_LAST_TWO: ""} | options), choose_after)

    def action_fix(self) -> None:
        self.query_one(FindingsList).action_fix()

    def action_copy_result(self) -> None:
        if self._markdown:
            self.app.copy(self._markdown(), "the result as Markdown")
        else:
            self.app.say("Bench, sweep or compare first.", "There is no result to copy")

    def action_next_view(self) -> None:
        self._view = _VIEWS[(_VIEWS.index(self._view) + 1) % len(_VIEWS)]
        self._chart(self._runs)
        self.query_one(".section").scroll_visible(top=True, animate=False)

    def action_metric(self) -> None:
        self._metric = "prefill" if self._metric == "decode" else "decode"
        self._chart(self._runs)

    def action_export(self) -> None:
        self.app.copy(export.history_csv(self._runs), "the history as CSV")

    def _ready(self) -> tuple[Device, Setup] | None:
        """Return the device and setup to measure. If either is missing, say so."""
        if self.job or not (device := self.app.require_device()):
            return None
        if self.app.setup is None:
            self.app.say("Choose a runtime and a model on the Launch page.", "There is no setup yet")
            return None
        return device, self.app.setup

    def _ask(self, heading: str, fields: dict[str, str], note: str, start: Callable[..., None]) -> None:
        """Ask for some values, then call `start` with the device, the setup and those."""

        def answered(values: list[str] | None) -> None:
            try:
                if values and (ready := self._ready()):
                    start(*ready, *values)
            except BadInput as error:
                self.app.tasks.complain(error)

        if self._ready():
            self.app.push_screen(Ask(heading, fields, note, "Start"), answered)

    def _sweep(self, request: SweepRequest | None) -> None:
        if request is None or not (ready := self._ready()):
            return
        usable = [self.app.session.open(each.serial) for each in self.app.state.attached if each.ready]
        devices = usable if request.every_device else [ready[0]]
        benches = {device: Bench(device, request.setups, request.workloads, request.batch) for device in devices}
        gates: list[baseline.Gate] = []

        def work(job: Job, on_change: Callable[[], object]) -> None:
            for error in on_each(devices, lambda device, part: benches[device].run(part, on_change), job):
                if error:
                    raise error
            if request.baseline:
                measured = [each for bench in benches.values() for each in bench.measurements]
                gates.extend(baseline.judge(request.baseline, measured, baseline.TOLERANCE_PERCENT).values())

        def markdown() -> str:
            verdicts = (export.gate_markdown(gate, baseline.TOLERANCE_PERCENT) for gate in gates)
            return "\n".join([*map(export.bench_markdown, benches.values()), *verdicts])

        def show() -> None:
            parts = [views.gate_view(gate, baseline.TOLERANCE_PERCENT) for gate in gates]
            for device, bench in benches.items():
                heading = [cell(f"── {device.serial}", "bold")] if len(devices) > 1 else []
                parts.append(Group(*heading, views.bench_view(bench)))
            findings = [finding for bench in benches.values() for finding in bench.findings]
            self._show(Group(*[each for part in parts for each in ("", part)][1:]), findings, markdown)

        self._start("Bench", work, show)

    def _start(
        self,
        title: str,
        work: Callable[[Job, Callable[[], object]], None],
        show: Callable[[], None],
        done: Callable[[], None] = lambda: None,
    ) -> None:
        """Run some work, and `show` its results whenever it has more, and when it ends in any way."""

        def finish(error: WorkbenchError | None) -> None:
            self.follow(None)
            if error is None:
                done()
            if self.is_attached:
                self._load_history()
                show()
                if error and not isinstance(error, Cancelled):
                    problem = Content.styled(sanitize(f"✗ {error.title}\n  {error.remedy}".strip()), "$text-error")
                    self.query_one("#bench-problem", Static).update(problem)
                    self.query_one("#bench-problem").display = True

        self._show("")
        self.follow(self.app.tasks.start(title, lambda job: work(job, partial(self.call_later, show)), finish, finish))

    def _show(
        self, view: RenderableType, findings: Sequence[Finding] = (), markdown: Callable[[], str] | None = None
    ) -> None:
        self._markdown = markdown
        self.query_one("#bench-problem").display = False
        self.query_one("#bench-result", Static).update(view)
        self.show_findings(findings)
        if not self.job:
            self.query_one("#bench-body").scroll_home(animate=False)

    def _load_history(self) -> None:
        self.app.tasks.start(None, lambda _: history.load().runs, self._chart, group="history")

    def _chart(self, runs: list[Run]) -> None:
        self._runs = runs
        if not self.is_attached:
            return
        view: RenderableType | Content
        if not runs:
            view = Content.styled("No runs yet. Each run and bench on a real device is kept here.", MUTED)
        elif self._view == "side by side":
            view = chart.side_by_side(runs, self._metric)
        elif self._view == "over time":
            view = chart.over_time(runs, self._metric)
        elif sustained := [run for run in runs if run.timeline]:
            view = chart.timeline(sustained[-1])
        else:
            view = Content.styled("None yet. Press E to see whether the speed lasts.", MUTED)
        self.query_one("#bench-view", Label).update(f"History: {self._view}")
        self.query_one("#bench-history", Static).update(view)
