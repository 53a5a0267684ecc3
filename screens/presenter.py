"""Presenter mode, for a projector and a room. No serial number, path or log appears here."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from workbench.device.protocol import Device
from workbench.errors import WorkbenchError
from workbench.findings import has_error
from workbench.fleet import FleetState
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.present.comparison import BACKEND_NAMES, conclusion, other_backends
from workbench.present.demo import PROMPTS, UNABLE, WAITING, Answered, Cue, DemoSession, perform
from workbench.present.readiness import get_ready
from workbench.runtimes.events import LogLine, Outcome, Planned
from workbench.setups.setup import Backend, Setup
from workbench.text import sanitize

from .dialogs import Choose
from .page import Styled
from .widgets.bars import Bar
from .widgets.keys import KeyBar
from .widgets.lane import Lane
from .widgets.large_type import large
from .widgets.prompt_input import PromptInput

T = TypeVar("T")
_HINT_FRAME = len(" 1  ")


class PresenterScreen(Styled, Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS = [
        *(Binding(str(number), f"prepared({number})", show=False) for number in range(1, 10)),
        Binding("enter", "type", "Ask", tooltip="Type a prompt"),
        Binding("c", "compare", "Compare", tooltip="The same prompt on two backends, one after the other"),
        Binding("v", "race", "Race", tooltip="The same prompt on two devices at once"),
        Binding("k", "get_ready", "Readiness", tooltip="Warm the model; look at heat, battery and memory"),
        Binding("space", "stop", "Stop", tooltip="Stop this answer"),
        Binding("escape", "back", "Leave", tooltip="Go back to the app"),
        Binding("q", "app.quit", "Quit", show=False),
    ]

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup
        self._prompts = (setup.prompts or PROMPTS)[:9]
        self._prompt = ""
        self._cast: dict[Lane, DemoSession] = {}
        self._backend = setup.backend
        self._job: Job | None = None
        self._unable = False
        """The model would not run, so leaving goes to the page that says why."""

    def compose(self) -> ComposeResult:
        with Horizontal(id="heading"):
            yield Vertical(Static(id="device"), Static(id="model"))
            if self.app.session.simulate:
                yield Static(large("SIMULATED"), id="simulated")
        yield Static(id="question")
        yield Horizontal(Lane(), id="lanes")
        yield Static(id="conclusion")
        yield _Prepared(self._prompts)
        yield PromptInput("Ask anything")
        yield KeyBar()

    def on_mount(self) -> None:
        self.watch(self.app, "inventory", self._show_heading)
        self.watch(self.app, "ready", self._device_changed)
        self.watch(self.app, "state", self._show_heat)

    def on_unmount(self) -> None:
        self.action_stop()
        self._dismiss_cast(*self._cast)

    def on_prompt_input_submitted(self, event: PromptInput.Submitted) -> None:
        self.query_one(PromptInput).accept()
        self.action_back()
        if event.prompt:
            self._ask(event.prompt)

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
        else:
            self.app.pop_screen()
            if self._unable:
                refused = not isinstance(self.app.plan, Plan) or has_error(self.app.plan.findings)
                self.app.call_later(self.app.show_page, "libraries" if refused else "logs")

    def action_get_ready(self) -> None:
        if self._cast:
            self._go_solo()
            lane, demo = next(iter(self._cast.items()))
            self._say("#question", "")
            lane.wipe("Getting ready…")
            self._start(partial(get_ready, demo), lane.show_checks)

    def action_compare(self) -> None:
        device = self.app.device
        if self._go_solo() or not (device and self._cast):
            return

        def offer(setups: dict[str, Setup]) -> None:
            def join(name: str) -> None:
                self._join(device, setups[name], BACKEND_NAMES.get(self._backend, "As set up"), name)

            self._pick("Compare with", list(setups), join, "This model has no other backend on this device.")

        self.app.tasks.start(None, partial(other_backends, device, self._setup), offer, self._failed)

    def action_race(self) -> None:
        if self._go_solo() or not self._cast:
            return
        serials = [each.serial for each in self.app.state.attached if each.ready and each.serial != self.app.serial]
        names = {self._device_name(self.app.serial): self.app.serial or ""}
        for serial in serials:
            name = self._device_name(serial)
            names[f"{name} ({len(names) + 1})" if name in names else name] = serial
        own, *others = names

        def join(name: str) -> None:
            # The other chip picks its own backend and cores.
            setup = replace(self._setup, backend=Backend.AUTO, htp_arch=None, threads=None, cpu_mask=None)
            self._join(self.app.session.open(names[name]), setup, own, name)

        self._pick("Race against", others, join, "Attach a second device for a race.")

    def _device_changed(self, ready: bool) -> None:
        lane = self.query(Lane).first()
        if not (ready and (device := self.app.device)):
            lane.pause(WAITING.line if self.app.state.listed else "")
        elif not self._cast:
            self._cast[lane] = self._demo(lane, device, self._setup)
            self.action_get_ready()
        else:
            lane.pause("")

    def _ask(self, prompt: str) -> None:
        def conclude(outcomes: list[Outcome]) -> None:
            if len(outcomes) > 1:
                self._say("#conclusion", conclusion([lane.heading for lane in self._cast], outcomes))

        if self._cast:
            self._prompt = prompt
            self._say("#question", prompt)
            self._say("#conclusion", "")
            for lane in self._cast:
                lane.wipe()
            self._start(partial(perform, list(self._cast.values()), prompt), conclude)

    def _start(self, work: Callable[[Job], T], done: Callable[[T], None]) -> None:
        def if_still_here(result: T) -> None:
            if self.is_attached:
                done(result)

        self._job = self.app.tasks.start(None, work, if_still_here, self._failed, group="present")

    def _failed(self, error: WorkbenchError) -> None:
        if self.is_attached and self._job and not self._job.cancelled:
            self._unable = True
            if len(self._cast) < 2:  # Of two, the one that failed has said so.
                self.query(Lane).first().pause(UNABLE.line)

    def _pick(self, heading: str, names: list[str], then: Callable[[str], None], if_none: str) -> None:
        if not self.is_attached:
            return
        if len(names) > 1:
            self.app.push_screen(Choose(heading, dict.fromkeys(names, "")), lambda name: then(name) if name else None)
        elif names:
            then(names[0])
        else:
            self._say("#conclusion", if_none)

    def _join(self, device: Device, setup: Setup, own_heading: str, heading: str) -> None:
        first, second = self.query(Lane).first(), Lane(heading)
        first.heading, first.border_title = own_heading, Content(sanitize(own_heading))
        self._cast[second] = self._demo(second, device, setup)
        self.add_class("-two")
        self.query_one("#lanes").mount(second)
        second.call_after_refresh(self._ask, self._prompt or self._prompts[0])

    def _go_solo(self) -> bool:
        """Returns whether there were two lanes."""
        if len(self._cast) < 2:
            return False
        first, second = self._cast
        self.action_stop()
        self._dismiss_cast(second)
        second.remove()
        first.border_title = ""
        self.remove_class("-two")
        self._say("#conclusion", "")
        return True

    def _dismiss_cast(self, *lanes: Lane) -> None:
        for demo in [self._cast.pop(lane) for lane in lanes]:
            self.app.tasks.start(None, partial(_rest, demo))

    def _demo(self, lane: Lane, device: Device, setup: Setup) -> DemoSession:
        live_log = self.app.live_log

        def hear(cue: Cue) -> None:
            if isinstance(cue, LogLine):
                live_log.add_output(cue.text)
            elif isinstance(cue, Planned) and setup is self._setup:
                self._backend = cue.plan.backend
            else:
                self._unable = cue is UNABLE or (self._unable and not isinstance(cue, Answered))
                lane.call_later(lane.hear, cue)

        return DemoSession(device, setup, hear)

    def _device_name(self, serial: str | None) -> str:
        inventory = self.app.state.inventories.get(serial or "")
        facts = inventory.facts if inventory else None
        return (facts and (facts.marketing_name.value or facts.soc.value or facts.model.value)) or "This device"

    def _show_heading(self) -> None:
        self._say("#device", self._device_name(self.app.serial))
        where = "on a practice device; nothing is measured" if self.app.session.simulate else "on the device itself"
        self._say("#model", f"{self._setup.model_name}, {where}")

    def _show_heat(self, before: FleetState, state: FleetState) -> None:
        if state.samples and (before is state or state.samples is not before.samples):
            self.query(Lane).first().show_sample(state.samples[-1])

    def _say(self, selector: str, text: str) -> None:
        self.query_one(selector, Static).update(Content(sanitize(text)))


def _rest(demo: DemoSession, _: Job) -> None:
    demo.rest()


class _Prepared(Bar):
    def __init__(self, prompts: tuple[str, ...]) -> None:
        super().__init__()
        self._prompts = prompts

    def render(self) -> Content:
        """On two rows, if one would cut them short."""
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
