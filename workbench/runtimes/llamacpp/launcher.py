"""Launching llama.cpp: any build from 2025 on, any backend, and the QNN fork."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.artifacts.kinds import Gguf
from workbench.device.protocol import Command
from workbench.errors import BadInput
from workbench.runtimes.base import DEFAULT_MAX_TOKENS, Api, Prompt, PromptFile, ServerLauncher
from workbench.runtimes.helptext import Help
from workbench.runtimes.llamacpp import output
from workbench.runtimes.llamacpp.arguments import (
    ASSUMED,
    Option,
    accepted,
    draft_options,
    environment,
    model_options,
    tokens_in,
)
from workbench.runtimes.scanner import Scanner

if TYPE_CHECKING:
    from workbench.runtimes.chat_template import ChatTemplate
    from workbench.runtimes.server import Server

_ONE_SHOT = (("llama-completion",), ("llama", "completion"), ("llama-cli",))
_SERVER = (("llama-server",), ("llama", "serve"))
_KEY_VARIABLES = {"LLAMA_API_KEY", "LLAMA_ARG_API_KEY_FILE"}
_CHAT_COMMAND = re.compile(r"/(?:exit|regen|clear|read|glob|image|audio|video)")


def has_server(programs: Container[str]) -> bool:
    return any(name in programs for name, *_ in _SERVER)


class LlamaLauncher(ServerLauncher):
    ready_path = "/health"
    loaded_marker = "generate: n_ctx"
    speeds = staticmethod(output.speeds)
    placement = staticmethod(output.placement)

    @property
    def _max_tokens(self) -> int:
        return self.plan.setup.max_tokens or DEFAULT_MAX_TOKENS

    def can_serve(self) -> bool:
        return has_server(self.plan.programs)

    def takes_key(self) -> bool:
        """Say that the server takes a key, as every build since 2023 does."""
        return True

    def one_shot(self, prompt: PromptFile | None) -> Command | None:
        # Only the server can use a draft model.
        if self.plan.draft_model or not (program := self._first_of(_ONE_SHOT)):
            return None
        help_ = self._help(program)
        # The chat program takes some prompts for commands, and exits with 0 after an error.
        if _is_chat_program(help_) and self.can_serve():
            return None
        options = model_options(self.plan, help_, self._max_tokens + tokens_in(prompt.size if prompt else 0))
        options += [
            ("-n", str(self._max_tokens)),
            # With neither, it waits for a second turn on an empty stdin, and prints without end.
            ("-st",) if "-st" in help_ and not (prompt and prompt.raw) else ("-no-cnv",),
            ("--no-display-prompt",),
            ("--no-escape",),
        ]
        if _is_chat_program(help_):
            options.append(("--simple-io",))
        # -f drops a final newline.
        prompt_option = ("-bf" if "-bf" in help_ else "-f", prompt.path) if prompt else ()
        return self._command(program, options, prompt_option)

    def chat_template(self) -> ChatTemplate | None:
        from workbench.runtimes.chat_template import ChatTemplate

        model = self.plan.artifact
        return ChatTemplate.of_gguf(model.source) if isinstance(model, Gguf) else None

    def prompt_text(self, prompt: Prompt) -> tuple[str, bool]:
        """Choose the prompt file's text. llama.cpp applies the template to a single question itself."""
        fix = "build llama-completion or llama-server too."
        if isinstance(prompt, str) or [message.role for message in prompt] != ["user"]:
            if self._runs_chat_program():
                raise BadInput("This llama-cli takes only a single question", f"For raw text or a chat, {fix}")
            return super().prompt_text(prompt)
        if (command := _CHAT_COMMAND.match(prompt[0].content)) and self._runs_chat_program():
            title = f"This llama-cli would take the prompt for its command {command[0]}"
            raise BadInput(title, f"Start the prompt otherwise, or {fix}")
        return prompt[0].content, False

    def answer(self, text: Scanner, prompt: str, log: Callable[[str], None]) -> Iterator[str]:
        if self._runs_chat_program():
            yield from output.chat_program_answer(text, prompt, log)
        else:
            yield from output.completion_answer(text)
        for _ in text.until():
            pass

    def server(self, port: int, prompt_bytes: int = 0, key_file: str | None = None) -> Command:
        if not (program := self._first_of(_SERVER)):
            raise BadInput(
                f"There is no llama-server in {self.plan.setup.runtime}",
                "This setup needs it. Build that target too, and put it beside the other programs.",
            )
        setup = self.plan.setup
        options = model_options(self.plan, self._help(program), self._max_tokens + tokens_in(prompt_bytes))
        # One slot has the whole context, and the prompt cache would otherwise take up to 8 GB.
        options += [("--alias", setup.model_name), ("--parallel", "1"), ("--cache-ram", "0")]
        if setup.max_tokens:
            options.append(("-n", str(setup.max_tokens)))
        if self.plan.draft_model:
            options += draft_options(self.plan, self.plan.draft_model, self._help(program))
        key = ("--api-key-file", key_file) if key_file else ()
        return self._command(program, options, (*key, "--host", "127.0.0.1", "--port", str(port)))

    def api(self, server: Server) -> Api:
        from workbench.runtimes.llamacpp.api import LlamaApi  # HTTP is slow to load, and staging needs none.

        setup, program = self.plan.setup, self._first_of(_SERVER)
        has_own_limit = program and self._help(program).is_set("-n", setup.args)
        max_tokens = None if has_own_limit else self._max_tokens
        has_key = any(word.startswith("--api-key") for word in setup.args) or bool(_KEY_VARIABLES & setup.env.keys())
        return LlamaApi(server, max_tokens, bool(self.plan.draft_model), has_key)

    def profiling(self) -> LlamaLauncher:
        plan, setup = self.plan, self.plan.setup
        # Both print at the debug level. A warm-up would be counted as prefill.
        env = {"GGML_HEXAGON_PROFILE": "1", "GGML_SCHED_DEBUG": "2", **plan.env}
        setup = replace(setup, args=(*setup.args, "-v", "--no-warmup"))
        return LlamaLauncher(replace(plan, env=env, setup=setup), self.flag_probe)

    def library_test(self, port: int) -> Command | None:
        program = self._first_of(_ONE_SHOT + _SERVER)
        if not program or "--list-devices" not in self._help(program):
            return None
        # --device comes first, so that an accelerator that did not register is an error.
        device = [option for option in model_options(self.plan, ASSUMED) if option[0] == "--device"]
        return Command((*program, *device[0], "--list-devices"), environment(self.plan), self.plan.folder)

    def build(self, log: Iterable[str]) -> str | None:
        program = self._first_of(_ONE_SHOT + _SERVER)
        if (logged := output.build(log)) or not program or "--version" not in self._help(program):
            return logged
        return output.build(self.flag_probe.ask(*program, "--version").splitlines())

    def is_private(self, line: str) -> bool:
        return "api_keys: ****" in line  # It shows the key's last characters.

    def _runs_chat_program(self) -> bool:
        program = self._first_of(_ONE_SHOT)
        return program is not None and _is_chat_program(self._help(program))

    def _first_of(self, choices: tuple[tuple[str, ...], ...]) -> tuple[str, ...] | None:
        programs = self.plan.programs
        return next(((programs[name], *rest) for name, *rest in choices if name in programs), None)

    def _help(self, program: tuple[str, ...]) -> Help:
        return self.flag_probe.help(*program) or ASSUMED

    def _command(self, program: tuple[str, ...], options: list[Option], last: Option) -> Command:
        plan, own = self.plan, self.plan.setup.args
        argv = (*program, "-m", plan.model, *accepted(options, self._help(program), own), *own, *last)
        return Command(argv, environment(plan), plan.folder)


def _is_chat_program(help_: Help) -> bool:
    return "--show-timings" in help_
