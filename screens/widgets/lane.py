"""One performer's part of presenter mode: its answer, its figures and its charts."""

from collections import deque

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Digits, Sparkline, Static

from workbench.device.telemetry import Sample
from workbench.present.demo import Answered, Began, Cue, Paused
from workbench.present.readiness import Check
from workbench.runtimes.events import Loaded, Sampled, Shares, Token
from workbench.text import sanitize

from ..page import Styled
from .cells import MUTED
from .large_type import large

_MARKS = {True: ("✓", "$text-success"), False: ("!", "$text-warning"), None: ("?", MUTED)}
_CHART_POINTS = 60


class Lane(Styled, Vertical):
    def __init__(self, heading: str = "") -> None:
        super().__init__()
        self.heading = heading
        self._text = ""
        self._speeds: deque[float] = deque(maxlen=_CHART_POINTS)
        self._temperatures: deque[float] = deque(maxlen=_CHART_POINTS)

    def compose(self) -> ComposeResult:
        self.border_title = Content(sanitize(self.heading))
        with VerticalScroll(can_focus=False):
            yield Static(id="answer")
        yield Static(id="pause")
        with Horizontal(id="figures"):
            yield Vertical(Digits("-", id="speed"), Static("tokens a second"))
            yield Vertical(Digits("-", id="wait"), Static("s to first token"))
            yield Vertical(Static(large("-"), id="badge"), Static("not proved yet", id="share"))
        with Horizontal(id="charts"):
            yield Vertical(Sparkline([], id="speeds"), Static("speed"))
            yield Vertical(Sparkline([], id="temperatures"), Static("temperature", id="heat"))

    def hear(self, cue: Cue) -> None:
        match cue:
            case Began():
                self.wipe()
            case Paused(line):
                self.pause(line)
            case Loaded(placement):
                self._show_placement(placement)
            case Sampled(sample):
                self.show_sample(sample)
            case Token():
                if not self._text:
                    self.pause("")
                    self._show_figure("#wait", cue.at, 2)
                self._text += cue.text
                self.query_one("#answer", Static).update(Content(sanitize(self._text)))
                self._show_speed(cue.decode_tps)
            case Answered(outcome):
                self.pause("")
                self._show_speed(outcome.decode_tps)
                self._show_figure("#wait", outcome.first_token_seconds, 2)
                self._show_placement(outcome.placement)

    def wipe(self, text: str = "…") -> None:
        self._text = ""
        self.query_one("#answer", Static).update(Content.styled(text, f"not bold {MUTED}"))
        self.query_one(VerticalScroll).anchor()
        self._show_figure("#speed", None, 0)
        self._show_figure("#wait", None, 0)

    def pause(self, line: str) -> None:
        self.query_one("#pause", Static).update(line)

    def show_checks(self, checks: list[Check]) -> None:
        self.pause("")
        lines = (Content.assemble(_MARKS[check.good], "  ", check.line) for check in checks)
        self.query_one("#answer", Static).update(Content("\n").join(lines).stylize("not bold"))

    def show_sample(self, sample: Sample) -> None:
        if sample.temperature is not None:
            self._temperatures.append(sample.temperature)
            self._chart("#temperatures", self._temperatures, floor=min(self._temperatures) - 5)
            self.query_one("#heat", Static).update(f"temperature {sample.temperature:.0f} °C")

    def _show_speed(self, speed: float | None) -> None:
        if speed:
            self._show_figure("#speed", speed, 0 if speed >= 100 else 1)
            self._speeds.append(speed)
            self._chart("#speeds", self._speeds, floor=0)

    def _chart(self, selector: str, values: deque[float], floor: float) -> None:
        # A sparkline stretches its own range; the floor keeps a flicker from looking like a cliff.
        self.query_one(selector, Sparkline).data = [floor] * (_CHART_POINTS + 1 - len(values)) + list(values)

    def _show_figure(self, selector: str, value: float | None, decimals: int) -> None:
        self.query_one(selector, Digits).update("-" if value is None else f"{value:.{decimals}f}")

    def _show_placement(self, placement: Shares | None) -> None:
        self.query_one("#badge", Static).update(large(placement.largest.upper() if placement else "-"))
        share = f"{getattr(placement, placement.largest):.0%} of the model" if placement else "not proved yet"
        self.query_one("#share", Static).update(share)
