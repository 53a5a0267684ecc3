"""The Launch page: pick a setup, run it or chat with it, and watch its log."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.events import Paste

from workbench.bench.recorded import generate_and_record
from workbench.device.protocol import Device
from workbench.errors import Cancelled, WorkbenchError
from workbench.findings import Finding, faults, has_error
from workbench.job import Job
from workbench.planning.plan import Plan
from workbench.running.chat import Conversation
from workbench.running.figures import answer_summary
from workbench.running.generate import known_answer_check
from workbench.runtimes.events import Event, Loaded, LogLine, Outcome, Shares, Started, Token
from workbench.setups.setup import Setup
from workbench.text import sanitize

from . import choosing, setups
from .dialogs import Ask, ShowText
from .page import Page
from .widgets.cells import MUTED
from .widgets.findings import STYLES, FindingsList, summary
from .widgets.log_pane import LogPane
from .widgets.prompt_input import PromptInput
from .widgets.run_summary import Figures, SetupSummary
from .widgets.serve_panel import ServePanel
from .widgets.transcript import Transcript

T = TypeVar("T")
_SAMPLE_PROMPT = "What is the capital of France?"
_WELCOME = "Press Enter to chat, or r to run a sample prompt."
_WELCOME_WHILE_TYPING = "Type a question, and press Enter."
_BUSY = "The model is busy. Escape stops it."


class LaunchPage(Page):
    HELP = """
    Runs the setup on the selected device, after checking it and sending what the device lacks.

    **Enter** starts a chat, which keeps the model loaded between turns. **v** serves that same model to other
    programs. **r** runs the prompt once, as `workbench run` does. Speeds are the runtime's own figures, and "ran on"
    is the share of the weights that its log shows on each processor.
    """
    SCOPED_CSS = False
    BINDINGS = [
        Binding("enter", "type", "Chat", tooltip="Type a prompt"),
        Binding("f", "fix", "Fix", tooltip="Apply the fix of the finding under the cursor"),
        Binding("v", "serve", "Serve", tooltip="Let other programs use the model, through the OpenAI API"),
        Binding("v", "stop_serving", "Stop serving", tooltip="Close the endpoint"),
        Binding("e", "edit_setup", "Edit setup", tooltip="Pick the runtime, the model and their options"),
        Binding("m", "pick_model", "Models", tooltip="Pick another model: one at hand, or one to download"),
        Binding("ctrl+n", "new_chat", "New chat", tooltip="Forget the turns so far"),
        Binding("b", "bench", "Bench", tooltip="Measure or tune the setup, and compare past runs"),
        Binding("ctrl+s", "save_setup", "Save", tooltip="Save the setup in workbench.toml"),
        Binding("o", "open_setup", "Open", tooltip="Open a saved setup"),
        Binding("S", "system_prompt", "System prompt", tooltip="Standing instructions for the model in a chat"),
        Binding("M", "command", "Command", tooltip="The exact command of the latest launch"),
        Binding("z", "thinking", "Thinking", False, tooltip="Show or fold what the model thought before its answer"),
        Binding("K", "known_answer", "Known answer", False, tooltip="Check the backend's answer against the CPU's"),
        Binding("U", "unload", "Unload", False, tooltip="Take the chat's model out of the device's memory"),
        Binding("y", "copy_answer", "Copy answer", False, tooltip="Copy the latest answer"),
        Binding("pageup", "scroll_chat(-1)", show=False, priority=True),
        Binding("pagedown", "scroll_chat(1)", show=False, priority=True),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._transcript = Transcript(_WELCOME)
        self._figures = Figures(classes="panel summary")
        self._findings = FindingsList(classes="panel")
        self._input = PromptInput("Ask anything")
        self._endpoint = ServePanel()
        self._conversation: Conversation | None = None
        self._prompt, self._command, self._system = _SAMPLE_PROMPT, "", ""
        self._warned: set[str] = set()
        self._job: Job | None = None
        self._loading: Job | None = None

    def compose(self) -> ComposeResult:
        with Container(id="heading"):
            yield SetupSummary(classes="panel summary")
            yield self._figures
        yield self._endpoint
        with Container(id="body"):
            yield Vertical(self._transcript, self._input, id="chat", classes="panel")
            yield Vertical(self._findings, LogPane(self.app.live_log), id="side")

    def on_mount(self) -> None:
        self._figures.border_title = "Simulated run" if self.app.session.simulate else "Latest run"
        self._show_titles()
        self.watch(self.app, "setup", self._setup_changed, init=False)
        self.watch(self.app, "serial", lambda: self._start_afresh(), init=False)
        self.watch(self.app, "plan", self._show_plan)
        self.watch(self._input, "has_focus", self._show_welcome)

    def on_unmount(self) -> None:
        if self._conversation:
            threading.Thread(target=self._conversation.close, daemon=True).start()

    def on_prompt_input_submitted(self, event: PromptInput.Submitted) -> None:
        if event.prompt:
            self._ask(event.prompt, self._chat)

    def on_paste(self, event: Paste) -> None:
        if self._transcript.has_focus:
            self._input.focus()
            self._input.post_message(Paste(event.text))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "fix":
                return self.has_class("-trouble") and self._findings.check_action(action, parameters)
            case "serve" | "stop_serving":
                return self._endpoint.is_serving == (action == "stop_serving")
            case "scroll_chat":
                return self._input.has_focus
        return True

    def start_chat(self) -> None:
        """Go to the prompt, and load the model while the user types."""
        self._input.focus()
        if self.app.device and not self._job:
            self._load()

    def toggle_log(self) -> bool:
        if is_below_chat := self.screen.has_class("-narrow"):
            self.toggle_class("-details")
            details = self._findings if self.has_class("-trouble") else self.query_one("LogLines")
            (details if self.has_class("-details") else self._transcript).focus()
        return is_below_chat

    def action_fix(self) -> None:
        self._findings.action_fix()

    def action_type(self) -> None:
        if choosing.is_ready(self.app) or not self.app.device:
            self._input.focus()
        else:
            choosing.make_ready(self.app, self.app.setup or Setup(), self.start_chat)

    def action_pick_model(self) -> None:
        choosing.pick_model(self.app, self.app.setup or Setup(), self.start_chat)

    def action_scroll_chat(self, pages: int) -> None:
        (self._transcript.scroll_page_up if pages < 0 else self._transcript.scroll_page_down)(animate=False)

    def action_run(self) -> None:
        if self._has_room_for_another_copy():
            self._ask(self._input.prompt or self._prompt, self._generate)

    def action_edit_setup(self) -> None:
        choosing.edit(self.app)

    def action_open_setup(self) -> None:
        setups.open_saved(self.app)

    def action_save_setup(self) -> None:
        setups.save(self.app)

    def action_new_chat(self) -> None:
        if self._job:
            self.app.say(_BUSY)
            return
        if self._conversation:
            self._conversation.reset()
        self._clear_chat()

    def action_system_prompt(self) -> None:
        def keep(typed: list[str] | None) -> None:
            if typed is not None:
                (self._system,) = typed
                self._show_titles()

        note = "Standing instructions, sent before every turn of the chat. Leave it empty for the model's own."
        self.app.push_screen(Ask("System prompt", {"Instructions": self._system}, note), keep)

    def action_thinking(self) -> None:
        if self._transcript.reply:
            self._transcript.reply.toggle_thinking()

    def action_unload(self) -> None:
        self.app.say("No model is loaded now.")
        self.unload()

    def unload(self) -> None:
        """Stop all that uses the model, and take it out of the device's memory."""
        if self._endpoint.is_serving:
            self.action_stop_serving()
        for job in filter(None, (self._job, self._loading)):
            job.cancel()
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

        if self._has_room_for_another_copy():
            self._start("Known-answer check", "Checking", check, done)

    def action_serve(self) -> None:
        def ended(findings: list[Finding]) -> None:
            self._remark("✗ The endpoint has closed, because the model's server ended", "$text-error")
            self._show_findings(findings)

        self._load(then=lambda conversation: self._endpoint.start(conversation.model, ended))

    def action_stop_serving(self) -> None:
        self._endpoint.stop()
        self.app.say("The endpoint is closed.")

    def action_command(self) -> None:
        self.app.push_screen(ShowText("On the device", self._command or "Nothing has been launched yet."))

    def action_copy_answer(self) -> None:
        if (reply := self._transcript.reply) and reply.answer:
            self.app.copy(reply.answer, "the answer")
        else:
            self.app.say("There is no answer to copy yet.")

    def _load(self, then: Callable[[Conversation], None] = lambda _: None) -> None:
        """Stage and load the chat's model. A prompt that is sent meanwhile waits for it."""
        if not (chosen := self._device_and_setup()):
            return
        conversation = self._conversation_with(*chosen)

        def loaded(outcome: Outcome) -> None:
            if conversation is not self._conversation:
                return
            if not self._job:
                self._show_outcome(outcome)
            if outcome.ok:
                then(conversation)

        self._loading = self.app.tasks.start("Loading", conversation.load, loaded, group="load")

    def _ask(self, prompt: str, how: Callable[[str, Device, Setup, Job], Outcome]) -> None:
        if self._start(prompt, "Running", partial(how, prompt), self._answered):
            self._prompt = prompt
            self._input.accept()

    def _start(
        self, heading: str, title: str, work: Callable[[Device, Setup, Job], T], done: Callable[[T], None]
    ) -> bool:
        if self._job:
            self.app.say(_BUSY)
            return False
        if not (chosen := self._device_and_setup()):
            return False
        self._conversation_with(*chosen)
        if self.has_class("-trouble"):
            self.remove_class("-details")
        self.add_class("-begun")
        self._transcript.begin(heading)
        self._figures.reset()
        self._job = self.app.tasks.start(title, partial(work, *chosen), done, self._failed)
        return True

    def _device_and_setup(self) -> tuple[Device, Setup] | None:
        """Return the device and setup to run. If either is lacking, ask for it and return None."""
        if not (self.app.setup and choosing.is_ready(self.app)):
            choosing.make_ready(self.app, self.app.setup or Setup(), self.start_chat)
        elif device := self.app.require_device():
            return device, self.app.setup
        return None

    def _conversation_with(self, device: Device, setup: Setup) -> Conversation:
        self._conversation = self._conversation or Conversation(device, setup, self._listen)
        self._conversation.system = self._system
        return self._conversation

    def _chat(self, prompt: str, device: Device, setup: Setup, job: Job) -> Outcome:
        if not (conversation := self._conversation):
            raise Cancelled  # The setup has just changed.
        return conversation.ask(prompt, job)

    def _generate(self, prompt: str, device: Device, setup: Setup, job: Job) -> Outcome:
        self._make_room()
        return generate_and_record(device, setup, prompt, job, self._listen)

    def _has_room_for_another_copy(self) -> bool:
        if self._endpoint.is_serving:
            self.app.say("This loads its own copy of the model. Press v to stop serving first, or Enter to chat.")
        return not self._endpoint.is_serving

    def _make_room(self) -> None:
        """Unload the chat's model, before work that loads its own copy."""
        if self._loading:
            self._loading.cancel()
        if self._conversation:
            self._conversation.close()

    def _listen(self, event: Event) -> None:
        if isinstance(event, LogLine):
            self.app.live_log.add_output(event.text)
        else:
            self.app.call_later(self._hear, event)

    def _hear(self, event: Event) -> None:
        self._figures.hear(event)
        match event:
            case Token(text):
                self._transcript.add(text)
                if self._job and not self._job.cancelled:
                    self._job.report("Answering")
            case Started(command):
                self._command = command
            case Loaded(placement):
                self._show_titles(placement)

    def _answered(self, outcome: Outcome) -> None:
        self._job = None
        self._figures.conclude(outcome)
        if outcome.ok:
            self._remark(answer_summary(outcome) or "The model gave no answer")
        self._show_outcome(outcome)

    def _show_outcome(self, outcome: Outcome) -> None:
        """Show how an answer ended. An error ends the turn, and a warning is mentioned only once in a chat."""
        problems = faults(outcome.findings)
        if any(finding.cause == "garbled-output" for finding in problems):
            self._remark("! This looks garbled. Press K to check it against the CPU.", "$text-warning")
        elif not outcome.ok:
            self._remark(f"✗ {problems[0].title}", "$text-error")
        else:
            for finding in outcome.findings:
                if (finding in problems or finding.cause == "server-open") and finding.title not in self._warned:
                    self._warned.add(finding.title)
                    self._remark(f"{finding.severity.symbol} {finding.title}", STYLES[finding.severity])
        self._show_findings(list(outcome.findings))

    def _failed(self, error: WorkbenchError) -> None:
        if isinstance(error, Cancelled):
            self._end("Stopped")
        else:
            self._end(f"✗ {error.title}. {error.remedy}", "$text-error")

    def _end(self, remark: str, style: str = MUTED) -> None:
        self._job = None
        self._remark(remark, style)

    def _remark(self, text: str, style: str = MUTED) -> None:
        if self._conversation:  # Otherwise it is late news of an earlier setup.
            self._transcript.remark(text, style)

    def _setup_changed(self, before: Setup | None, setup: Setup | None) -> None:
        if not (before and setup and replace(before, name=setup.name) == setup):
            self._start_afresh()

    def _start_afresh(self) -> None:
        """Unload the model and clear the chat, so that no answer stands under another setup's or device's name."""
        self.unload()
        self._conversation = None
        self._clear_chat()
        self._show_titles()

    def _clear_chat(self) -> None:
        self._transcript.clear()
        self._figures.reset()
        self._warned.clear()
        self.remove_class("-begun")

    def _show_welcome(self, is_typing: bool) -> None:
        self._transcript.welcome.update(_WELCOME_WHILE_TYPING if is_typing else _WELCOME)

    def _show_titles(self, placement: Shares | None = None) -> None:
        chat, setup = self.query_one("#chat"), self.app.setup
        if placement and setup:
            chat.border_title = Content(sanitize(f"{setup.model_name} on the {placement.largest.upper()}"))
        elif not self._conversation:
            chat.border_title = "Chat"
        chat.border_subtitle = Content(sanitize(f"System prompt: {self._system}" if self._system else ""))

    def _show_plan(self, plan: Plan | WorkbenchError | None) -> None:
        self.query_one(SetupSummary).show(self.app.setup, plan)
        self._show_findings(list(plan.findings) if isinstance(plan, Plan) else [])

    def _show_findings(self, findings: list[Finding]) -> None:
        """List the findings if any is a fault. In a narrow terminal, only an error takes room from the answers."""
        was_troubled, is_troubled = self.has_class("-trouble"), bool(faults(findings))
        self.set_class(is_troubled, "-trouble")
        if was_troubled or is_troubled:
            self.set_class(has_error(findings) or (is_troubled and self._transcript.is_empty), "-details")
        self._findings.border_title = summary(findings)
        self._findings.show(findings)
        self.refresh_bindings()
