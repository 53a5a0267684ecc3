"""Presenter mode, for a projector and a room. No serial number, path or log appears here."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from workbench.device.protocol import Device
from workbench.errors import WorkbenchError
from workbench.findings import has_error
from workbench.fleet import FleetState
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.present import recording
from workbench.present.answer import Answer, conclusion
from workbench.present.demo import UNABLE, WAITING, DemoEvent, DemoSession, answer_together, prompts_of
from workbench.present.readiness import Check, get_ready
from workbench.present.recording import BACKEND_NAMES, DemoRecording
from workbench.present.rehearsal import Rehearsal, device_name, rehearse
from workbench.present.summary import Summary
from workbench.runtimes.events import LogLine
from workbench.setups.setup import Setup
from workbench.text import sanitize

from .demo_summary import SummaryScreen
from .dialogs import Choose
from .page import Styled
from .widgets.bars import Bar
from .widgets.cells import MUTED
from .widgets.keys import KeyBar
from .widgets.lane import Lane
from .widgets.prompt_input import PromptInput

T = TypeVar("T")
_HINT_FRAME = len(" 1  ")


class PresenterScreen(Styled, Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS = [
        *(Binding(str(number), f"prepared({number})", show=False) for number in range(1, 10)),
        Binding("enter", "type", "Ask", tooltip="Type a prompt"),
        Binding("space", "stop", "Stop", tooltip="Stop this answer"),
        Binding("c", "compare", "Compare", tooltip="The same prompt on two backends, one after the other"),
        Binding("T", "race", "Race", tooltip="The same prompt on two devices at once"),
        Binding("L", "use_recording(True)", "Recording", tooltip="Answer from the rehearsal's recording"),
        Binding("L", "use_recording(False)", "Go live", tooltip="Answer from the device again"),
        Binding("escape", "back", "End", tooltip="Show the summary, or go back to the app"),
        Binding("k", "get_ready", "Readiness", tooltip="Load the model; look at heat, battery and memory"),
        Binding(
            "ctrl+r", "rehearse", "Rehearse", False, tooltip="Run every prompt and comparison, and keep a recording"
        ),
        Binding("q", "app.quit", "Quit", show=False),
    ]

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self._prompts = prompts_of(setup)
        self._prompt = ""
        self._lane = Lane()
        self._demo = self._demo_for(self._lane, setup)
        self._rival: tuple[Lane, DemoSession] | None = None
        """The other side of a comparison or a race."""
        self._rehearsed_devices: dict[str, DemoRecording] = {}
        """The other attached devices that have rehearsed this setup, by serial."""
        self._answers: dict[str, Answer] = {}
        self._comparisons: dict[str, str] = {}
        self._job: Job | None = None
        self._unable = False
        """The model would not run, so leaving goes to the page that says why."""

    def compose(self) -> ComposeResult:
        with Horizontal(id="heading"):
            yield Static(id="title")
            if self.app.session.simulate:
                yield Static("SIMULATED", id="simulated")
        yield Static(id="question")
        yield Horizontal(self._lane, id="lanes")
        yield Static(id="conclusion")
        yield _Prepared(self._prompts)
        yield PromptInput("Ask anything")
        yield KeyBar()

    def on_mount(self) -> None:
        named = self.app.serial or next(iter(self.app.session.serials), None)
        # A name that no attached device has may be a chip's, and recordings are kept by serial.
        self._demo.recording = self._recording_of(named) or (None if self.app.ready else self._recording_of(None))
        self.watch(self.app, "inventory", self._show_heading)
        self.watch(self.app, "ready", self._device_changed)
        self.watch(self.app, "state", self._state_changed)

    def on_unmount(self) -> None:
        self.action_stop()
        for demo in self._demos:
            self._unload(demo)

    def on_prompt_input_submitted(self, event: PromptInput.Submitted) -> None:
        self.query_one(PromptInput).accept()
        self.action_back()
        if event.prompt:
            self._ask(event.prompt)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Allow only the actions that a rehearsal has proved, so that the audience sees no error."""
        recorded = self._demo.recording
        match action:
            case "compare":
                return bool(recorded and recorded.other_backends)
            case "race":
                return bool(self._rehearsed_devices and self._demo.device)
            case "use_recording":
                return bool(recorded) and parameters != (self._demo.plays_recording,)
        return True

    def action_prepared(self, number: int) -> None:
        if number <= len(self._prompts):
            self._ask(self._prompts[number - 1])

    def action_type(self) -> None:
        self.add_class("-typing")
        self.query_one(PromptInput).focus()

    def action_stop(self) -> None:
        if self._job:
            self._job.cancel()

    def action_back(self) -> None:
        if self.has_class("-typing"):
            self.remove_class("-typing")
            self.set_focus(None)
        elif self._answers:
            self.action_stop()
            shown = tuple(self._answers.values()), tuple(self._comparisons.values())
            summary = Summary(self._own_name, self._setup.model_name, *shown)
            self.app.push_screen(SummaryScreen(summary), lambda leave: self._leave() if leave else None)
        else:
            self._leave()

    def action_use_recording(self, wanted: bool) -> None:
        for demo in self._demos:
            demo.plays_recording = wanted
        self.refresh_bindings()
        self._ask(self._prompt or self._prompts[0])

    def action_get_ready(self) -> None:
        def done(checks: list[Check]) -> None:
            self._lane.show_checks(checks, "" if self._unable else "Press 1 to begin, or Enter to type a question.")

        self._show_work("Getting ready…", partial(get_ready, self._demo), done)

    def action_rehearse(self) -> None:
        if not (device := self._demo.device):
            return

        def work(job: Job) -> Rehearsal:
            self._demo.unload()
            return rehearse(device, self._setup, job)

        def done(rehearsal: Rehearsal) -> None:
            self._demo.recording = rehearsal.recording or self._demo.recording
            self._unable = not rehearsal.recording
            self._lane.show_checks(rehearsal.checks, rehearsal.verdict)
            if rehearsal.recording:
                self._start(self._demo.warm, lambda _: None)

        self._show_work("Rehearsing…", work, done)

    def action_compare(self) -> None:
        if self._drop_rival() or not (recorded := self._demo.recording):
            return
        backends = {BACKEND_NAMES[backend]: backend for backend in recorded.other_backends}

        def join(name: str) -> None:
            setup = replace(self._setup, backend=backends[name])
            self._add_rival(self._demo.device, setup, recorded, BACKEND_NAMES[recorded.backend], name)

        self._pick("Compare with", list(backends), join)

    def action_race(self) -> None:
        if self._drop_rival():
            return
        rivals: dict[str, tuple[str, DemoRecording]] = {}
        for serial, recorded in self._rehearsed_devices.items():
            is_taken = recorded.device_name in (self._own_name, *rivals)
            rivals[recorded.device_name + (f" ({len(rivals) + 2})" if is_taken else "")] = serial, recorded

        def join(name: str) -> None:
            serial, recorded = rivals[name]
            # The other chip has its own backend and cores.
            setup = replace(self._setup, backend=recorded.backend, htp_arch=None, threads=None, cpu_mask=None)
            self._add_rival(self.app.session.open(serial), setup, recorded, self._own_name, name)

        self._pick("Race against", list(rivals), join)

    @property
    def _demos(self) -> list[DemoSession]:
        return [self._demo, self._rival[1]] if self._rival else [self._demo]

    @property
    def _own_name(self) -> str:
        if self._demo.recording:
            return self._demo.recording.device_name
        return device_name(self.app.inventory.facts if self.app.inventory else None)

    def _recording_of(self, serial: str | None) -> DemoRecording | None:
        return recording.load(self._setup, serial, self.app.session.simulate)

    def _device_changed(self, ready: bool) -> None:
        if (device := self.app.device) and not self._demo.device:
            self._demo.attach(device)
            self._demo.recording = self._recording_of(device.serial)
            self._show_heading()
            if not self._prompt:
                self.action_get_ready()
        elif not self._demo.recording:
            self._lane.pause(WAITING.line if self.app.state.listed and not ready else "")

    def _state_changed(self, before: FleetState, state: FleetState) -> None:
        is_first = before is state
        if state.samples and (is_first or state.samples is not before.samples):
            self._lane.show_sample(state.samples[-1])
        if is_first or (state.attached, state.serial, state.listed) != (before.attached, before.serial, before.listed):
            others = [each.serial for each in state.attached if each.ready and each.serial != state.serial]
            self._rehearsed_devices = {serial: found for serial in others if (found := self._recording_of(serial))}
            self.refresh_bindings()
            if state.listed and not (state.ready or self._job):
                self.action_get_ready()

    def _ask(self, prompt: str) -> None:
        lanes = [self._lane, self._rival[0]] if self._rival else [self._lane]

        def conclude(answers: list[Answer]) -> None:
            if answers[0].text:
                self._answers[prompt] = answers[0]
            if len(answers) > 1:
                line = conclusion([lane.heading for lane in lanes], answers)
                self._say("#conclusion", line)
                if not any(answer.flaw or answer.simulated for answer in answers):
                    self._comparisons[lanes[1].heading] = line

        self._prompt = prompt
        self._say("#question", prompt)
        self._say("#conclusion", "")
        for lane in lanes:
            lane.wipe()
        self._start(partial(answer_together, self._demos, prompt), conclude)

    def _show_work(self, title: str, work: Callable[[Job], T], done: Callable[[T], None]) -> None:
        """Run work that comes before the demo, with its progress in place of an answer."""

        def show_progress() -> None:
            if self._job is job and any(task.job is job for task in self.app.tasks.running) and not job.cancelled:
                figures = job.progress.figures
                step = job.progress.label if job.progress.for_audience else ""
                if figures or step:
                    self._lane.show_checks([], step or f"Sending files: {figures}")
                self.set_timer(0.2, show_progress)

        self._drop_rival()
        self._say("#question", "")
        self._lane.show_checks([], title)
        job = self._start(work, done)
        show_progress()

    def _start(self, work: Callable[[Job], T], done: Callable[[T], None]) -> Job:
        def if_still_here(result: T) -> None:
            if self.is_attached:
                done(result)
                self.refresh_bindings()

        self._job = self.app.tasks.start(None, work, if_still_here, self._failed, group="present")
        return self._job

    def _failed(self, error: WorkbenchError) -> None:
        if self.is_attached and self._job and not self._job.cancelled:
            self._unable = True
            if not self._rival:  # Of two, the one that failed has said so.
                self._lane.pause(UNABLE.line)

    def _leave(self) -> None:
        self.app.pop_screen()
        if self._unable:
            refused = not isinstance(self.app.plan, Plan) or has_error(self.app.plan.findings)
            self.app.call_later(self.app.show_page, "libraries" if refused else "logs")

    def _pick(self, heading: str, names: list[str], then: Callable[[str], None]) -> None:
        if len(names) > 1:
            self.app.push_screen(Choose(heading, dict.fromkeys(names, "")), lambda name: then(name) if name else None)
        elif names:
            then(names[0])

    def _add_rival(self, device: Device | None, setup: Setup, recorded: DemoRecording, own: str, name: str) -> None:
        lane = Lane(name)
        demo = self._demo_for(lane, setup, device)
        demo.recording, demo.plays_recording = recorded, self._demo.plays_recording
        self._rival = lane, demo
        self._lane.heading, self._lane.border_title = own, Content(sanitize(own))
        self.add_class("-two")
        self.query_one("#lanes").mount(lane)
        lane.call_after_refresh(self._ask, self._prompt or self._prompts[0])

    def _drop_rival(self) -> bool:
        """Stop the second lane's model, and remove that lane. Returns whether there was one."""
        if not self._rival:
            return False
        (lane, demo), self._rival = self._rival, None
        self.action_stop()
        self._unload(demo)
        lane.remove()
        self._lane.border_title = ""
        self.remove_class("-two")
        self._say("#conclusion", "")
        return True

    def _unload(self, demo: DemoSession) -> None:
        self.app.tasks.start(None, lambda _: demo.unload())

    def _demo_for(self, lane: Lane, setup: Setup, device: Device | None = None) -> DemoSession:
        live_log = self.app.live_log

        def hear(event: DemoEvent) -> None:
            if isinstance(event, LogLine):
                live_log.add_output(event.text)
            else:
                self._unable = event is UNABLE or (self._unable and not isinstance(event, Answer))
                lane.call_later(lane.hear, event)

        return DemoSession(setup, hear, device)

    def _show_heading(self) -> None:
        title = Content.assemble(
            (sanitize(self._own_name), "bold $text-primary"), (sanitize(f"  {self._setup.model_name}"), MUTED)
        )
        self.query_one("#title", Static).update(title)

    def _say(self, selector: str, text: str) -> None:
        self.query_one(selector, Static).update(Content(sanitize(text)))


class _Prepared(Bar):
    def __init__(self, prompts: tuple[str, ...]) -> None:
        super().__init__()
        self._prompts = prompts

    def render(self) -> Content:
        """Show the prepared prompts with their keys: on two rows, if one would cut them short."""
        labels = [" ".join(sanitize(prompt).split()) for prompt in self._prompts]
        width = self.screen.size.width
        fits = sum(len(label) + _HINT_FRAME for label in labels) <= width
        in_a_row = len(labels) if fits else math.ceil(len(labels) / 2)
        room = width if fits else width // in_a_row - _HINT_FRAME
        hints = [
            self.hint(str(number), Content(label).truncate(room, ellipsis=True).plain, f"prepared({number})")
            for number, label in enumerate(labels, 1)
        ]
        return Content("\n").join(Content().join(row) for row in (hints[:in_a_row], hints[in_a_row:]) if row)
