"""What a model's weights mean for its speed. Each token reads them once, so speed times size is bandwidth."""

from workbench.artifacts.kinds import Gguf
from workbench.planning.plan import Plan

_LOOKED_UP = ("token_embd.weight", "per_layer_token_embd.weight")
"""A token reads only one row of these."""


def bytes_per_token(plan: Plan) -> int | None:
    """Return the bytes of weights that one token reads. None for a draft model or a mixture of experts."""
    weights = _weights(plan)
    if weights is None or plan.draft_model or any("_exps" in tensor.name for tensor in weights.tensors):
        return None
    # Without an output matrix, the embedding table serves as one and is read whole.
    skipped = _LOOKED_UP if weights.has_tensor("output.weight") else _LOOKED_UP[1:]
    return sum(tensor.size for tensor in weights.tensors if tensor.name not in skipped) or None


def tensor_type(plan: Plan) -> str | None:
    """Return the type that holds most of the weights, such as "Q4_0"."""
    weights = _weights(plan)
    return next(iter(weights.tensor_types), None) if weights else None


def _weights(plan: Plan) -> Gguf | None:
    """Return the file whose tensors the plan runs. Graphs that were compiled for the NPU do not list theirs."""
    model = plan.artifact
    if model is None or isinstance(model, Gguf):
        return model
    return None if plan.uses_qnn else model.weights
