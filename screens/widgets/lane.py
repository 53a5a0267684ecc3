"""One model's part of presenter mode: its answer, and the figures below it. A comparison has two, side by side."""

from collections import deque

from textual.app import ComposeResult
from textual.containers import HorizontalGroup, Vertical, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from workbench.device.telemetry import Sample
from workbench.present.answer import Answer, day_and_time, seconds, times, times_reading_speed
from workbench.present.demo import Began, DemoEvent, Paused
from workbench.present.readiness import Check
from workbench.runtimes.events import Loaded, Token
from workbench.text import sanitize

from ..page import Styled
from .cells import MUTED
from .large_type import LargeFigure
from .reply_view import ReplyView
from .vitals import sparkline

_MARKS = {True: ("✓", "$text-success"), False: ("!", "$text-warning"), None: ("?", MUTED)}
_CHART_POINTS = 20
_TO_START = "seconds to start"


class Lane(Styled, Vertical):
    def __init__(self, heading: str = "") -> None:
        super().__init__()
        self.heading = heading
        self._reply = ReplyView("")
        self._speed, self._wait, self._place = LargeFigure(), LargeFigure(), LargeFigure()
        self._pieces: list[str] = []
        self._decode_tps: float | None = None
        self._first_token_at = 0.0
        self._processor = ""
        self._temperatures: deque[float] = deque(maxlen=_CHART_POINTS)

    def compose(self) -> ComposeResult:
        self.border_title = Content(sanitize(self.heading))
        yield Static(id="recording")
        with VerticalScroll(can_focus=False):
            yield VerticalGroup(Static(id="checks"), self._reply)
        yield Static(id="pause")
        yield HorizontalGroup(self._speed, self._wait, self._place, id="figures")
        yield Static(id="small-figures")

    def hear(self, event: DemoEvent) -> None:
        match event:
            case Began(recorded):
                self.wipe()
                if recorded and recorded.recorded_at:
                    self.add_class("-recording")
                    self.pause("")
                    self.query_one("#recording", Static).update(f"RECORDING of {day_and_time(recorded.recorded_at)}")
                    self._processor = recorded.processor or ""
            case Paused(line):
                self.pause(line)
            case Loaded(placement):
                self._processor = placement.largest.upper() if placement else ""
            case Token(text, at, decode_tps):
                if not self._pieces:
                    self.pause("")
                    self._first_token_at = at
                if decode_tps and not self._wait.value:  # A live first token has no speed yet.
                    self._wait.show(seconds(self._first_token_at), _TO_START)
                self._pieces.append(text)
                self._reply.add(text)
                ratio = times_reading_speed("".join(self._pieces), len(self._pieces), decode_tps)
                self._show_figures(ratio, decode_tps)
            case Answer():
                self.pause("")
                self._reply.finish()
                self._processor = event.processor or ""
                self._wait.show(seconds(event.first_token_seconds) if event.first_token_seconds else "", _TO_START)
                self._show_figures(event.times_reading_speed, event.decode_tps, is_final=True)

    def wipe(self) -> None:
        self._pieces = []
        self._reply.clear()
        self.remove_class("-checks", "-recording")
        self.query_one(VerticalScroll).anchor()
        self._wait.show("", "")
        self._show_figures(None, None)

    def pause(self, line: str) -> None:
        pause = self.query_one("#pause", Static)
        pause.update(line)
        pause.display = bool(line)

    def show_checks(self, checks: list[Check], last_line: str = "") -> None:
        """Show a list of checks in place of an answer."""
        self.wipe()
        self.pause("")
        self.add_class("-checks")
        lines = [Content.assemble(_MARKS[check.good], " ", sanitize(check.line)) for check in checks]
        parts = (Content("\n").join(lines), Content.styled(sanitize(last_line), "bold"))
        self.query_one("#checks", Static).update(Content("\n\n").join(filter(None, parts)))

    def show_sample(self, sample: Sample) -> None:
        if sample.temperature is not None:
            self._temperatures.append(sample.temperature)
            self._show_details()

    def _show_figures(self, ratio: float | None, decode_tps: float | None, is_final: bool = False) -> None:
        """Show the large figures. An answer with too few words for a reading speed gets its speed in tokens."""
        self._decode_tps = decode_tps
        if ratio is None and decode_tps and is_final:
            self._speed.show(f"{decode_tps:.0f}", "tokens a second")
        else:
            self._speed.show(times(ratio) if ratio else "", "reading speed")
        self._place.show(self._processor if self._pieces else "", "on this device")
        figures = (figure for figure in (self._speed, self._wait, self._place) if figure.value)
        rows = (Content.assemble((each.value, "bold $text-primary"), " ", each.caption) for each in figures)
        self.query_one("#small-figures", Static).update(Content("\n").join(rows), layout=False)
        self._show_details()

    def _show_details(self) -> None:
        """Put the speed and temperature on the border, for engineers. A recording gets no temperature."""
        parts = [f"{self._decode_tps:.1f} tokens a second"] if self._decode_tps else []
        if self._temperatures and not self.has_class("-recording"):
            chart = f" {sparkline(list(self._temperatures), 25, 95)}" if self.size.width > 100 else ""
            parts.append(f"{self._temperatures[-1]:.0f} °C{chart}")
        self.border_subtitle = " · ".join(parts)
