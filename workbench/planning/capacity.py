"""Checks that a model fits in the device's memory."""

from workbench.findings import Finding, Severity
from workbench.inventory.facts import Facts
from workbench.text import size

_KEPT_FOR_ANDROID = 1_000_000_000
"""Less than Android's own services use on any current phone, so that a refusal is certain."""


def memory(weights: int, cache: int, facts: Facts) -> list[Finding]:
    """An error if the model cannot fit even with every app closed, and a warning if it fits only so.

    `cache` is the bytes that the context takes. Android frees memory by closing apps, and never ends the model.
    """
    total, available = facts.memory_total.value, facts.memory_available.value
    is_android, needed = facts.os.value == "android", weights + cache
    needs = f"the weights take {size(weights)}" + (f", and the context about {size(cache)}" if cache else "")
    if total and weights > total:
        title = f"The model ({size(weights)}) is larger than the device's memory ({size(total)})"
        return [Finding("out-of-memory", Severity.ERROR, title, (needs,), "Use a smaller model or quantisation.")]
    most = max((total or 0) - (_KEPT_FOR_ANDROID if is_android else 0), available or 0)
    if total and needed > most:
        title = f"The model needs about {size(needed)}, and this device can give it at most {size(most)}"
        system = [f"Android itself needs more than {size(total - most)} of the {size(total)}"] if most < total else []
        fix = "Use a shorter context (--context)." if weights < most else "Use a smaller model or quantisation."
        return [Finding("out-of-memory", Severity.ERROR, title, (needs, *system), fix)]
    if available and needed > available:
        title = f"A tight fit: the model needs about {size(needed)}, and {size(available)} is available"
        closing = ["Android will close apps to make room"] if is_android else []
        fix = "Close other apps, or use a shorter context or a smaller model."
        return [Finding("out-of-memory", Severity.WARNING, title, (needs, *closing), fix)]
    return []
