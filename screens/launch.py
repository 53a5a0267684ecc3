"""The Launch page: pick a setup, run it or chat with it, and watch its log."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.widgets import Input

from workbench.bench.recorded import generate_and_record
from workbench.device.protocol import Device
from workbench.errors import Cancelled, WorkbenchError
from workbench.findings import Finding, Severity
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.running.chat import Conversation
from workbench.running.generate import known_answer_check
from workbench.running.serve import ServeEvent, Serving, serve
from workbench.runtimes.events import Event, LogLine, Outcome, Started, Token
from workbench.setups.setup import Setup
from workbench.text import counted

from . import setups
from .dialogs import ShowText
from .page import Page
from .widgets.cells import MUTED
from .widgets.findings import FindingsList, summary
from .widgets.log_pane import LogPane
from .widgets.prompt_input import PromptInput
from .widgets.run_summary import Figures, SetupSummary
from .widgets.transcript import Transcript

T = TypeVar("T")
_SAMPLE_PROMPT = "What is the capital of France?"
_SERVE_PORT = 8080
_BUSY = "The model is busy. Escape stops it."


class LaunchPage(Page):
    HELP = """
    Runs the setup on the selected device, after checking it and sending what the device lacks.

    **Enter** starts a chat, which keeps the model loaded between turns. **r** runs the prompt once, as
    `workbench run` does. Speeds are the runtime's own figures, and "ran on" is the share of the weights that its
    log shows on each processor.
    """
    SCOPED_CSS = False
    BINDINGS = [
        Binding("enter,i", "type", "Chat", tooltip="Type a prompt"),
        Binding("f", "fix", "Fix", tooltip="Apply the fix of the finding under the cursor"),
        Binding("e", "edit_setup", "Edit setup", tooltip="Pick the runtime, the model and their options"),
        Binding("o", "open_setup", "Open", tooltip="Open a saved setup"),
        Binding("ctrl+s", "save_setup", "Save", tooltip="Save the setup in workbench.toml"),
        Binding("n", "new_chat", "New chat", tooltip="Forget the turns so far"),
        Binding("b", "bench", "Bench", tooltip="Measure or tune the setup, and compare past runs"),
        Binding("k", "known_answer", "Known answer", False, tooltip="Check the backend's answer against the CPU's"),
        Binding("u", "unload", "Unload", False, tooltip="Take the chat's model out of the device's memory"),
        Binding("v", "serve", "Serve", False, tooltip=f"An OpenAI-style endpoint on port {_SERVE_PORT} of this host"),
        Binding("m", "command", "Command", tooltip="The exact command of the latest launch"),
        Binding("y", "copy_answer", "Copy answer", False, tooltip="Copy the latest answer"),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._transcript = Transcript("Press Enter to chat, or r to run a sample prompt.")
        self._figures = Figures(classes="panel summary")
        self._findings = FindingsList(classes="panel")
        self._input = PromptInput(
            placeholder="Prompt · enter sends · esc leaves this field", compact=True, select_on_focus=False
        )
        self._conversation: Conversation | None = None
        self._prompt, self._command = _SAMPLE_PROMPT, ""
        self._job: Job | None = None

    def compose(self) -> ComposeResult:
        with Container(id="heading"):
            yield SetupSummary(classes="panel summary")
            yield self._figures
        with Container(id="body"):
            yield Vertical(self._transcript, self._input, id="chat", classes="panel")
            yield Vertical(self._findings, LogPane(self.app.live_log), id="side")

    def on_mount(self) -> None:
        self.query_one("#chat").border_title = "Answer"
        self._figures.border_title = "Simulated run" if self.app.session.simulate else "Latest run"
        self.watch(self.app, "setup", self._setup_changed, init=False)
        self.watch(self.app, "serial", lambda: self._start_afresh(), init=False)
        self.watch(self.app, "plan", self._show_plan)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self._input and event.value.strip():
            self._ask(self._input.prompt, self._chat)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "fix" or (self.has_class("-trouble") and self._findings.check_action(action, parameters))

    def action_fix(self) -> None:
        self._findings.action_fix()

    def action_type(self) -> None:
        self._input.focus()

    def action_run(self) -> None:
        self._ask(self._input.prompt or self._prompt, self._generate)

    def action_edit_setup(self) -> None:
        setups.edit(self.app)

    def action_open_setup(self) -> None:
        setups.open_saved(self.app)

    def action_save_setup(self) -> None:
        setups.save(self.app)

    def action_new_chat(self) -> None:
        if self._conversation:
            self._conversation.reset()
        if self._job:
            self.app.say(_BUSY)
        else:
            self._transcript.clear()

    def action_unload(self) -> None:
        self.app.say("No model is loaded now.")
        self.unload()

    def unload(self) -> None:
        if self._job:
            self._job.cancel()
        if conversation := self._conversation:
            self.app.tasks.start(None, lambda _: conversation.close())

    def action_bench(self) -> None:
        from .bench import BenchScreen

        self.unload()
        self.app.push_screen(BenchScreen())

    def action_known_answer(self) -> None:
        def done(findings: list[Finding]) -> None:
            self._end(*(("✗ " + findings[0].title, "$text-error") if findings else ("✓ Right", "$text-success")))
            self._show_findings(findings)

        def check(device: Device, setup: Setup, job: Job) -> list[Finding]:
            self._make_room()
            return known_answer_check(device, setup, job, self._listen)

        self._start("Known-answer check", "Checking", check, done)

    def action_serve(self) -> None:
        def ready(event: ServeEvent) -> None:
            if isinstance(event, Serving):
                self.app.call_later(self._transcript.add, f"Serving at {event.url}. Escape stops it.")

        def serving(device: Device, setup: Setup, job: Job) -> list[Finding]:
            self._conversation = self._conversation or Conversation(device, setup, self._listen)
            return serve(self._conversation.model, _SERVE_PORT, job, ready)

        def ended(findings: list[Finding]) -> None:
            self._end("✗ The server ended", "$text-error")
            self._show_findings(findings)

        self._start("OpenAI-style endpoint", "Serving", serving, ended)

    def action_command(self) -> None:
        self.app.push_screen(ShowText("On the device", self._command or "Nothing has been launched yet."))

    def action_copy_answer(self) -> None:
        if answer := self._transcript.last_answer:
            self.app.copy(answer, "the answer")
        else:
            self.app.say("There is no answer to copy yet.")

    def _ask(self, prompt: str, how: Callable[[str, Device, Setup, Job], Outcome]) -> None:
        if self._start(prompt, "Running", partial(how, prompt), self._answered):
            self._prompt, self._input.value = prompt, ""

    def _start(
        self, heading: str, title: str, work: Callable[[Device, Setup, Job], T], done: Callable[[T], None]
    ) -> bool:
        if self._job:
            self.app.say(_BUSY)
        elif self.app.setup is None:
            self.action_edit_setup()
        elif device := self.app.require_device():
            self._transcript.begin(heading)
            self._figures.reset()
            self._job = self.app.tasks.start(title, partial(work, device, self.app.setup), done, self._failed)
            return True
        return False

    def _chat(self, prompt: str, device: Device, setup: Setup, job: Job) -> Outcome:
        self._conversation = self._conversation or Conversation(device, setup, self._listen)
        return self._conversation.ask(prompt, job)

    def _generate(self, prompt: str, device: Device, setup: Setup, job: Job) -> Outcome:
        self._make_room()
        return generate_and_record(device, setup, prompt, job, self._listen)

    def _make_room(self) -> None:
        """For work that loads its own copy of the model."""
        if self._conversation:
            self._conversation.close()

    def _listen(self, event: Event) -> None:
        if isinstance(event, LogLine):
            self.app.live_log.add_output(event.text)
        else:
            self.app.call_later(self._hear, event)

    def _hear(self, event: Event) -> None:
        self._figures.hear(event)
        if isinstance(event, Token):
            self._transcript.add(event.text)
            if self._job and not self._job.cancelled:
                self._job.report("Answering")
        elif isinstance(event, Started):
            self._command = event.command

    def _answered(self, outcome: Outcome) -> None:
        self._figures.conclude(outcome)
        self._show_findings(list(outcome.findings))
        causes = [finding.cause for finding in outcome.findings]
        if "garbled-output" in causes:
            self._end("! This looks garbled. Press k to check it against the CPU.", "$text-warning")
        elif not outcome.ok:
            self._end(f"✗ {outcome.findings[0].title}", "$text-error")
        else:
            self._end("Stopped" if outcome.stopped else counted(outcome.generated_tokens or 0, "token"))

    def _failed(self, error: WorkbenchError) -> None:
        if isinstance(error, Cancelled):
            self._end("Stopped")
        else:
            self._end(f"✗ {error.title}. {error.remedy}", "$text-error")

    def _end(self, remark: str, style: str = MUTED) -> None:
        self._job = None
        self._transcript.end(remark, style)

    def _setup_changed(self, before: Setup | None, setup: Setup | None) -> None:
        only_renamed = before and setup and replace(before, name=setup.name) == setup
        self._start_afresh(keep_answers=bool(only_renamed))

    def _start_afresh(self, *, keep_answers: bool = False) -> None:
        """Answers and figures must not stand under another setup's or device's name."""
        self.unload()
        self._conversation = None
        if not keep_answers:
            self._transcript.clear()
            self._figures.reset()

    def _show_plan(self, plan: Plan | WorkbenchError | None) -> None:
        self.query_one(SetupSummary).show(self.app.setup, plan)
        self._show_findings(list(plan.findings) if isinstance(plan, Plan) else [])

    def _show_findings(self, findings: list[Finding]) -> None:
        """Notes alone do not take the log's room; the Libraries page lists them."""
        self.set_class(any(finding.severity is not Severity.NOTE for finding in findings), "-trouble")
        self._findings.border_title = summary(findings)
        self._findings.show(findings)
        self.refresh_bindings()
