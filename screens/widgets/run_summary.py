"""The Launch page's heading: the setup as it was planned, and the figures of the latest run."""

from textual.content import Content
from textual.widgets import Static

from workbench.errors import WorkbenchError
from workbench.planning.plan import Plan
from workbench.running.figures import run_figures, speed, temperature
from workbench.runtimes.events import Event, Loaded, Outcome, Sampled, Token
from workbench.setups.setup import Setup
from workbench.text import duration, sanitize, size

from .cells import MUTED


def _rows(*rows: tuple[str, str]) -> Content:
    return Content("\n").join(Content.assemble((f"{label:9}", MUTED), sanitize(text)) for label, text in rows)


class SetupSummary(Static):
    def show(self, setup: Setup | None, plan: Plan | WorkbenchError | None) -> None:
        self.border_title = Content(sanitize(f"Setup: {setup.label}" if setup else "Setup"))
        if setup is None and isinstance(plan, WorkbenchError):
            self.update(Content.styled(sanitize(f"✗ {plan.title}\n{plan.remedy}"), "$text-error"))
        elif setup is None:
            self.update(
                Content.styled(
                    "There is no setup yet. Press Enter to pick a model, or e to name your own files.", MUTED
                )
            )
        elif isinstance(plan, Plan):
            weights = f" ({size(plan.model_bytes)})" if plan.model_bytes else ""
            backend = f"{plan.backend.place.removeprefix('the ')}. {plan.why}"
            self.update(_rows(("model", f"{setup.model_name}{weights} on {plan.runtime}"), ("backend", backend)))
        else:
            state = ("✗", f"{plan.title}. {plan.remedy}") if plan else ("backend", setup.backend)
            self.update(_rows(("model", setup.model_name), state))


class Figures(Static):
    """Shows a run's figures as they arrive. What is not known is a dash."""

    _NAMES = ("ran on", "first token", "prefill", "decode", "peak RAM", "temperature")

    def on_mount(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._values: dict[str, str] = {}
        self._show({})

    def hear(self, event: Event) -> None:
        match event:
            case Token():
                first = {} if "first token" in self._values else {"first token": duration(event.at)}
                self._show(first | {"decode": speed(event.decode_tps)})
            case Loaded(placement):
                self._show({"ran on": str(placement or "")})
            case Sampled(sample):
                memory = size(sample.peak_rss) if sample.peak_rss else ""
                self._show({"peak RAM": memory, "temperature": temperature(sample.temperature, sample.throttled)})

    def conclude(self, outcome: Outcome) -> None:
        self._show(run_figures(outcome))

    def _show(self, changes: dict[str, str]) -> None:
        self._values |= {name: value for name, value in changes.items() if value}
        values = [self._values.get(name, "–") for name in self._NAMES]
        widths = [max(len(name), len(value)) + 2 for name, value in zip(self._NAMES, values, strict=True)]
        names, figures = ("".join(map(str.ljust, row, widths)).rstrip() for row in (self._NAMES, values))
        self.update(Content.assemble((names, MUTED), "\n", (figures, "bold")), layout=False)
