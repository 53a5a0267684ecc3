"""What can be wrong with a run that ended well: the model ran somewhere else, or it wrote nonsense."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.artifacts.kinds import Gguf
from workbench.diagnosis.garble import garbled
from workbench.diagnosis.placement import NEXT_TO_NOTHING
from workbench.findings import Finding, Remedy, Severity, worst_first
from workbench.planning.plan import Plan
from workbench.running.failure import as_warning, in_logs
from workbench.runtimes.events import Outcome, Shares
from workbench.setups.setup import Backend

_MOST = 0.5
_QUOTED = 120
_ENOUGH_TO_DRAFT = 32
"""In a shorter answer, a working draft model may never have been sure enough to propose a token."""


def reviewed(outcome: Outcome, log: Sequence[str]) -> Outcome:
    """Add findings to a run that ended well, if it fell back to the CPU or wrote nonsense.

    The log is read only to explain a fallback: lines that look alarming do not fail a run that worked.
    """
    plan = outcome.plan
    found = _fallback(plan, outcome.placement, log)
    if reason := garbled(outcome.text):
        found.append(_gibberish(plan, reason, outcome.text))
    if plan.draft_model and outcome.drafted_tokens == 0 and (outcome.generated_tokens or 0) >= _ENOUGH_TO_DRAFT:
        found.append(_idle_draft(plan))
    settled = {finding.cause for finding in found} | ({"cpu-fallback"} if outcome.placement else set())
    foreseen = [finding for finding in plan.findings if finding.cause not in settled]
    return replace(outcome, findings=tuple(worst_first([*found, *foreseen])))


def on_cpu(plan: Plan) -> Remedy | None:
    return None if plan.backend is Backend.CPU else Remedy("Use the CPU", replace(plan.setup, backend=Backend.CPU))


def _fallback(plan: Plan, placement: Shares | None, log: Sequence[str]) -> list[Finding]:
    if plan.backend is Backend.CPU:
        return []
    name = "NPU" if plan.backend is Backend.NPU else "GPU"
    if placement is None:
        told = [finding for finding in in_logs(log) if finding.cause == "cpu-fallback"]
        title = f"The log does not prove that the model ran on the {name}"
        unproved = Finding("cpu-fallback", Severity.NOTE, title, ("It has no buffer sizes that Workbench knows.",))
        return told or [unproved]

    share = placement.npu if plan.backend is Backend.NPU else placement.gpu
    reached = share / _movable_share(plan)
    by_choice = plan.runtime and any(flag in plan.setup.args for flag in plan.runtime.placement_flags)
    if reached >= _MOST or (by_choice and share):
        return []
    foreseen = next((finding for finding in plan.findings if finding.cause == "cpu-fallback"), None)
    finding = Finding(
        "cpu-fallback",
        Severity.WARNING,
        f"Only {share:.0%} of the model ran on the {name}",
        (f"The runtime's buffers hold the weights as {placement}.", *([foreseen.title] if foreseen else [])),
        foreseen.fix if foreseen else f"Use a Q4_0 or Q8_0 model, and a build that has the {plan.backend} backend.",
    )
    if reached >= NEXT_TO_NOTHING:
        return [finding]
    title = f"The model ran on the {placement.largest.upper()}, not on the {name}"
    reasons = [reason for reason in in_logs(log) if reason.cause != finding.cause]
    found = [*reasons, replace(finding, severity=Severity.ERROR, title=title)]
    return list(map(as_warning, found)) if plan.setup.backend is Backend.AUTO or by_choice else found


def _movable_share(plan: Plan) -> float:
    """The share of the weights that an accelerator can take. Embedding tables always stay on the CPU."""
    tensors = plan.artifact.tensors if isinstance(plan.artifact, Gguf) else ()
    total = sum(tensor.size for tensor in tensors)
    movable = sum(tensor.size for tensor in tensors if "token_embd" not in tensor.name)
    return movable / total if movable else 1.0


def _idle_draft(plan: Plan) -> Finding:
    return Finding(
        "runtime-arguments",
        Severity.WARNING,
        "The draft model took memory, but proposed no tokens",
        ("The runtime reported no drafted tokens for this answer.",),
        "Use a smaller model of the same family, with the same vocabulary. Or leave the draft model out.",
        remedy=Remedy("Leave the draft model out", replace(plan.setup, draft_model=None)),
    )


def _gibberish(plan: Plan, reason: str, text: str) -> Finding:
    if plan.backend is Backend.CPU:
        fix = "The model file may be damaged or badly converted. Try another, or a higher temperature."
    else:
        fix = "Compare a known answer with the CPU's: `workbench run --check`. Then try another backend."
    title, evidence = f"The answer {reason}", (repr(text[:_QUOTED]),)
    return Finding("garbled-output", Severity.WARNING, title, evidence, fix, remedy=on_cpu(plan))
