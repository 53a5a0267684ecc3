"""The app: its frame, themes and command palette."""

import gc
from collections.abc import Iterable
from itertools import chain
from typing import cast

from textual.app import SystemCommand
from textual.binding import Binding
from textual.events import Event, Key, Paste
from textual.screen import Screen

from workbench.session import Session
from workbench.setups.setup import Setup

from . import themes
from .actions import actions_of, sections_within
from .base_app import BaseApp
from .frame import Frame
from .key_gate import KeyGate


class WorkbenchApp(BaseApp):
    TITLE = "Workbench"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]
    BINDINGS = [Binding("ctrl+c", "copy_or_quit", show=False, priority=True)]

    def __init__(self, session: Session, presenting: Setup | None = None) -> None:
        super().__init__(session, presenting, on_activity=lambda: self.frame.show_activity())
        # At the default of 700, painting a busy log sets off a full collection, and a stall, about once a second.
        gc.set_threshold(20_000)
        self.frame = Frame()
        self._presenting = presenting
        self._key_gate = KeyGate(self, lambda: self.say("Ignored some pasted text, because no text field is open."))
        self.gates_keys = False
        """Set for a real terminal, the only source of bursts."""
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.theme = name if (name := themes.remembered()) in self.available_themes else themes.DARK.name

    async def on_event(self, event: Event) -> None:
        is_new_input = isinstance(event, Key | Paste) and not event.is_forwarded
        if not (is_new_input and self.gates_keys and self._key_gate.holds(cast(Key | Paste, event))):
            await super().on_event(event)

    def on_unmount(self) -> None:
        themes.remember(self.theme)

    def get_key_display(self, binding: Binding) -> str:
        """Name a key for a hint. Enter is spelled out, since not every font has Textual's symbol."""
        return super().get_key_display(binding).replace("⏎", "enter")

    def get_default_screen(self) -> Screen[None]:
        return self.frame

    def on_ready(self) -> None:
        self.gates_keys = not self.is_headless
        self.fleet.start()
        if self._presenting:
            self.frame.action_present()

    def action_copy_or_quit(self) -> None:
        if selected := self.screen.get_selected_text():
            self.copy(selected, "the selection")
            self.screen.clear_selection()
        else:
            self.exit()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        sections = sections_within(self.frame.workspace) if screen is self.frame else {}
        actions = [*chain.from_iterable(sections.values()), *actions_of(screen)]
        by_words = {(action.binding.description, action.binding.tooltip): action for action in actions}
        for (name, tooltip), action in by_words.items():
            if action.is_available and action.binding.key != self.COMMAND_PALETTE_BINDING:
                yield SystemCommand(name, f"{action.key}  {tooltip}", action.run)
        yield SystemCommand("Theme", "Change the colours", self.action_change_theme)
