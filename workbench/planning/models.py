"""Checks that a file is a model, that it was compiled for this chip and these libraries, and that it fits."""

from collections.abc import Iterator, Sequence

from workbench.artifacts.kinds import (
    Artifact,
    Broken,
    ContextBinary,
    Elf,
    ExecuTorchModel,
    Flaw,
    Gguf,
    Hint,
    ModelFolder,
    Unknown,
)
from workbench.findings import Finding, Severity, could_not_check
from workbench.inventory.facts import Facts
from workbench.inventory.socs import by_soc_model
from workbench.planning.inputs import Absent
from workbench.planning.wording import LIBS, listed
from workbench.text import size

_INCOMPATIBLE = "context-binary-incompatible"
_NOUNS = {
    ExecuTorchModel: "an ExecuTorch model",
    Gguf: "a GGUF file",
    ContextBinary: "a lone QNN context binary",
    Elf: "a program or a library",
}
_KEPT_FOR_ANDROID = 1_000_000_000
"""Less than Android's own services use on any current phone, so that a refusal is certain."""


def not_the_model(found: Artifact | Absent, wanted: str) -> Finding:
    """Report a file that is not the model wanted. `wanted` is a sentence: "llama.cpp takes a GGUF file"."""
    severity, fix = Severity.ERROR, f"{wanted}."
    match found:
        case Absent():
            return Finding("model-file-invalid", severity, found.why, (), found.fix)
        case ModelFolder():
            title, path = f"{found.folder.name} is a {found.noun}", found.folder.path
        case Broken():
            title, path, fix = f"{found.source.name} is {found.what}", str(found.source), found.fix
            severity = Severity.NOTE if found.flaw is Flaw.UNREADABLE else severity
        case _:
            noun = found.looks_like if isinstance(found, Unknown) else _NOUNS.get(type(found))
            title, path = f"{found.source.name} is {noun or 'not a model'}", str(found.source)
    return Finding("model-file-invalid", severity, title, (path,), fix)


def least_minor(contexts: Sequence[ContextBinary]) -> int:
    """Return N for the oldest SDK, 2.N, that loads all of these."""
    return max((each.least_minor for each in contexts), default=0)


def check_contexts(
    contexts: Sequence[ContextBinary], hints: Sequence[Hint], facts: Facts, backend: Elf | None, convert: str | None
) -> Iterator[Finding]:
    """Check context binaries against the chip and the QNN backend. `convert` is the command that recompiles them."""
    yield from _arch(contexts, hints, facts, convert)
    vtcm = facts.vtcm_mb.value
    most = max((each.vtcm_mb or 0 for each in contexts), default=0)
    if vtcm and most > vtcm:
        greedy = [each for each in contexts if (each.vtcm_mb or 0) > vtcm]
        yield Finding(
            "vtcm-too-large",
            Severity.ERROR,
            f"The model wants {most} MB of VTCM; this chip has {vtcm} MB",
            (f"recorded in {_names(greedy)}", f"the chip's size is from {facts.vtcm_mb.source}"),
            f"Convert it again with vtcm_mb set to {vtcm}.",
        )
    elif most and not vtcm:
        what = f"that the chip has the {most} MB of VTCM that the model wants"
        yield could_not_check("vtcm-too-large", what, (facts.vtcm_mb.source,))
    if backend and backend.sdk and (least := least_minor(contexts)) > backend.sdk[1]:
        newest = max(contexts, key=lambda each: each.least_minor)
        yield Finding(
            _INCOMPATIBLE,
            Severity.ERROR,
            f"The model needs QNN 2.{least} or newer; the libraries are 2.{backend.sdk[1]}",
            (f"{newest.build_id}  {newest.source}", f"{backend.build_id}  {backend.source}"),
            f"Add a QAIRT SDK of 2.{least} or later to {LIBS}, or convert the model with 2.{backend.sdk[1]}.",
        )


def _arch(
    contexts: Sequence[ContextBinary], hints: Sequence[Hint], facts: Facts, convert: str | None
) -> Iterator[Finding]:
    arch, chip = facts.htp_arch.value, facts.soc.value or "this chip"
    if not arch:
        return
    number = f", soc_model {facts.soc_model.value}" if facts.soc_model.value else ""
    fix = f"Convert the model again for {chip} ({arch}{number}), or get one that was."
    wrong = [each for each in contexts if each.hexagon_arch not in (None, arch)]
    silent = [each for each in contexts if each.hexagon_arch is None]
    other = [each for each in contexts if each.soc_model not in (None, 0, facts.soc_model.value)]
    if wrong:
        title = f"The model was compiled for {_chip_of(wrong[0])}; this chip is {arch}"
        yield Finding(_INCOMPATIBLE, Severity.ERROR, title, (f"recorded in {_names(wrong)}",), fix, convert)
    elif silent:
        unsaid = f"the header of {_names(silent)} does not record its arch"
        if against := [hint for hint in hints if hint.hexagon_arch != arch]:
            title = f"The model seems to be for {against[0].hexagon_arch}; this chip is {arch}"
            evidence = (*(f"hint: {hint.evidence}" for hint in against), unsaid)
            yield Finding(_INCOMPATIBLE, Severity.WARNING, title, evidence, fix, convert)
        else:
            what = f"that the model was compiled for {arch}"
            yield could_not_check(_INCOMPATIBLE, what, (unsaid, *(f"hint: {h.evidence}" for h in hints)))
    elif other and facts.soc_model.value:
        title = f"The model was compiled for {_chip_of(other[0])}: the same arch, but another chip"
        yield Finding(_INCOMPATIBLE, Severity.NOTE, title, (f"recorded in {_names(other)}",), f"If it fails: {fix}")


def _chip_of(context: ContextBinary) -> str:
    chips = by_soc_model(context.soc_model) if context.soc_model else []
    return f"{context.hexagon_arch} ({chips[0].name})" if chips else str(context.hexagon_arch)


def _names(contexts: Sequence[ContextBinary]) -> str:
    return listed(each.source.name for each in contexts)


def check_memory(weights: int, cache: int, facts: Facts) -> list[Finding]:
    """Return an error if the model cannot fit even with every app closed, and a warning if it fits only then.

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
