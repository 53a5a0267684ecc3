"""hparams.json, the only place where PowerServe takes its sampling settings from."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from workbench.findings import Finding, Severity
from workbench.setups.setup import Setup


class _Sampler(msgspec.Struct):
    temperature: Annotated[float, msgspec.Meta(gt=0)] = 0.8
    top_k: Annotated[float, msgspec.Meta(ge=1)] = 40
    top_p: float = 0.95
    seed: float = -1
    min_keep: float = 0
    penalty_last_n: float = 64
    penalty_repeat: float = 1
    penalty_freq: float = 0
    penalty_present: float = 0
    penalize_nl: bool = False
    ignore_eos: bool = False


class _Hparams(msgspec.Struct):
    n_threads: float = 4
    batch_size: float = 128
    sampler: _Sampler = msgspec.field(default_factory=_Sampler)


def merged(existing: Mapping[str, Any], setup: Setup) -> dict[str, Any]:
    """Lay the setup's settings over a work folder's own."""
    own = existing.get("sampler")
    asked = {"temperature": setup.temperature, "top_k": setup.top_k, "top_p": setup.top_p, "seed": setup.seed}
    sampler = (own if isinstance(own, dict) else {}) | {k: v for k, v in asked.items() if v is not None}
    if sampler.get("temperature") == 0:
        # Temperature 0 aborts PowerServe. This is the same thing: always the likeliest token.
        sampler |= {"temperature": 1.0, "top_k": 1}
    threads = {"n_threads": setup.threads} if setup.threads else {}
    return {**existing, **threads, "sampler": sampler}


def check(hparams: Mapping[str, Any]) -> list[Finding]:
    try:
        msgspec.convert(hparams, _Hparams)
    except msgspec.ValidationError as error:
        title = "hparams.json has a value that PowerServe aborts on"
        fix = "Correct it. For greedy sampling, set top_k to 1 and leave the temperature above 0."
        return [Finding("powerserve-config", Severity.ERROR, title, (str(error),), fix)]
    return []
