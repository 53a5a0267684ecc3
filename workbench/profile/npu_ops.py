"""Reads the time of each NPU op from the lines that ggml's Hexagon backend prints with GGML_HEXAGON_PROFILE set.

    ggml-hex: HTP0 profile-op OP|names|dims|types|strides|kernel|usec N cycles N start N mhz N

Older builds have no kernel, start or mhz, and the oldest part the fields with " : ".
"""

import re
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum

from workbench.errors import BadInput
from workbench.text import sanitize

MOST_OPS = 20_000_000
MOST_KINDS = 500_000
"""Of ops that differ in name, shape or type. A long answer from a large model has some tens of thousands."""

_BATCH = "OPBATCH"
_NAME = re.compile(r"[A-Z][A-Z\d_+]{0,199}")
_LAYER_OF_WEIGHT = re.compile(r"\bblk\.(\d{1,4})\.")
_LAYER_OF_RESULT = re.compile(r"(?:-|_l)(\d{1,4})\b")
_SECOND_DIMENSION = re.compile(r"\d+:(\d{1,9})")
_LONGEST_FIELDS = 4096


class Phase(StrEnum):
    PREFILL = "prefill"
    DECODE = "decode"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Op:
    """One node of the model's graph, at one shape. It runs again in each pass through the model."""

    session: str
    name: str
    tensors: str
    shape: str
    types: str
    unit: str | None
    """"HMX" for the matrix unit, "HVX" for the vector unit, or None where the line does not say."""
    layer: int | None
    tokens: int
    """How many tokens it works on, which only a multiplication by a weight shows. Otherwise 0."""

    @property
    def is_batch(self) -> bool:
        """A batch's time covers the ops that follow it, so it is never added to theirs."""
        return self.name == _BATCH


@dataclass
class Timeline:
    """Every op and batch in the order of the log, in columns, to keep millions of them small."""

    ops: list[Op] = field(default_factory=list)
    microseconds: "array[int]" = field(default_factory=lambda: array("I"))
    start_cycles: "array[int]" = field(default_factory=lambda: array("I"))
    """The low 32 bits of the NPU's cycle counter, or 0 where the line has none."""
    cycles: "array[int]" = field(default_factory=lambda: array("Q"))


@dataclass
class Cost:
    count: int = 0
    microseconds: int = 0


@dataclass
class PhaseCosts:
    passes: int = 0
    tokens: int = 0
    ops: defaultdict[Op, Cost] = field(default_factory=lambda: defaultdict(Cost))

    @property
    def microseconds(self) -> int:
        return sum(cost.microseconds for cost in self.ops.values())


class OpReader:
    """Collects the profile lines among those that it is fed."""

    def __init__(self) -> None:
        self.timeline = Timeline()
        self.unreadable = 0
        """Profile lines that were cut short, or mixed with other output."""
        self._known: dict[tuple[bytes, bytes], Op | None] = {}

    def feed(self, lines: list[bytes]) -> None:
        timeline, known = self.timeline, self._known
        for line in lines:
            prefix, found, rest = line.partition(b"profile-op ")
            if not found:
                continue
            fields, _, timing = rest.partition(b"usec ")
            key = (prefix[-16:].rstrip().rpartition(b" ")[2], fields)
            op = known.get(key) or self._learn(key)
            words = timing.split()
            try:
                microseconds, cycles = int(words[0]), int(words[2])
                start = int(words[4]) if len(words) > 4 and words[3] == b"start" else 0
            except (IndexError, ValueError):
                op = None
            if op is None or not (0 <= microseconds < 2**32 and 0 <= cycles < 2**64):
                self.unreadable += 1
                continue
            timeline.ops.append(op)
            timeline.microseconds.append(microseconds)
            timeline.cycles.append(cycles)
            timeline.start_cycles.append(start % 2**32)
        if len(timeline.ops) > MOST_OPS or len(known) > MOST_KINDS:
            raise BadInput(
                f"The profile is over the limit of {MOST_OPS:,} ops, or of {MOST_KINDS:,} different ones",
                "Profile a shorter answer.",
            )

    def _learn(self, key: tuple[bytes, bytes]) -> Op | None:
        if len(key[1]) > _LONGEST_FIELDS:
            return None
        session, fields = (sanitize(part.decode(errors="replace")) for part in key)
        op = self._known[key] = _parse(session if session.startswith("HTP") else "HTP0", fields)
        return op


def _parse(session: str, text: str) -> Op | None:
    parts = text.split("|") if "|" in text else text.replace(": ", " : ", 1).split(" : ")
    if len(parts) < 5 or not _NAME.fullmatch(parts[0].strip()):
        return None
    name, tensors, shape, types, *rest = (part.strip() for part in parts)
    layer = _LAYER_OF_WEIGHT.search(tensors) or _LAYER_OF_RESULT.search(tensors.rpartition("->")[2])
    # Attention multiplies too, but by the cache. MUL_MAT_ID's second dimension counts experts.
    by_weight = name.startswith("MUL_MAT") and "_ID" not in name and "cache_" not in tensors
    tokens = _SECOND_DIMENSION.search(shape.rpartition("->")[2]) if by_weight else None
    unit = next((part[:3].upper() for part in rest if part.startswith(("hmx", "hvx"))), None)
    if unit is None and any("nhvx " in part and not part.startswith("unknown") for part in rest):
        unit = "HVX"
    return Op(session, name, tensors, shape, types, unit, layer and int(layer[1]), int(tokens[1]) if tokens else 0)


@dataclass
class _Pass:
    """One trip through the model's layers, on one session."""

    ops: list[tuple[Op, int]] = field(default_factory=list)
    layer: int = -1
    tokens: int = 0


def costs_by_phase(timeline: Timeline) -> dict[Phase, PhaseCosts]:
    """Add up each op's time, with prefill apart from decode.

    A whole pass is prefill if any of it works on several tokens. Op by op that cannot be told: the end of a prefill
    works on the last token alone.
    """
    phases = {phase: PhaseCosts() for phase in Phase}
    current: dict[str, _Pass] = {}

    def end_pass(session: str) -> None:
        done = current[session]
        costs = phases[Phase.PREFILL if done.tokens > 1 else Phase.DECODE if done.tokens else Phase.UNKNOWN]
        # Sessions share out the layers of one pass, so only the first one counts passes.
        if done.ops and session == next(iter(current)):
            costs.passes += 1
            costs.tokens += done.tokens
        for op, microseconds in done.ops:
            cost = costs.ops[op]
            cost.count += 1
            cost.microseconds += microseconds
        current[session] = _Pass()

    for op, microseconds in zip(timeline.ops, timeline.microseconds, strict=True):
        if op.is_batch:
            continue
        this = current.get(op.session) or current.setdefault(op.session, _Pass())
        if op.layer is not None:
            if op.layer < this.layer:
                end_pass(op.session)
                this = current[op.session]
            this.layer = op.layer
        this.ops.append((op, microseconds))
        if op.tokens > this.tokens:
            this.tokens = op.tokens
        if op.tokens and op.layer is None:  # The output layer.
            end_pass(op.session)
    for session in current:
        end_pass(session)
    return {phase: costs for phase, costs in phases.items() if costs.ops}
