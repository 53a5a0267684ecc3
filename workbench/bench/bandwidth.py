"""Effective memory bandwidth: each token reads the weights once, so speed times size is bytes a second."""

from workbench.artifacts.kinds import Gguf
from workbench.planning.plan import Plan
from workbench.text import size

_LOOKED_UP = ("token_embd.weight", "per_layer_token_embd.weight")
"""A token reads one row of these."""


def bytes_per_token(plan: Plan) -> int | None:
    """None where a token does not read each weight once: with a draft model, or a mixture of experts."""
    model = plan.artifact
    if model is None or plan.draft_model:
        return None
    if not isinstance(model, Gguf):
        if plan.uses_qnn:
            # Graphs for prompts and for single tokens share the files, in parts that no header gives.
            return None
        model = model.weights
    if model is None or any("_exps" in tensor.name for tensor in model.tensors):
        return None
    # Without an output matrix, the embedding table serves as one and is read whole.
    skipped = _LOOKED_UP if model.has_tensor("output.weight") else _LOOKED_UP[1:]
    return sum(tensor.size for tensor in model.tensors if tensor.name not in skipped) or None


def meaning(weights: int, decode_tps: float) -> str:
    return (
        f"Each token reads {size(weights)} of weights, so {decode_tps:.1f} tokens a second moves "
        f"{size(weights * decode_tps)}/s. The CPU, GPU and NPU share one memory: when two of them reach about "
        "the same figure, that memory is the likely limit, and only a smaller model or quantisation will "
        "decode faster. Prefill is limited by compute instead, and is where an accelerator gains most."
    )
