"""The record of a measurement: what ran, where, on which workload, and how fast. History and exports hold these."""

import hmac
import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec

from workbench import storage
from workbench.artifacts.kinds import Gguf
from workbench.bench.stats import median, spread
from workbench.findings import Severity
from workbench.inventory.facts import Facts
from workbench.planning.plan import Plan
from workbench.runtimes.cores import Cores, cores_used
from workbench.runtimes.events import Outcome
from workbench.secrets import HIDDEN, shown_argument, shown_value
from workbench.setups.setup import Setup
from workbench.text import counted, duration, size

VERSION = 1
"""Adding a field that has a default needs no new version."""
UNKNOWN_DEVICE = "unknown device"
Kind = Literal["run", "bench", "tune", "sustained"]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
Reading = Annotated[float, msgspec.Meta(gt=-1e18, lt=1e18)]
Positive = Annotated[float, msgspec.Meta(gt=1e-12, lt=1e18)]

_FAULT_WORDS = {"garbled-output": "garbled", "cpu-fallback": "fell back"}
_LOOKED_UP_TENSORS = ("token_embd.weight", "per_layer_token_embd.weight")
"""A token reads only one row of these."""


class Versioned(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION


class Repeat(msgspec.Struct, frozen=True, kw_only=True):
    """One generation among those of a bench."""

    prefill_tps: Positive | None = None
    decode_tps: Positive | None = None
    first_token_seconds: Positive | None = None
    peak_memory: Count | None = None
    prompt_tokens: Count | None = None
    generated_tokens: Count | None = None
    temperature: Reading | None = None
    throttled: bool | None = None


class Moment(msgspec.Struct, frozen=True, kw_only=True):
    """One point on the timeline of a sustained run."""

    seconds: Annotated[float, msgspec.Meta(ge=0, lt=1e9)]
    decode_tps: Positive | None = None
    temperature: Reading | None = None
    throttled: bool | None = None
    cpu_mhz: Reading | None = None
    gpu_mhz: Reading | None = None
    memory: Reading | None = None
    """The runtime's resident RAM, in bytes."""
    memory_available: Reading | None = None


class Run(Versioned, frozen=True, kw_only=True):
    """One generation, or the medians of a bench's repeats. What was not measured is None."""

    time: Annotated[datetime, msgspec.Meta(tz=True)]
    kind: str
    """One of `Kind`."""
    device: str
    soc: str | None = None
    system_build: str | None = None
    setup: str | None = None
    runtime: str
    build: str | None = None
    model: str
    model_bytes: Count | None = None
    tensor_type: str | None = None
    """The type that holds most of the weights."""
    backend: str
    """The backend that was asked for. The three shares say where the weights really were."""
    npu_share: Reading | None = None
    gpu_share: Reading | None = None
    cpu_share: Reading | None = None
    threads: Count | None = None
    cpu_mask: str | None = None
    options: str | None = None
    """The draft model, the context, variables and runtime arguments, with only their harmless values."""
    repeats: Count = 1
    prompt_tokens: Count | None = None
    generated_tokens: Count | None = None
    prefill_tps: Positive | None = None
    decode_tps: Positive | None
    """None only for a failed or simulated run, which history does not keep."""
    decode_stdev: Reading | None = None
    bandwidth: Count | None = None
    """Bytes of weights read in a second of decoding."""
    temperature: Reading | None = None
    throttled: bool | None = None
    warnings: tuple[str, ...] = ()
    """The causes that the run itself showed, such as garbled-output."""
    first_token_seconds: Positive | None = None
    peak_memory: Count | None = None
    max_tokens: Count | None = None
    start_temperature: Reading | None = None
    label: str | None = None
    batch: str | None = None
    """Shared by the records that one command made."""
    fingerprint: str | None = None
    """A digest of the contents of the files that ran."""
    options_digest: str | None = None
    """Tells apart the values that `options` hides."""
    files: dict[str, str] = {}
    """The start of each file's hash, by its path in the setup's folder. A single run keeps none."""
    runs: tuple[Repeat, ...] = ()
    peak_decode_tps: Positive | None = None
    joules_per_token: Positive | None = None
    timeline: tuple[Moment, ...] = ()
    """Only a sustained run has these last three."""

    def __post_init__(self) -> None:
        if not 2000 <= self.time.year < 3000:
            raise ValueError("`time` is out of range")

    @property
    def conditions(self) -> tuple[object, ...]:
        """All that must be equal for two records to be measurements of one thing."""
        machine = (self.device, self.soc, self.system_build)
        files = (self.fingerprint, self.runtime, self.build, self.model, self.model_bytes)
        settings = (self.backend, self.threads, self.cpu_mask, self.options, self.options_digest)
        workload = (self.prompt_tokens, self.generated_tokens, self.minutes)
        return (*machine, *files, *settings, *workload, *self.faults)

    @property
    def minutes(self) -> float | None:
        """The length of a sustained run."""
        return round(self.timeline[-1].seconds / 60, 1) if self.timeline else None

    @property
    def faults(self) -> list[str]:
        """A word for each thing that went wrong, and makes the figures unlike those of a healthy run."""
        words = [word for cause, word in _FAULT_WORDS.items() if cause in self.warnings]
        return [*words, "throttled"] if self.throttled else words

    @property
    def model_text(self) -> str:
        """Such as "llama-1b (Q4_0, 770 MB)"."""
        detail = ", ".join(filter(None, (self.tensor_type, size(self.model_bytes) if self.model_bytes else None)))
        return f"{self.model} ({detail})" if detail else self.model

    @property
    def device_text(self) -> str:
        return f"{self.device} ({self.soc})" if self.soc and self.soc not in self.device else self.device

    @property
    def runtime_text(self) -> str:
        return f"{self.runtime} {self.build}" if self.build else self.runtime

    @property
    def settings_text(self) -> str:
        """Such as "CPU, 4 threads on 0xf0, -fa on"."""
        return ", ".join(filter(None, (backend_text(self.backend, Cores(self.threads, self.cpu_mask)), self.options)))

    @property
    def workload_text(self) -> str:
        """Such as "141 tokens in, 128 out"."""
        if self.timeline:
            return f"sustained for {duration(self.timeline[-1].seconds)}"
        if self.prompt_tokens is None or self.generated_tokens is None:
            return ""
        return f"{counted(self.prompt_tokens, 'token')} in, {self.generated_tokens:,} out"


def backend_text(backend: str, cores: Cores | None = None) -> str:
    """Such as "CPU, 4 threads on 0xf0"."""
    name = {"opencl": "OpenCL", "vulkan": "Vulkan"}.get(backend, backend.upper())
    if cores and cores.threads:
        name += f", {counted(cores.threads, 'thread')}"
    return f"{name} on {cores.mask}" if cores and cores.mask else name


def model_of(facts: Facts) -> str:
    """Name a kind of device. One that does not know its model goes by its chip, or else by its system."""
    names = (facts.model, facts.marketing_name, facts.soc, facts.os_version)
    return next((name.value for name in names if name.value), UNKNOWN_DEVICE)


def processor_of(backend: str) -> str:
    """Return "npu", "gpu" or "cpu"."""
    return backend if backend in ("npu", "cpu") else "gpu"


def summarise(outcomes: Sequence[Outcome], kind: Kind) -> Run:
    """Make the record of one or more generations of a setup. If any failed or was simulated, it has no speeds."""
    last = outcomes[-1]
    plan, shares = last.plan, last.placement
    real = all(each.ok and not each.simulated for each in outcomes)
    repeats = tuple(_repeat(each, real) for each in outcomes if each.command)
    decode = spread(each.decode_tps for each in repeats)
    cores, weights = cores_used(plan), bytes_per_token(plan)
    seen = (finding for each in outcomes for finding in each.findings if finding not in plan.findings)
    peak_memory = median(each.peak_memory for each in repeats)
    hashes = last.staged.hashes if last.staged and kind != "run" else {}
    options = _options(plan.setup)
    return Run(
        time=datetime.now(UTC).replace(microsecond=0),
        kind=kind,
        device=model_of(plan.facts),
        soc=plan.facts.soc.value,
        system_build=plan.facts.build.value,
        setup=plan.setup.name,
        runtime=plan.runtime_name,
        build=last.build,
        model=plan.setup.model_name,
        model_bytes=plan.model_bytes or None,
        tensor_type=tensor_type(plan),
        backend=plan.backend.value,
        npu_share=shares.npu if shares else None,
        gpu_share=shares.gpu if shares else None,
        cpu_share=shares.cpu if shares else None,
        threads=cores.threads,
        cpu_mask=cores.mask,
        options=options or None,
        options_digest=_digest(plan.setup) if HIDDEN in options else None,
        repeats=len(repeats),
        prompt_tokens=last.prompt_tokens,
        generated_tokens=last.generated_tokens,
        max_tokens=plan.setup.max_tokens,
        prefill_tps=median(each.prefill_tps for each in repeats),
        decode_tps=decode.median if decode else None,
        decode_stdev=decode.stdev if decode else None,
        first_token_seconds=median(each.first_token_seconds for each in repeats),
        peak_memory=round(peak_memory) if peak_memory else None,
        bandwidth=round(weights * decode.median) if weights and decode else None,
        temperature=max((each.temperature for each in repeats if each.temperature), default=None),
        throttled=max((each.throttled for each in repeats if each.throttled is not None), default=None),
        warnings=tuple(dict.fromkeys(f.cause for f in seen if f.severity is Severity.WARNING)),
        fingerprint=last.staged.fingerprint if last.staged else None,
        files={path: value if value.startswith("stamp:") else value[:12] for path, value in hashes.items()},
        runs=repeats if kind != "run" else (),
    )


def _repeat(outcome: Outcome, real: bool) -> Repeat:
    if not real:
        return Repeat(prompt_tokens=outcome.prompt_tokens, generated_tokens=outcome.generated_tokens)
    return Repeat(**{name: getattr(outcome, name) for name in Repeat.__struct_fields__})


def _options(setup: Setup) -> str:
    """What else may change the speed, without any value that could be a prompt, a key or a path."""
    words = [f"draft {setup.draft_model.name}"] if setup.draft_model else []
    words += [f"context {setup.context}"] if setup.context else []
    words += [f"{name}={shown_value(name, value)}" for name, value in sorted(setup.env.items())]
    return " ".join([*words, *map(shown_argument, setup.args)])


def _digest(setup: Setup) -> str:
    """Digest the variables and arguments under a key that stays on this computer, so no guess can be checked."""
    path, key = storage.data_folder() / "history.key", os.urandom(16)
    with suppress(OSError):
        if not path.exists():
            storage.write_whole(path, key)
        key = path.read_bytes()
    words = [*(f"{name}={value}" for name, value in sorted(setup.env.items())), *setup.args]
    return hmac.digest(key, "\0".join(words).encode(errors="replace"), "sha256").hex()[:8]


def bytes_per_token(plan: Plan) -> int | None:
    """Return the bytes of weights that one token reads. None for a draft model or a mixture of experts."""
    weights = _weights(plan)
    if weights is None or plan.draft_model or any("_exps" in tensor.name for tensor in weights.tensors):
        return None
    # Without an output matrix, the embedding table serves as one and is read whole.
    skipped = _LOOKED_UP_TENSORS if weights.has_tensor("output.weight") else _LOOKED_UP_TENSORS[1:]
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
