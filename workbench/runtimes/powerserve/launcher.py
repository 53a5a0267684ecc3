"""Launching PowerServe. Always on a terminal: on a pipe, its errors are still buffered when it aborts."""

from __future__ import annotations

import posixpath
from typing import TYPE_CHECKING

from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Elf, Mark
from workbench.artifacts.source import Source
from workbench.device.protocol import Command
from workbench.errors import BadInput
from workbench.planning.plan import Plan
from workbench.runtimes.base import DEFAULT_MAX_TOKENS, Api, PromptFile, ServerLauncher
from workbench.runtimes.helptext import FlagProbe, Help
from workbench.runtimes.powerserve import output
from workbench.runtimes.powerserve.folders import PowerServeModel
from workbench.setups.setup import Backend

if TYPE_CHECKING:
    from workbench.runtimes.chat_template import ChatTemplate
    from workbench.runtimes.server import Server

_CONTEXT_IF_UNKNOWN = 512
_DRAFT_TOKENS = 32
"""Speculation puts a tree of guesses into the cache."""


class PowerServeLauncher(ServerLauncher):
    ready_path = "/v1/models"
    loaded_marker = output.LAST_SETTING
    answer = staticmethod(output.answer)
    speeds = staticmethod(output.speeds)
    placement = staticmethod(output.placement)
    build = staticmethod(output.build)

    def __init__(self, plan: Plan, flag_probe: FlagProbe) -> None:
        super().__init__(plan, flag_probe)
        self._quotes_prompt = output.PromptLines()

    def is_private(self, line: str) -> bool:
        return self._quotes_prompt(line)

    def chat_template(self) -> ChatTemplate | None:
        from workbench.runtimes.chat_template import ChatTemplate

        model = self.plan.artifact
        return ChatTemplate.of_gguf(model.files.get("vocab.gguf")) if isinstance(model, PowerServeModel) else None

    def can_serve(self) -> bool:
        """Whether there is a server for this plan. A QNN build's ignores --no-qnn, so it cannot use the CPU."""
        plan = self.plan
        server = plan.programs.get("powerserve-server")
        content = next((file.content for file in plan.files if file.destination == server), None)
        program = identify(content) if isinstance(content, Source) else None
        always_npu = isinstance(program, Elf) and Mark.OPENS_QNN in program.marks
        return server is not None and not (always_npu and plan.backend is Backend.CPU)

    def one_shot(self, prompt: PromptFile | None) -> Command | None:
        plan = self.plan
        if not (program := plan.programs.get("powerserve-run")):
            return None
        # A full context aborts it. A prompt has no more tokens than bytes, and seldom more than a third as many.
        room = max(self._room - (prompt.size if prompt else 0) - 2, self._room // 4)
        max_tokens = plan.setup.max_tokens or min(DEFAULT_MAX_TOKENS, room)
        # It generates one token fewer than it is asked for.
        options: list[tuple[str, ...]] = [("-m", plan.model), ("-n", str(max_tokens + 1))]
        if plan.backend is Backend.CPU:
            options.append(("--no-qnn",))
        elif plan.draft_model:
            options += [("--draft-model", plan.draft_model), ("--use-spec",)]
        if prompt:
            options.append(("-f", prompt.path))
        return self._command(program, options)

    def server(self, port: int, prompt_bytes: int = 0, key_file: str | None = None) -> Command:
        plan = self.plan
        if not (program := plan.programs.get("powerserve-server")):
            raise BadInput(f"There is no powerserve-server in {plan.setup.runtime}")
        if not self.can_serve():
            raise BadInput(
                "This build of PowerServe's server always uses the NPU",
                "It ignores --no-qnn. Build powerserve-run too, or use a build without POWERSERVE_WITH_QNN.",
            )
        if any(argument.partition("=")[0] == "--port" for argument in plan.setup.args):
            raise BadInput("Workbench chooses the server's port on the device", "For the host's, put --port before --.")
        return self._command(program, [("--host", "127.0.0.1"), ("--port", str(port))])

    def api(self, server: Server) -> Api:
        # HTTP is slow to load, and staging needs none.
        from workbench.runtimes.powerserve.api import PowerServeApi

        plan = self.plan
        draft = plan.draft_model if plan.backend is Backend.NPU else None
        folders = "+".join(posixpath.relpath(path, plan.folder) for path in (plan.model, draft) if path)
        return PowerServeApi(server, folders, self._room, plan.setup)

    def library_test(self, port: int) -> Command | None:
        """Start the server, which opens the NPU at once, and a model only when one is asked for."""
        usable = "powerserve-server" in self.plan.programs and self.plan.backend is Backend.NPU
        return self.server(port) if usable else None

    @property
    def _room(self) -> int:
        """The tokens that a prompt and its answer may have together."""
        plan, model = self.plan, self.plan.artifact
        if not isinstance(model, PowerServeModel):
            return _CONTEXT_IF_UNKNOWN
        if plan.backend is Backend.NPU and model.npu_tokens:
            return model.npu_tokens - (_DRAFT_TOKENS if plan.draft_model else 0)
        length = model.llm_config.get("n_ctx")
        return length if isinstance(length, int) else _CONTEXT_IF_UNKNOWN

    def _command(self, program: str, options: list[tuple[str, ...]]) -> Command:
        plan, own = self.plan, self.plan.setup.args
        folders = [("-d", plan.folder), *([("--lib-folder", plan.dsp_folder)] if plan.dsp_folder else [])]
        # It refuses a flag that is given twice.
        help_ = self.flag_probe.help(program) if own else Help("")
        unset = [option for option in folders + options if not help_.is_set(option[0], own)]
        argv = (program, *(word for option in unset for word in option), *own)
        return Command(argv, plan.env, plan.folder, pty=True)
