"""Checks that a model fits in the device's memory."""

from workbench.findings import Finding, Severity
from workbench.inventory.facts import Facts
from workbench.text import size


def memory(weights: int, cache: int, facts: Facts) -> list[Finding]:
    """Only the weights make it certain: `cache`, the bytes for the context, is an estimate."""
    total, available = facts.memory_total.value, facts.memory_available.value
    needs = f"the weights take {size(weights)}" + (f", and the context about {size(cache)}" if cache else "")
    if total and weights > total:
        title = f"The model ({size(weights)}) is larger than the device's memory ({size(total)})"
        return [Finding("out-of-memory", Severity.ERROR, title, (needs,), "Use a smaller model or quantisation.")]
    room = available or total
    if room and weights + cache > room:
        title = f"A tight fit: the model needs about {size(weights + cache)}, and {size(room)} is available"
        fix = "Close other apps, or use a shorter context or a smaller model."
        return [Finding("out-of-memory", Severity.WARNING, title, (needs,), fix)]
    return []
