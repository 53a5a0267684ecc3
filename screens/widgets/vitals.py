"""A device's heat, throttling, memory and clocks over the last minutes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from textual.content import Content
from textual.widget import Widget

from workbench.fleet import FleetState
from workbench.text import size

from .cells import MUTED

if TYPE_CHECKING:
    from workbench.device.telemetry import Sample

_THERMAL_STATUSES = ("none", "light", "moderate", "severe", "critical", "emergency", "shutdown")
_BARS = "▁▂▃▄▅▆▇"
"""Without the full block, which would touch the line above."""
_LABEL, _FIGURE = 12, 10


def sparkline(values: Sequence[float | None], low: float, high: float) -> str:
    """Draw values as a row of bars. The scale is fixed, so that noise does not look like news."""
    steps = (None if value is None else (value - low) / (high - low or 1) * len(_BARS) for value in values)
    return "".join(" " if step is None else _BARS[max(0, min(len(_BARS) - 1, int(step)))] for step in steps)


class Vitals(Widget):
    _samples: tuple[Sample, ...] = ()
    _live = False

    def show(self, state: FleetState) -> None:
        if (state.samples, state.ready) == (self._samples, self._live) and self.border_title:
            return
        self._samples, self._live = state.samples, state.ready
        simulated = state.selected and state.selected.simulated
        self.border_title = "Not live" if not state.ready else "Live, simulated" if simulated else "Live"
        battery = state.samples[-1].battery_percent if state.samples else None
        self.border_subtitle = "" if battery is None else f"battery {battery}%"
        self.refresh()

    def render(self) -> Content:
        if not self._samples:
            return Content.styled("Reading…" if self._live else "No readings", "dim")
        latest = self._samples[-1]
        hot = "$text-error" if latest.throttled else "$text-accent"
        rows = (
            self._row("Temperature", "temperature", "{:.0f} °C".format, hot, 25, 95),
            self._row("Throttling", "thermal_status", _THERMAL_STATUSES.__getitem__, hot, 0, 4),
            self._row("Free memory", "memory_available", size, "$text-success", 0, latest.memory_total or 0),
            self._row("CPU clock", "cpu_mhz", "{} MHz".format, "$text-primary", 0, 4500),
            self._row("GPU clock", "gpu_mhz", "{} MHz".format, "$text-secondary", 0, 1200),
        )
        return Content("\n").join(rows)

    def _row(self, label: str, field: str, word: Callable[[Any], str], colour: str, low: int, high: int) -> Content:
        values = [getattr(sample, field) for sample in self._samples]
        name = (label.ljust(_LABEL), MUTED)
        if values[-1] is None:
            return Content.assemble(name, ("not readable", "dim italic"))
        room = max(1, self.size.width - _LABEL - _FIGURE)
        line = sparkline(values[-room:], low, high)
        figure = (word(values[-1]).ljust(_FIGURE), "bold" if self._live else "dim")
        return Content.assemble(name, figure, (line, colour if self._live else "dim"))
