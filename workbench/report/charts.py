"""The speeds in a report: the latest measurement, and past ones as bars."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.bench.chart import Metric, build_of, latest_groups, settings_of, speed_of, subject_of
from workbench.bench.records import UNKNOWN_DEVICE, Run, model_of, processor_of
from workbench.inventory.facts import Facts
from workbench.running.figures import speed
from workbench.setups.setup import Setup
from workbench.text import counted, duration, size

_TITLES: dict[Metric, str] = {"decode": "Writing the answer", "prefill": "Reading the prompt"}


@dataclass(frozen=True)
class Bar:
    settings: str
    build: str
    speed: float
    """The median, in tokens a second."""
    share: float
    """Of the chart's longest bar."""
    runs: int
    colour: str
    """"npu", "gpu" or "cpu"; "faulty" for runs that were garbled, throttled or fell back."""


@dataclass(frozen=True)
class Chart:
    title: str
    groups: dict[str, list[Bar]]
    """By model and runtime, fastest first."""


@dataclass(frozen=True)
class Headline:
    """The latest measurement."""

    figures: dict[str, str]
    """By label."""
    subject: str
    conditions: str


def own_runs(runs: Sequence[Run], facts: Facts, setup: Setup | None = None) -> list[Run]:
    """Pick a device's runs, and only the setup's if there is one. History knows a device by its model and chip."""
    names = (model_of(facts), facts.model.value or UNKNOWN_DEVICE)  # The second is version 0.1's.
    return [
        run
        for run in runs
        if run.device in names
        and run.soc == facts.soc.value
        and (setup is None or (run.setup, run.model) == (setup.name, setup.model_name))
    ]


def headline(runs: Sequence[Run]) -> Headline | None:
    """Describe the latest bench of the files that ran last, or if those have none, the latest run."""
    if not runs:
        return None
    benches = (run for run in reversed(runs) if run.kind == "bench" and run.fingerprint == runs[-1].fingerprint)
    run = next(benches, runs[-1])
    figures = {
        "Writing the answer": speed(run.decode_tps),
        "Reading the prompt": speed(run.prefill_tps),
        "First token": duration(run.first_token_seconds) if run.first_token_seconds else "",
        "Peak RAM": size(run.peak_memory) if run.peak_memory else "",
    }
    how = f"Median of {counted(run.repeats, 'run')}" if run.repeats > 1 else "One run"
    conditions = (f"{how} on {run.time:%Y-%m-%d}", run.workload_text, f"{run.runtime} {build_of(run)}".strip())
    return Headline(
        {label: text for label, text in figures.items() if text},
        f"{run.model_text} · {settings_of(run)}",
        " · ".join(filter(None, conditions)),
    )


def charts(runs: Sequence[Run]) -> list[Chart]:
    return [chart for metric in _TITLES if (chart := _chart(runs, metric)).groups]


def _chart(runs: Sequence[Run], metric: Metric) -> Chart:
    medians = [(speed_of(same, metric), same) for same in latest_groups(runs, metric)[0]]
    medians.sort(key=lambda pair: -pair[0])
    groups: dict[str, list[Bar]] = {}
    for median, same in medians:
        run = same[0]
        colour = "faulty" if run.faults else processor_of(run.backend)
        runs_counted = sum(each.repeats for each in same)
        bar = Bar(settings_of(run), build_of(run), median, median / (medians[0][0] or 1), runs_counted, colour)
        groups.setdefault(" · ".join(filter(None, (subject_of(run), run.workload_text))), []).append(bar)
    return Chart(_TITLES[metric], groups)
