"""The form for a bench of several combinations, or one with a label or a baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Checkbox, Input, Label, Static

from workbench.bench.combinations import combinations
from workbench.bench.measure import Batch
from workbench.bench.records import Run
from workbench.bench.saved_results import read_results
from workbench.bench.workload import LONGEST_PROMPT_TOKENS, Workload, read_count, read_counts
from workbench.errors import BadInput
from workbench.setups.setup import Setup
from workbench.text import sanitize

from .dialogs import Dialog

_FIELDS = {
    "label": ("Label", "a name to compare it by, such as before"),
    "setups": ("Other setups", "saved ones, to run beside this one"),
    "runtime": ("Runtimes", "old/pkg, new/pkg"),
    "model": ("Models", "q4_0.gguf, q8_0.gguf"),
    "backend": ("Backends", "npu, opencl, vulkan, cpu"),
    "threads": ("Threads", "4, 6, 8"),
    "prompt_tokens": ("Prompt tokens", "128, 512, 2048"),
    "tokens": ("Answer tokens", str(Workload.tokens)),
    "repeats": ("Runs of each", str(Workload.repeats)),
    "baseline": ("Baseline", "a file from bench --json, to check against"),
}


@dataclass(frozen=True)
class SweepRequest:
    setups: list[Setup]
    workloads: list[Workload]
    batch: Batch
    baseline: list[Run] | None = None
    every_device: bool = False


class SweepForm(Dialog[SweepRequest]):
    AUTO_FOCUS = "#label"

    def __init__(self, setup: Setup, typed: dict[str, str]) -> None:
        """Start the form from `typed`, which holds what was last entered and is kept up to date."""
        super().__init__(f"Sweep: {setup.label}")
        self._setup, self._typed = setup, typed

    def compose(self) -> ComposeResult:
        with self.box("enter Start · tab Next · esc Close"):
            yield Static("Every combination runs, by turns. An empty field changes nothing.", id="about")
            with VerticalScroll(can_focus=False):
                for key, (label, example) in _FIELDS.items():
                    with Horizontal(classes="row"):
                        yield Label(label)
                        yield Input(self._typed.get(key, ""), placeholder=example, compact=True, id=key)
                yield _Tick("On every usable device at once", compact=True)
            yield Static(id="problem")
            yield self.buttons("Start")

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_accept(self) -> None:
        self._typed.update({key: self.query_one(f"#{key}", Input).value.strip() for key in _FIELDS})
        try:
            self.dismiss(self._request(self._typed))
        except (BadInput, OSError) as error:
            problem = error if isinstance(error, BadInput) else BadInput.from_os_error(error)
            self.query_one("#problem", Static).update(Content(sanitize(f"✗ {problem.title}. {problem.remedy}")))

    def _request(self, typed: Mapping[str, str]) -> SweepRequest:
        def listed(key: str) -> list[str]:
            return [word.strip() for word in typed[key].split(",") if word.strip()]

        choices: dict[str, list[str] | list[int]] = {key: listed(key) for key in ("runtime", "model", "backend")}
        choices["threads"] = read_counts(typed["threads"], "Threads", 1024) if typed["threads"] else []
        named = [self._setup, *map(self.app.session.setups.open, listed("setups"))]
        workload = Workload(
            repeats=read_count(typed["repeats"] or str(Workload.repeats), "Runs of each", 1000),
            tokens=read_count(typed["tokens"] or str(Workload.tokens), "Answer tokens", 10**6),
        )
        lengths = typed["prompt_tokens"] and read_counts(typed["prompt_tokens"], "Prompt tokens", LONGEST_PROMPT_TOKENS)
        return SweepRequest(
            [Setup(**fields) for fields in combinations([vars(setup) for setup in named], choices)],
            [replace(workload, prompt_tokens=length) for length in lengths or ()] or [workload],
            Batch(label=typed["label"] or None),
            read_results(typed["baseline"]) if typed["baseline"] else None,
            self.query_one(Checkbox).value,
        )


class _Tick(Checkbox):
    """Textual's own box holds an X whether or not it is ticked, and only the colour differs."""

    BUTTON_INNER = " "

    def on_checkbox_changed(self) -> None:
        self.BUTTON_INNER = "✓" if self.value else " "
        self.refresh()
