"""llama.cpp's flags for a plan, limited to those that this build lists."""

import math
from collections.abc import Iterator

from workbench.artifacts.kinds import Gguf
from workbench.planning.plan import Plan
from workbench.runtimes.cores import choose_cores
from workbench.runtimes.helptext import Help
from workbench.setups.setup import Backend, Setup

Option = tuple[str, ...]
"""A flag and its value, if it has one."""

ASSUMED = Help("-m\n-c\n-n\n-t\n-f\n-ngl\n--device\n--temp\n--top-k\n--top-p\n--seed\n--no-escape\n"
               "--no-display-prompt\n-st\n--host\n--port\n--list-devices\n")  # fmt: skip
"""For a program that gave no help: what every build since March 2025 takes."""

DEFAULT_CONTEXT = 4096
_CACHE_TYPE_FLAGS = {"-ctk", "--cache-type-k", "-ctv", "--cache-type-v"}
_BYTES_PER_TOKEN = 3
_SESSION_BYTES = 3 << 30
"""The weights that one Hexagon session can map, with room left for its cache and scratch buffers."""
_MOST_SESSIONS = 16


def accepted(options: list[Option], help_: Help, own: tuple[str, ...]) -> list[str]:
    """The options that the build knows and that the user's `own` arguments do not set."""
    wanted = [option for option in options if option[0] in help_ and not help_.is_set(option[0], own)]
    return [word for option in wanted for word in option]


def model_options(plan: Plan, help_: Help, tokens_needed: int = 0) -> list[Option]:
    setup, cores = plan.setup, choose_cores(plan.facts, plan.setup)
    valued = {
        "-c": setup.context or _context(plan, tokens_needed),
        "-t": cores.threads,
        "--cpu-mask": cores.mask,
        "--cpu-strict": 1 if cores.mask else None,
        "--temp": setup.temperature,
        "--top-k": setup.top_k,
        "--top-p": setup.top_p,
        "--seed": setup.seed,
    }
    if any(help_.is_set(flag, setup.args) for flag in ("-t", "--cpu-mask", "--cpu-range")) and not setup.cpu_mask:
        del valued["--cpu-mask"], valued["--cpu-strict"]
    return [
        *((flag, str(value)) for flag, value in valued.items() if value is not None),
        *_offloading(plan, help_),
        # Fitting loads the model twice, and passes over an accelerator that reports no memory.
        ("-fit", "off"),
        ("--jinja",),
        *_verbosity(help_),
    ]


def draft_options(plan: Plan, draft_model: str, help_: Help) -> Iterator[Option]:
    """Yield the options that keep a draft model on the main model's backend, and off every other."""
    yield "--model-draft", draft_model
    # Recent builds load a draft model and leave it idle, unless they are told how to use it.
    if (kind := _draft_kind(plan.draft_artifact)) and kind in help_.about("--spec-type"):
        yield "--spec-type", kind
    yield "--device-draft", _devices(plan)
    if plan.backend is not Backend.CPU:
        yield "-ngld", "99"


def _draft_kind(draft: Gguf | None) -> str | None:
    """llama.cpp's name for the way to use this draft model. None if it finds that out by itself."""
    if draft and (draft.architecture == "dflash" or any(".nextn.eh_proj." in each.name for each in draft.tensors)):
        return None
    return "draft-eagle3" if draft and draft.architecture == "eagle3" else "draft-simple"


def tokens_in(prompt_bytes: int) -> int:
    """Estimate a prompt's tokens from its bytes, on the high side for prose."""
    return prompt_bytes // _BYTES_PER_TOKEN


def environment(plan: Plan) -> dict[str, str]:
    """The plan's variables, over defaults for the Hexagon backend."""
    defaults = {}
    if plan.backend is Backend.NPU and not plan.uses_qnn:
        # llama.cpp's own scripts poll for the NPU's results, so published speeds were measured this way.
        defaults["GGML_HEXAGON_OPPOLL"] = "1"
        if "GGML_HEXAGON_DEVICES" not in plan.env:
            # Newer builds prefer that variable, but this is the one that all of them read.
            defaults["GGML_HEXAGON_NDEV"] = str(_sessions(plan))
    return {**defaults, **plan.env}


def _context(plan: Plan, tokens_needed: int) -> int:
    """Choose a context length. Recent builds would reserve the model's full length, which can take gigabytes."""
    wanted = max(DEFAULT_CONTEXT, math.ceil(tokens_needed / 1024) * 1024)
    trained = plan.artifact.context_length if isinstance(plan.artifact, Gguf) else None
    return min(wanted, trained or wanted)


def _offloading(plan: Plan, help_: Help) -> Iterator[Option]:
    # Without --device, the model is spread over every accelerator, or silently over none.
    yield "--device", _devices(plan)
    if plan.backend is Backend.CPU:
        # Even `-ngl 0` makes a build with no GPU warn that it found none.
        return
    yield "-ngl", "99"
    # A mapped file counts as the CPU's buffer even where its tensors were copied away.
    yield ("--load-mode", "none") if "--load-mode" in help_ else ("--no-mmap",)
    if plan.backend is Backend.NPU and not plan.uses_qnn:
        yield ("-fa", "on") if "auto" in help_.about("-fa") else ("-fa",)
        yield "--ubatch-size", "1024"


def _devices(plan: Plan) -> str:
    if plan.backend is not Backend.NPU:
        return {Backend.OPENCL: "GPUOpenCL", Backend.VULKAN: "Vulkan0"}.get(plan.backend, "none")
    if plan.uses_qnn:
        return "qnn-npu"
    asked = plan.env.get("GGML_HEXAGON_DEVICES") or plan.env.get("GGML_HEXAGON_NDEV") or str(_sessions(plan))
    if not asked.isdecimal():
        return asked
    return ",".join(f"HTP{number}" for number in range(min(max(int(asked), 1), _MOST_SESSIONS)))


def _sessions(plan: Plan) -> int:
    if plan.facts.os.value == "android" and (plan.facts.arch_number or 75) < 75:
        return 1
    return min(max(math.ceil(plan.model_bytes / _SESSION_BYTES), 1), _MOST_SESSIONS)


def _verbosity(help_: Help) -> Iterator[Option]:
    """The level that shows the buffer lines, and not a debug line for every token.

    b9151 moved them to level 4. The help does not say so, but the same change added --no-log-prefix.
    """
    if "--log-prefix" not in help_ or "--no-log-prefix" in help_:
        yield "-lv", "4"
    elif "3: info" in help_.about("-lv"):
        yield "-lv", "3"


def context_bytes(model: Gguf, setup: Setup) -> int:
    """The memory that the model's context takes. A cache of another type than F16 can be as small as a quarter."""
    value_bytes = 2 if _CACHE_TYPE_FLAGS.isdisjoint(setup.args) else 0.5
    tokens = setup.context or min(DEFAULT_CONTEXT, model.context_length or DEFAULT_CONTEXT)
    return int(value_bytes * (model.kv_values_per_token or 0) * min(tokens, model.sliding_window or tokens))
