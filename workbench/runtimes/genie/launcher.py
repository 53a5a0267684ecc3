"""Launching genie-t2t-run, and reading what it prints. It has no server, so every answer is a run of its own."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

import msgspec

from workbench.device.protocol import Command
from workbench.errors import BadInput
from workbench.runtimes.base import DEFAULT_MAX_TOKENS, Launcher, Prompt, PromptFile, Speeds, rate
from workbench.runtimes.events import Shares
from workbench.runtimes.genie import config as configs
from workbench.runtimes.genie.bundle import CONFIG, GenieBundle
from workbench.runtimes.genie.config import HTP, Json, section
from workbench.runtimes.genie.layout import PROGRAM
from workbench.runtimes.scanner import Scanner

_RUN_CONFIG = ".json"
_PROMPT, _END = "[PROMPT]: ", "[END]"
_STARTS = ("[BEGIN]: ", "[COMPLETE]: ")
_LAST_WORDS = ("Context Size was exceeded.", "Context Size was exhausted", '[ERROR] "')
_AFTER_THE_END = ("[KPIS]", "[INFO]", "[WARN]", "[ERROR]")
_OWN_FLAGS = {"-c", "--config", "-p", "--prompt", "--prompt_file", "--profile"}
_VERSION = re.compile(r"Using libGenie\.so version (\S+)")
_OLD_RATE = re.compile(r"(Prompt Processing|Token Generation) Time: (\d{1,15}) us, .*Rate ?: (\S+) toks/sec")


class _Figure(msgspec.Struct):
    value: float = 0


class _Event(msgspec.Struct, rename="kebab"):
    type: str = ""
    num_prompt_tokens: _Figure | None = None
    prompt_processing_rate: _Figure | None = None
    time_to_first_token: _Figure | None = None
    num_generated_tokens: _Figure | None = None
    token_generation_rate: _Figure | None = None


class _Component(msgspec.Struct):
    events: list[_Event] = []


class _Profile(msgspec.Struct):
    components: list[_Component]


class GenieLauncher(Launcher):
    loaded_marker = _PROMPT
    report_suffix = ".profile"

    @property
    def _bundle(self) -> GenieBundle | None:
        return self.plan.artifact if isinstance(self.plan.artifact, GenieBundle) else None

    def one_shot(self, prompt: PromptFile | None) -> Command:
        plan, own, bundle = self.plan, self.plan.setup.args, self._bundle
        program = plan.programs.get(PROGRAM, PROGRAM)
        if not prompt:
            return Command((program, "-c", bundle.config_name if bundle else CONFIG, *own), plan.env, plan.model)
        if taken := _OWN_FLAGS.intersection(own):
            raise BadInput(f"Workbench gives Genie its {min(taken)}", "Leave it out of the runtime's arguments.")
        help_ = self.flag_probe.help(program)
        argv = [program, "-c", prompt.path + _RUN_CONFIG, "--prompt_file", prompt.path]
        if "--profile" in help_:
            argv += ["--profile", prompt.path + self.report_suffix]
        if "--log" in help_ and "--log" not in own:
            argv += ["--log", "error"]
        # The config names the bundle's files from the working folder.
        return Command((*argv, *own), plan.env, plan.model)

    def run_files(self) -> Mapping[str, bytes]:
        return {_RUN_CONFIG: configs.encode(self._run_config())}

    def _run_config(self) -> Json:
        """The bundle's config with the setup's settings, which Genie takes from nowhere else."""
        setup, bundle = self.plan.setup, self._bundle
        config = copy.deepcopy((bundle.corrected if setup.fix_config else bundle.config) if bundle else {})
        dialog = section(config, "dialog")
        sampling = {"temp": setup.temperature, "top-k": setup.top_k, "top-p": setup.top_p}
        sampling["seed"] = setup.seed and setup.seed % 2**31
        if setup.temperature == 0:
            sampling |= {"temp": None, "top-k": 1}  # Always the likeliest token, with no division by zero.
        if chosen := {key: value for key, value in sampling.items() if value is not None}:
            dialog["sampler"] = (section(dialog, "sampler") or {"version": 1}) | chosen
        if setup.threads:
            section(dialog, "engine")["n-threads"] = setup.threads
        if setup.cpu_mask:
            section(dialog, "engine", "backend", HTP)["cpu-mask"] = setup.cpu_mask
        if configs.takes_token_limit(config, self.plan.qnn_sdk):
            dialog["max-num-tokens"] = setup.max_tokens or DEFAULT_MAX_TOKENS
        return config

    def prompt_text(self, prompt: Prompt) -> tuple[str, bool]:
        if isinstance(prompt, str) or not (self._bundle and self._bundle.template):
            return super().prompt_text(prompt)
        return self._bundle.template.apply(prompt), True

    def answer(self, output: Scanner, prompt: str, log: Callable[[str], None]) -> Iterator[str]:
        """Yield the answer, which follows the log and the echoed prompt. Prompt and answer may hold the markers."""
        while output.peek() and not output.at(_PROMPT):
            log(next(output.lines()))
        if output.skip(_PROMPT):
            log(f"{_PROMPT}(not shown)")
            output.take(len(prompt))
            for line in "".join(output.until(*_STARTS)).strip().splitlines():
                log(line)
            any(map(output.skip, _STARTS))
            yield from _until_the_end(output)
        for line in output.lines():
            log(line)

    def speeds(self, log: Iterable[str]) -> Speeds:
        lines = list(log)
        with suppress(msgspec.DecodeError, RecursionError):
            profile = msgspec.json.decode(lines[-1] if lines else "", type=_Profile)
            for event in (event for component in profile.components for event in component.events):
                if event.type == "GenieDialog_query":
                    return _speeds_of(event)
        # Releases from before the profile print their speeds, but no token counts.
        speeds = Speeds()
        for phase, microseconds, printed in (found.groups() for found in map(_OLD_RATE.search, lines) if found):
            if phase == "Prompt Processing":
                speeds.prefill_seconds, speeds.prefill_tps = int(microseconds) / 1e6, rate(printed, 1)
            else:
                speeds.decode_tps = rate(printed, 1)
        return speeds

    def placement(self, log: Iterable[str]) -> Shares | None:
        """Report the NPU for any model that loaded: its parts hold every layer, and Genie never falls back."""
        return Shares(npu=1.0) if any(line.startswith(_PROMPT) for line in log) else None

    def build(self, log: Iterable[str]) -> str | None:
        return next((f"libGenie {found[1]}" for found in map(_VERSION.search, log) if found), None)


def _until_the_end(output: Scanner) -> Iterator[str]:
    """Yield the answer. An [END] that more of it follows is the model's own text."""
    while True:
        yield from output.until(_END, *_LAST_WORDS)
        if not output.skip(_END):
            return
        held = _END
        while output.peek().isspace():
            held += output.take(1)
        if not output.peek() or any(map(output.at, (*_AFTER_THE_END, *_LAST_WORDS))):
            return
        yield held


def _speeds_of(query: _Event) -> Speeds:
    def value(figure: _Figure | None) -> float:
        return figure.value if figure else 0

    prompt, generated = int(value(query.num_prompt_tokens)), int(value(query.num_generated_tokens))
    return Speeds(
        prompt_tokens=prompt if query.num_prompt_tokens else None,
        prefill_seconds=value(query.time_to_first_token) / 1e6 or None,
        generated_tokens=generated if query.num_generated_tokens else None,
        prefill_tps=rate(value(query.prompt_processing_rate), prompt),
        decode_tps=rate(value(query.token_generation_rate), generated - 1),
    )
