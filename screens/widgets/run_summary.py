"""The Launch page's heading: the setup as it was planned, and the figures of the latest run."""

from textual.content import Content
from textual.widgets import Static

from workbench.device.telemetry import Sample
from workbench.errors import WorkbenchError
from workbench.planning.plan import Plan
from workbench.runtimes.events import Event, Loaded, Outcome, Sampled, Shares, Token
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
            self.update(Content.styled("There is no setup yet. Press e to pick a runtime and a model.", MUTED))
        elif isinstance(plan, Plan):
            weights = f" ({size(plan.model_bytes)})" if plan.model_bytes else ""
            backend = f"{plan.backend}. {plan.why}" if plan.why else plan.backend
            self.update(_rows(("model", f"{setup.model_name}{weights} on {plan.runtime}"), ("backend", backend)))
        else:
            state = ("✗", f"{plan.title}. {plan.remedy}") if plan else ("backend", setup.backend)
            self.update(_rows(("model", setup.model_name), state))


class Figures(Static):
    """Filled in as a run goes on. What is not known is a dash."""

    _NAMES = ("first token", "prefill", "decode", "memory", "heat", "ran on")

    def on_mount(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._values: dict[str, str] = {}
        self._show({})

    def hear(self, event: Event) -> None:
        match event:
            case Token():
                first = {} if "first token" in self._values else {"first token": duration(event.at)}
                self._show(first | {"decode": _speed(event.decode_tps)})
            case Loaded(placement):
                self._show({"ran on": _place(placement)})
            case Sampled(Sample(rss=memory, temperature=heat)):
                self._show(_vitals(memory, heat))

    def conclude(self, outcome: Outcome) -> None:
        first = duration(outcome.first_token_seconds) if outcome.first_token_seconds is not None else ""
        speeds = {"first token": first, "prefill": _speed(outcome.prefill_tps), "decode": _speed(outcome.decode_tps)}
        self._show(speeds | _vitals(outcome.peak_memory, outcome.temperature) | {"ran on": _place(outcome.placement)})

    def _show(self, changes: dict[str, str]) -> None:
        self._values |= {name: value for name, value in changes.items() if value}
        values = [self._values.get(name, "–") for name in self._NAMES]
        widths = [max(len(name), len(value), 6) + 3 for name, value in zip(self._NAMES, values, strict=True)]
        names, figures = ("".join(map(str.ljust, row, widths)).rstrip() for row in (self._NAMES, values))
        self.update(Content.assemble((names, MUTED), "\n", (figures, "bold")))


def _speed(tokens_a_second: float | None) -> str:
    return f"{tokens_a_second:.1f} tok/s" if tokens_a_second else ""


def _place(placement: Shares | None) -> str:
    return str(placement or "")


def _vitals(memory: int | None, heat: float | None) -> dict[str, str]:
    return {"memory": size(memory) if memory else "", "heat": f"{heat:.0f} °C" if heat else ""}
