"""A profile, read from a runtime's log, and the totals that are shown of it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from workbench.errors import BadInput
from workbench.job import Job
from workbench.logs.files import read_chunks
from workbench.profile.npu_ops import Cost, Op, OpReader, Phase, PhaseCosts, Timeline, costs_by_phase
from workbench.profile.splits import Graph, SplitReader
from workbench.text import sanitize

_PHASE_TIME = re.compile(rb"(prompt)? eval time = +(\d{1,12}\.\d{1,6}) ms")

Key = TypeVar("Key")


@dataclass(frozen=True)
class Profile:
    name: str
    timeline: Timeline
    phases: dict[Phase, PhaseCosts]
    """Empty if nothing ran on the NPU."""
    graphs: dict[Phase, Graph]
    """Empty if the log has nothing from the scheduler."""
    elapsed: dict[Phase, int]
    """The microseconds that each phase took in all, as the runtime reports them."""
    unreadable_lines: int

    def totals(self, key: Callable[[Op], Key], phase: Phase | None = None) -> dict[Key, Cost]:
        """Add up the ops that have the same key, in one phase or in all. The costliest come first."""
        totals: defaultdict[Key, Cost] = defaultdict(Cost)
        for costs in (costs for each, costs in self.phases.items() if phase in (None, each)):
            for op, cost in costs.ops.items():
                total = totals[key(op)]
                total.count += cost.count
                total.microseconds += cost.microseconds
        return dict(sorted(totals.items(), key=lambda item: -item[1].microseconds))


def parse(chunks: Iterable[bytes], name: str) -> Profile:
    """Read a profile from a log, given in whole lines. Raises BadInput if it holds none."""
    ops, splits = OpReader(), SplitReader()
    elapsed: defaultdict[Phase, int] = defaultdict(int)
    for chunk in chunks:
        lines = chunk.split(b"\n")
        ops.feed(lines)
        if b"#" in chunk or b"reserving" in chunk:
            splits.feed(lines)
        for prompt, milliseconds in _PHASE_TIME.findall(chunk) if b"eval time" in chunk else ():
            elapsed[Phase.PREFILL if prompt else Phase.DECODE] += round(float(milliseconds) * 1000)
    profile = Profile(name, ops.timeline, costs_by_phase(ops.timeline), splits.graphs(), dict(elapsed), ops.unreadable)
    if not profile.phases and not profile.graphs:
        raise BadInput(
            f"{name} has no profile lines",
            "Run `workbench profile SETUP`, or llama.cpp with GGML_HEXAGON_PROFILE=1 GGML_SCHED_DEBUG=2 and -v.",
        )
    return profile


def read_profile(path: Path | str, job: Job) -> Profile:
    """Read a saved log, or standard input for "-"."""
    return parse(read_chunks(path, job), "Standard input" if str(path) == "-" else sanitize(Path(path).name))


@dataclass(frozen=True)
class Change:
    """One op's microseconds for each token, in two profiles. 0 means that it did not run on the NPU."""

    phase: Phase
    op: str
    before_us: float
    after_us: float


def changes(before: Profile, after: Profile) -> list[Change]:
    """Compare the phases that both profiles have, op by op. In each phase the largest change comes first."""
    found = []
    for phase in (Phase.PREFILL, Phase.DECODE):
        old, new = _per_token(before, phase), _per_token(after, phase)
        if old and new:
            rows = [Change(phase, op, old.get(op, 0), new.get(op, 0)) for op in old | new]
            found += sorted(rows, key=lambda row: -abs(row.after_us - row.before_us))
    return found


def _per_token(profile: Profile, phase: Phase) -> dict[str, float]:
    tokens = profile.phases[phase].tokens if phase in profile.phases else 0
    totals = profile.totals(lambda op: op.name, phase) if tokens else {}
    return {name: cost.microseconds / tokens for name, cost in totals.items()}


def to_json(profile: Profile, before: Profile | None = None) -> dict[str, Any]:
    """Return what `profile --json` prints."""

    def rows(keys: tuple[str, ...], key: Callable[[Op], tuple[object, ...]], phase: Phase | None) -> list[object]:
        return [
            dict(zip(keys, values, strict=True)) | {"count": cost.count, "total_us": cost.microseconds}
            for values, cost in profile.totals(key, phase).items()
        ]

    record: dict[str, Any] = {
        "ops": rows(("op",), lambda op: (op.name,), None),
        "phases": {
            str(phase): {
                "passes": costs.passes,
                "tokens": costs.tokens,
                "total_us": costs.microseconds,
                "elapsed_us": profile.elapsed.get(phase),
                "ops": rows(("op",), lambda op: (op.name,), phase),
                "layers": rows(("layer",), lambda op: (op.layer,), phase),
                "shapes": rows(("op", "shape", "types"), lambda op: (op.name, op.shape, op.types), phase),
                "units": rows(("unit",), lambda op: (op.unit,), phase),
            }
            for phase, costs in profile.phases.items()
        },
        "graphs": {
            str(phase): {
                "splits": dict(graph.splits),
                "ops": dict(graph.ops),
                "copied_bytes": graph.copied_bytes,
                "cpu_ops": [
                    {"op": op, "count": count, "layers": sorted(graph.cpu_layers.get(op, ()))}
                    for op, count in graph.cpu_ops.most_common()
                ],
            }
            for phase, graph in profile.graphs.items()
        },
        "unreadable_lines": profile.unreadable_lines,
    }
    if before:
        record["against"] = to_json(before)
        record["changes"] = [
            {"phase": row.phase, "op": row.op, "before_us": row.before_us, "after_us": row.after_us}
            for row in changes(before, profile)
        ]
    return record
