"""Past runs on real devices: one JSON object a line, oldest first. No prompt or answer is kept."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from filelock import FileLock

from workbench import storage
from workbench.artifacts.kinds import Gguf
from workbench.bench.bandwidth import bytes_per_token
from workbench.bench.figures import cores_used, hottest, options_of, spread, throttled
from workbench.errors import WorkbenchError
from workbench.findings import Severity
from workbench.runtimes.events import Outcome

VERSION = 1
_LOCK_SECONDS = 10
_NAMES = ("device", "soc", "setup", "runtime", "build", "model", "tensor_type", "backend", "kind")

Speed = Annotated[float, msgspec.Meta(gt=0)]


class _Versioned(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION


class Run(_Versioned, frozen=True, kw_only=True):
    """One generation, or the medians of a bench's repeats. What was not measured is None."""

    time: Annotated[datetime, msgspec.Meta(tz=True)]
    kind: str
    """"run", "bench" or "tune"."""
    device: str
    soc: str | None = None
    system_build: str | None = None
    setup: str | None = None
    runtime: str
    build: str | None = None
    model: str
    model_bytes: int | None = None
    tensor_type: str | None = None
    """The one that holds most of the weights."""
    backend: str
    """As asked for. The three shares say where the weights really were."""
    npu_share: float | None = None
    gpu_share: float | None = None
    cpu_share: float | None = None
    threads: int | None = None
    cpu_mask: str | None = None
    options: str | None = None
    """The draft model, the context, variables and runtime arguments."""
    repeats: int = 1
    prompt_tokens: int | None = None
    generated_tokens: int | None = None
    prefill_tps: Speed | None = None
    decode_tps: Speed
    decode_stdev: float | None = None
    bandwidth: int | None = None
    """Bytes of weights read in a second of decoding."""
    temperature: float | None = None
    throttled: bool | None = None
    warnings: tuple[str, ...] = ()
    """The causes that the run itself showed, such as garbled-output."""


def path() -> Path:
    return storage.data_folder() / "history.jsonl"


def record(*repeats: Outcome, kind: str = "run") -> bool:
    """Keep one run, or the medians of several. Says whether it was kept.

    A simulated or failed run is not. Nor does a full disk raise: the answer matters more than its record.
    """
    run = summary(repeats, kind)
    if run is None:
        return False
    with suppress(OSError):
        path().parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path().with_suffix(".lock"), timeout=_LOCK_SECONDS):
            lines = [*_lines(), msgspec.json.encode(run).decode(), ""]
            storage.write_whole(path(), "\n".join(lines).encode())
        return True
    return False


def summary(repeats: Sequence[Outcome], kind: str) -> Run | None:
    prefill, decode = spread(each.prefill_tps for each in repeats), spread(each.decode_tps for each in repeats)
    if not decode or any(each.simulated or not each.ok for each in repeats):
        return None
    last = repeats[-1]
    plan, shares = last.plan, last.placement
    cores, weights = cores_used(plan), bytes_per_token(plan)
    seen = (finding for each in repeats for finding in each.findings if finding not in plan.findings)
    tensor_types = plan.artifact.tensor_types if isinstance(plan.artifact, Gguf) else {}
    return Run(
        time=datetime.now(UTC).replace(microsecond=0),
        kind=kind,
        device=plan.facts.model.value or "unknown device",
        soc=plan.facts.soc.value,
        system_build=plan.facts.build.value,
        setup=plan.setup.name,
        runtime=plan.runtime_name,
        build=last.build,
        model=plan.setup.model_name,
        model_bytes=plan.model_bytes or None,
        tensor_type=next(iter(tensor_types), None),
        backend=plan.backend.value,
        npu_share=shares.npu if shares else None,
        gpu_share=shares.gpu if shares else None,
        cpu_share=shares.cpu if shares else None,
        threads=cores.threads,
        cpu_mask=cores.mask,
        options=options_of(plan.setup),
        repeats=len(repeats),
        prompt_tokens=last.prompt_tokens,
        generated_tokens=last.generated_tokens,
        prefill_tps=prefill.median if prefill else None,
        decode_tps=decode.median,
        decode_stdev=decode.stdev,
        bandwidth=round(weights * decode.median) if weights else None,
        temperature=hottest(repeats),
        throttled=throttled(repeats),
        warnings=tuple(dict.fromkeys(f.cause for f in seen if f.severity is Severity.WARNING)),
    )


class History(msgspec.Struct, frozen=True):
    runs: list[Run]
    unreadable: list[int]
    """The numbers of lines that are not runs. They stay in the file."""


def load() -> History:
    history = History([], [])
    for number, line in enumerate(_lines(), 1):
        try:
            if (version := msgspec.json.decode(line, type=_Versioned).version) > VERSION:
                raise WorkbenchError(
                    f"{path()} has runs from a newer Workbench (format {version}; this one reads {VERSION})",
                    "Upgrade Workbench. The file has not been changed.",
                )
            history.runs.append(msgspec.json.decode(line, type=Run))
        except (msgspec.DecodeError, RecursionError):
            if line.strip():
                history.unreadable.append(number)
    return history


def matching(runs: Iterable[Run], words: Iterable[str]) -> list[Run]:
    """Those that have every word somewhere in their names, in any letter case."""
    wanted = [word.casefold() for word in words]

    def names(run: Run) -> str:
        return "\n".join(getattr(run, field) or "" for field in _NAMES).casefold()

    return [run for run in runs if all(word in names(run) for word in wanted)]


def _lines() -> list[str]:
    text = storage.decode(path().read_bytes()).rstrip() if path().exists() else ""
    # Not splitlines, which also breaks at characters that JSON leaves as they are.
    return text.split("\n") if text else []
