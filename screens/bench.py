"""Measure or tune the setup, and compare past runs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Button, Static

from workbench.bench import history, results, tune
from workbench.bench.chart import Metric, chart
from workbench.bench.export import to_csv
from workbench.bench.figures import name_of
from workbench.bench.measure import Measurement, Workload, measure
from workbench.device.protocol import Device
from workbench.errors import BadInput, WorkbenchError
from workbench.findings import Finding
from workbench.job import Job
from workbench.setups.setup import Setup

from .dialogs import Dialog
from .tasks import Task
from .widgets.bars import ActivityBar
from .widgets.cells import MUTED
from .widgets.findings import FindingsList

T = TypeVar("T")

_INTRODUCTION = (
    "Bench repeats this setup, for its speeds, their spread and throttling.\n"
    "Tune tries backends and cores, and saves the fastest that works."
)
_ACTIONS = (
    Binding("b", "bench", "Bench", tooltip="Measure the setup"),
    Binding("t", "tune", "Tune", tooltip="Find the fastest backend and cores, and save them"),
    Binding("m", "metric", "Decode or prefill", tooltip="Choose the speed that the history compares"),
    Binding("e", "export", "Copy CSV", tooltip="Copy the whole history as CSV"),
)


class BenchScreen(Dialog[None]):
    AUTO_FOCUS = "#bench-body"
    BINDINGS = [*_ACTIONS, Binding("q", "cancel", show=False)]

    def __init__(self) -> None:
        super().__init__("Bench")
        self._job: Job | None = None
        self._runs: list[history.Run] = []
        self._metric: Metric = "decode"

    def compose(self) -> ComposeResult:
        if self.app.setup:
            self.heading += f": {self.app.setup.label}{' · SIMULATED' if self.app.session.simulate else ''}"
        with self.box():
            with VerticalScroll(id="bench-body"):
                yield Static(Content.styled(_INTRODUCTION, MUTED), id="bench-result")
                yield FindingsList()
                yield Static("History", classes="section")
                yield Static(id="bench-history")
            yield ActivityBar()
            with Horizontal(classes="buttons"):
                for binding in _ACTIONS:
                    label = Content.assemble((binding.key, "bold $text-accent"), f" {binding.description}")
                    yield Button(label, compact=True, action=f"screen.{binding.action}", tooltip=binding.tooltip)

    def on_mount(self) -> None:
        self.query_one(FindingsList).display = False
        self._follow(None)
        self._load_history()

    def action_bench(self) -> None:
        def done(measurement: Measurement) -> None:
            self._show(results.measurement_view(measurement) if measurement.last.ok else "", measurement.findings)

        self._start("Bench", lambda device, setup, job: measure(device, setup, job, Workload()), done)

    def action_tune(self) -> None:
        trials: list[tune.Trial] = []
        app = self.app

        def heard(trial: tune.Trial) -> None:
            trials.append(trial)
            self.call_later(self._show, results.trials_view(trials))

        def work(device: Device, setup: Setup, job: Job) -> Setup | None:
            named = app.session.setups.named_for_tuning(setup)
            best = tune.fastest(tune.tune(device, named, job, on_trial=heard))
            return app.session.setups.save(best.applied_to(named)) if best else None

        def done(saved: Setup | None) -> None:
            if saved and (best := tune.fastest(trials)):
                app.setup = saved
                app.say(f"{name_of(best.backend, best.cores)}, saved as {saved.name}", "Tuned")

        self._start("Tune", work, done)

    def action_metric(self) -> None:
        self._metric = "prefill" if self._metric == "decode" else "decode"
        self._chart(self._runs)

    def action_export(self) -> None:
        self.app.copy(to_csv(self._runs), "the history as CSV")

    def action_cancel(self) -> None:
        """The first Escape stops the work; the next closes."""
        if self._job and not self._job.cancelled:
            self._job.cancel()
        else:
            self.dismiss(None)

    def action_back(self) -> None:
        """The activity bar's Cancel."""
        self.action_cancel()

    def _start(self, title: str, work: Callable[[Device, Setup, Job], T], done: Callable[[T], None]) -> None:
        tasks, setup = self.app.tasks, self.app.setup
        if self._job or not (device := self.app.require_device()):
            return
        if setup is None:
            tasks.complain(BadInput("There is no setup yet", "Choose a runtime and a model on the Launch page."))
            return

        def finish(then: Callable[[], None]) -> None:
            self._job = None
            if self.is_attached:
                self._follow(None)
                self._load_history()
                then()

        def failed(error: WorkbenchError) -> None:
            finish(lambda: tasks.complain(error))

        self._job = tasks.start(title, partial(work, device, setup), lambda got: finish(partial(done, got)), failed)
        self._follow(tasks.shown)

    def _follow(self, task: Task | None) -> None:
        self.query_one(ActivityBar).follow(task)
        self.query_one(".buttons").display = task is None

    def _show(self, view: RenderableType, findings: Sequence[Finding] = ()) -> None:
        self.query_one("#bench-result", Static).update(view)
        self.query_one(FindingsList).show(findings)
        self.query_one(FindingsList).display = bool(findings)

    def _load_history(self) -> None:
        self.app.tasks.start(None, lambda _: history.load().runs, self._chart, group="history")

    def _chart(self, runs: list[history.Run]) -> None:
        self._runs = runs
        empty = Content.styled("No runs yet. Each run and bench on a real device is kept here.", MUTED)
        if self.is_attached:
            self.query_one("#bench-history", Static).update(chart(runs, self._metric) if runs else empty)
