"""A conversation in the terminal: typed turns or piped ones, and what is said between them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import BinaryIO

import click

from workbench.cli.output import Watcher, aside, exit_for, progress, show_error, show_findings
from workbench.cli.reply import reply_printer
from workbench.device.protocol import Device
from workbench.errors import Cancelled, WorkbenchError
from workbench.findings import Finding, faults
from workbench.job import Job
from workbench.running.chat import Conversation
from workbench.running.figures import answer_summary, where_it_runs
from workbench.running.prompts import read_turns
from workbench.runtimes.events import Event, Listener, Outcome, Planned, Token, ignore
from workbench.setups.setup import Setup
from workbench.text import nearest

_COMMANDS = {
    "/new": "Forget the turns so far",
    "/system": "Show the system prompt, or set it: /system TEXT",
    "/help": "Show this",
    "/exit": "Leave, as Ctrl+D does",
}
_KEYS = {"Enter": "Send", "Ctrl+J": "Start a new line", "Up": "Recall a prompt", "Ctrl+C": "Stop the answer"}


class TerminalChat:
    def __init__(self, device: Device, setup: Setup, system: str | None, *, force: bool, verbose: bool) -> None:
        self._conversation = Conversation(device, setup, lambda event: self._listener(event), system, force)
        self._listener: Listener = ignore
        self._verbose = verbose
        self._reported: set[str] = set()

    def load(self) -> None:
        """Stage and load the model, and say where it runs. Exits if it cannot."""
        with self._showing_progress() as (job, _):
            outcome = self._conversation.load(job)
        self._report(outcome.findings)
        exit_for(outcome.findings)
        aside(where_it_runs(outcome))

    def answer_lines(self, stream: BinaryIO) -> None:
        """Take each line as a turn. Exits at the first that fails, since later ones may build on it."""
        for prompt in read_turns(stream):
            exit_for(self._ask(prompt, stoppable=False).findings)

    def converse(self) -> None:
        """Take typed turns until the user leaves. A failure ends only its own turn."""
        from workbench.cli.prompting import typed_prompts, typing_ahead  # Slow to load, and a pipe has no use for it.

        aside("Enter sends, Ctrl+J starts a new line, Ctrl+D leaves. /help has more.")
        with typing_ahead():
            for typed in typed_prompts():
                word, *rest = typed.split(maxsplit=1)
                if word in ("/exit", "/quit", "/bye"):
                    return
                if word in _COMMANDS or (word.startswith("/") and word[1:].isalpha() and not rest):
                    self._obey(word, "".join(rest))
                else:
                    self._take_turn(typed)

    def close(self) -> None:
        self._conversation.close()

    def _take_turn(self, prompt: str) -> None:
        try:
            self._ask(prompt, stoppable=True)
        except Cancelled:
            aside("Stopped")
        except WorkbenchError as error:
            show_error(error)
            aside("The conversation is kept. Up recalls the prompt.")

    def _obey(self, command: str, argument: str) -> None:
        conversation = self._conversation
        if command == "/new":
            conversation.reset()
            aside("A new chat.")
        elif command == "/system":
            conversation.system = argument or conversation.system
            aside(f"System prompt: {conversation.system or 'none'}")
        elif command == "/help":
            aside("\n".join(f"{name:9}{meaning}" for name, meaning in (_KEYS | _COMMANDS).items()))
        else:
            aside(f"There is no command {command}. {nearest(command, _COMMANDS)}")

    def _ask(self, prompt: str, stoppable: bool) -> Outcome:
        """Print one answer. The model runs on a thread, so that Ctrl+C can stop the answer and keep the chat."""
        with self._showing_progress() as (job, watcher), closing(reply_printer()) as printer:

            def hear(event: Event) -> None:
                if isinstance(event, Token):
                    watcher.clear_progress()
                    printer.add(event.text)
                elif not isinstance(event, Planned):
                    watcher(event)

            self._listener = hear
            with ThreadPoolExecutor(1) as pool:
                asking = pool.submit(self._conversation.ask, prompt, job)
                try:
                    while not wait([asking], timeout=0.2).done:  # Windows cannot interrupt a wait with no timeout.
                        pass
                except KeyboardInterrupt:
                    job.cancel()
                    if not stoppable:
                        raise
        outcome = asking.result()
        if outcome.ok:
            aside(answer_summary(outcome))
        self._report(outcome.findings, again=not outcome.ok)
        return outcome

    @contextmanager
    def _showing_progress(self) -> Iterator[tuple[Job, Watcher]]:
        with progress() as job:
            self._listener = watcher = Watcher(job, show_log=self._verbose)
            try:
                yield job, watcher
            finally:
                self._listener = ignore

    def _report(self, findings: tuple[Finding, ...], again: bool = False) -> None:
        """A warning is shown once, and not after each answer. Notes are shown only with -v."""
        worth_showing = findings if self._verbose else faults(findings)
        if new := [finding for finding in worth_showing if again or finding.title not in self._reported]:
            click.echo(err=True)
            show_findings(new, stderr=True)
            self._reported.update(finding.title for finding in new)
