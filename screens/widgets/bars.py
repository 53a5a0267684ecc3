"""The one-line bars of the frame."""

from __future__ import annotations

from collections.abc import Mapping

from textual.content import Content
from textual.events import Click
from textual.reactive import reactive
from textual.style import Style
from textual.timer import Timer
from textual.widget import Widget

from workbench.fleet import FleetState
from workbench.text import sanitize, size

from ..page import Styled
from ..tasks import Task

_FIGURES_WIDTH = len("  76.3 MB of 162 MB · 40.0 MB/s · 22.1 s left  ")


class Bar(Styled, Widget):
    """A line of text whose parts run the frame's actions when they are clicked."""

    ALLOW_SELECT = False

    @staticmethod
    def clickable(content: Content, action: str) -> Content:
        return content.stylize(Style.from_meta({"action": action}))

    @classmethod
    def hint(cls, key: str, label: str, action: str) -> Content:
        return cls.clickable(Content.assemble(" ", (key, "bold $text-accent"), f" {label} "), action)

    async def on_click(self, click: Click) -> None:
        if action := click.style.meta.get("action"):
            await self.app.run_action(action, self.screen)


class TopBar(Bar):
    current = reactive("")
    status: reactive[tuple[tuple[str, str], ...]] = reactive(())

    def __init__(self, pages: Mapping[str, str]) -> None:
        super().__init__()
        self._pages = pages

    def on_mount(self) -> None:
        self.watch(self.app, "state", lambda state: setattr(self, "status", tuple(self._status(state))))

    def render(self) -> Content:
        left = Content.styled(" Workbench  ", "bold $text-primary") if self.size.width >= 120 else Content()
        for number, (name, title) in enumerate(self._pages.items(), 1):
            tab = Content.assemble(" ", (str(number), "bold $text-accent"), f" {title} ")
            if name == self.current:
                tab = tab.stylize("bold on $primary 25%")
            left += self.clickable(tab, f"show('{name}')")
        left += " "
        room = self.size.width - left.cell_length - 1
        right = Content()
        for text, style in self.status:
            longer = Content.assemble(right, (" · ", "dim") if right else "", (text, style))
            if longer.cell_length > room and right:
                break
            right = longer.truncate(room, ellipsis=True)
        return left + " " * (room - right.cell_length) + self.clickable(right, "next_device")

    def _status(self, state: FleetState) -> list[tuple[str, str]]:
        """Return the status's parts with their styles. The most needed come first: a narrow terminal drops the last."""
        parts = [("SIMULATED", "bold $text-warning")] if self.app.session.simulate else []
        if (selected := state.selected) is None:
            return [*parts, ("no device" if state.listed else "looking…", "dim")]
        facts = state.inventory.facts if state.inventory else None
        name = (
            sanitize((facts and (facts.soc.value or facts.model.value)) or selected.model or selected.serial),
            "bold",
        )
        if not selected.ready:
            return [(f"✗ {selected.state}", "bold $text-error"), *parts, name]
        latest = state.samples[-1] if state.samples else None
        figures = (
            facts and facts.htp_arch.value,
            latest and latest.temperature and f"{latest.temperature:.0f} °C",
            latest and latest.memory_available and f"{size(latest.memory_available)} free",
        )
        return [*parts, name, *((figure, "") for figure in figures if isinstance(figure, str))]


class ActivityBar(Bar):
    """The progress of long work. It takes no room, and no time, when there is none."""

    _task_shown: Task | None = None
    _timer: Timer | None = None
    _ticks = 0

    def follow(self, task: Task | None) -> None:
        self._task_shown = task
        self.display = task is not None
        if task and not self._timer:
            self._timer = self.set_interval(0.1, self._tick)
        elif self._timer and not task:
            self._timer.stop()
            self._timer = None

    def render(self) -> Content:
        if self._task_shown is None:
            return Content()
        progress = self._task_shown.job.progress
        spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"[self._ticks % 10]
        text = Content.assemble(
            (f" {spinner} ", "$text-primary"), (sanitize(self._task_shown.title or ""), "bold"), "  "
        )
        cancel = self.hint("esc", "Cancel", "back")
        room = self.size.width - cancel.cell_length
        if progress.total:
            # The bar gives way to the figures, which end with the time left.
            width = max(0, min(self.size.width // 8, room - text.cell_length - _FIGURES_WIDTH))
            filled = width * progress.done // progress.total
            bar = (("━" * filled, "$text-primary"), ("━" * (width - filled), "$foreground 20%"))
            text += Content.assemble(*bar, f"  {progress.figures}  ")
        if progress.label != self._task_shown.title:
            text += Content.styled(sanitize(progress.label), "dim")
        return text.truncate(room, ellipsis=True, pad=True) + cancel

    def _tick(self) -> None:
        self._ticks += 1
        self.refresh()
