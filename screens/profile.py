"""The profile of the setup or of a saved log: where its time goes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static, Tab, Tabs

from workbench.errors import WorkbenchError
from workbench.findings import Finding
from workbench.job import Job
from workbench.profile import views
from workbench.profile.measure import measure
from workbench.profile.profile import Profile, read_profile
from workbench.profile.trace import write_trace

from .browse import Browse
from .dialogs import ask_where_to_write
from .widgets.findings import FindingsList
from .work_dialog import WorkDialog

_ROWS = 100
_VIEWS = {"op": "By op", "layer": "By layer", "shape": "By shape", "cpu": "On the CPU", "change": "Change"}
_ACTIONS = (
    Binding("r", "run", "Run", tooltip="Profile one short answer from the setup"),
    Binding("o", "open", "Open a log", tooltip="Read the profile in a saved log"),
    Binding("ctrl+s", "trace", "Save a trace", tooltip="Write a file that Perfetto opens"),
)
_EMPTY = (
    "A profile shows the NPU's time by op, layer and shape, and which ops stayed on the CPU.\n\n"
    "Press r to profile the setup, or o to open a saved log."
)
_NO_EARLIER = "Change something and press r again, or open another log. This view then compares the two."

Result = tuple[Profile | None, Sequence[Finding]]


class ProfileScreen(WorkDialog):
    """Runs and shows profiles. The app keeps the last two, so that the setup can be changed between them."""

    AUTO_FOCUS = "#profile-body"
    BINDINGS = [
        *_ACTIONS,
        Binding("right", "view(1)", show=False, priority=True),
        Binding("left", "view(-1)", show=False, priority=True),
    ]

    def __init__(self, profiles: list[Profile]) -> None:
        super().__init__("Profile")
        self._profiles = profiles

    def compose(self) -> ComposeResult:
        with self.box("← → View · esc Close"):
            yield Tabs(*(Tab(title, id=name) for name, title in _VIEWS.items()))
            with VerticalScroll(id="profile-body"):
                yield FindingsList()
                yield Static(id="profile-view")
            yield from self.controls(_ACTIONS, "buttons")

    def on_mount(self) -> None:
        self._show_result((None, ()))

    def on_tabs_tab_activated(self) -> None:
        self._draw()

    def action_view(self, step: int) -> None:
        tabs = self.query_one(Tabs)
        if step > 0:
            tabs.action_next_tab()
        else:
            tabs.action_previous_tab()

    def action_run(self) -> None:
        if not (setup := self.app.setup):
            self.app.say("Choose a model on the Launch page first.", "Nothing to profile")
        elif device := self.app.require_device():

            def work(job: Job) -> Result:
                run = measure(device, setup, job)
                return run.profile, run.findings

            self._start("Profiling", work)

    def action_open(self) -> None:
        def read(path: Path | None) -> None:
            if path:
                self._start("Reading", lambda job: (read_profile(path, job), ()))

        self.app.push_screen(Browse("Choose a log with profile lines", ""), read)

    def action_trace(self) -> None:
        def write(path: Path) -> None:
            timeline, app = self._profiles[-1].timeline, self.app
            advice = f"Open {path} at ui.perfetto.dev"
            app.tasks.start(None, lambda _: write_trace(timeline, path), lambda _: app.say(advice, "Wrote the trace"))

        if self._profiles:
            ask_where_to_write(self.app, "Trace", "File", "trace.json", "Each of the NPU's ops on a timeline.", write)
        else:
            self.app.say("Run a profile, or open a log, first.", "There is no profile yet")

    def _start(self, title: str, work: Callable[[Job], Result]) -> None:
        tasks = self.app.tasks

        def failed(error: WorkbenchError) -> None:
            self._show_result((None, ()))
            tasks.complain(error)

        if not self.job:
            self.follow(tasks.start(title, work, self._show_result, failed))

    def _show_result(self, result: Result) -> None:
        profile, findings = result
        self.follow(None)
        if profile:
            self._profiles[:] = [*self._profiles[-1:], profile]
        if not self.is_attached:
            return
        self.show_findings(findings)
        if profile and not profile.phases:
            self.query_one(Tabs).active = "cpu"
        self._draw()

    def _draw(self) -> None:
        body, view = self.query_one("#profile-view", Static), self.query_one(Tabs).active or "op"
        self.query_one(Tabs).display = bool(self._profiles)
        if not self._profiles:
            body.update(Content(_EMPTY))
            return
        *earlier, latest = self._profiles
        self.query_one(".dialog").border_title = Content(f"Profile: {latest.name}")
        if view == "change":
            body.update(views.comparison(earlier[0], latest, _ROWS) if earlier else Content(_NO_EARLIER))
        else:
            body.update(views.cpu_work(latest, _ROWS) if view == "cpu" else views.npu_time(latest, (view,), _ROWS))
        self.query_one("#profile-body").scroll_home(animate=False)
