"""This device's past speeds, as bars."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.bench.chart import Metric, build_of, latest_groups, settings_of, speed_of, subject_of
from workbench.bench.records import Run, processor_of
from workbench.inventory.facts import Facts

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


def charts(runs: Sequence[Run], facts: Facts) -> list[Chart]:
    """History holds no serial numbers, so a device's runs are those of its model and chip."""
    own = [run for run in runs if run.soc == facts.soc.value and facts.model.value in (None, run.device)]
    return [chart for metric in _TITLES if (chart := _chart(own, metric)).groups]


def _chart(runs: Sequence[Run], metric: Metric) -> Chart:
    medians = [(speed_of(same, metric), same) for same in latest_groups(runs, metric)[0]]
    medians.sort(key=lambda pair: -pair[0])
    groups: dict[str, list[Bar]] = {}
    for speed, same in medians:
        run = same[0]
        colour = "faulty" if run.faults else processor_of(run.backend)
        bar = Bar(settings_of(run), build_of(run), speed, speed / medians[0][0], len(same), colour)
        groups.setdefault(" · ".join(filter(None, (subject_of(run), run.workload_text))), []).append(bar)
    return Chart(_TITLES[metric], groups)
