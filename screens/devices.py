"""The Devices page: what is attached, what each chip is, and which backends will work on it."""

from __future__ import annotations

import signal
from collections.abc import Callable
from typing import TYPE_CHECKING

from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import OptionList, Static

from workbench.errors import BadInput, Cancelled, NoDevice, SignInNeeded, WorkbenchError
from workbench.fleet import FleetState
from workbench.job import Job
from workbench.text import sanitize

from .page import Page
from .widgets.device_detail import DeviceDetail
from .widgets.device_list import DeviceList, name_of
from .widgets.vitals import Vitals

if TYPE_CHECKING:
    from workbench.inventory.survey import Inventory

_WIRELESS = "On the device, open Developer options, then Wireless debugging"


class DevicesPage(Page):
    HELP = """
    What each device is, and which backends will work on it. The highlighted device is the one that every
    page uses.

    **Enter** starts a chat on the device. With no setup, it offers a model and a runtime to download.

    Plugging in only reads. Enter, a click or **k** checks the device too: a small program then asks
    its NPU and GPU what they are. The answers are kept until the system is updated.

    Each fact is followed by its source. **✓** should work, **!** has caveats, **✗** will not work, and **?**
    could not be told.
    """
    BINDINGS = [
        Binding("enter", "chat", "Chat", priority=True, tooltip="Chat with a model on this device"),
        Binding("i", "issues", "Advice", tooltip="Show what to do, and the known issues with their sources"),
        Binding("y", "copy", "Copy", tooltip="Copy the facts as Markdown, without serial numbers"),
        Binding("c", "compare", "Compare", tooltip="Show two devices side by side, or one again"),
        Binding("k", "measure", "Check", tooltip="Ask the NPU and the GPU what they are, again"),
        Binding("plus", "connect", "Connect", tooltip="Connect to a phone over Wi-Fi, or to a Linux board over SSH"),
        Binding("W", "pair", "Pair", tooltip="Pair with a device over Wi-Fi, which is needed once"),
        Binding("pagedown", "turn(1)", show=False, priority=True),
        Binding("pageup", "turn(-1)", show=False, priority=True),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._list = DeviceList(classes="panel")
        self._vitals = Vitals(classes="panel")
        self._detail = DeviceDetail(classes="panel")
        self._empty = Static(classes="empty")
        self._other: str | None = None

    def compose(self) -> ComposeResult:
        yield Horizontal(self._list, self._vitals, id="overview")
        yield self._detail
        yield self._empty

    def on_mount(self) -> None:
        self.watch(self.app, "state", self._show_if_in_view)

    def on_page_shown(self) -> None:
        self._show(self.app.state)

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        # A key that is held down leaves events of rows that the cursor has since passed.
        if event.option.id and event.option_index == self._list.highlighted:
            self.app.fleet.select(event.option.id)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if serial := event.option.id:
            self.app.fleet.choose(serial)
            if any(each.serial == serial and each.needs_terminal for each in self.app.state.attached):
                self._connect(serial)

    async def action_chat(self) -> None:
        if (selected := self.app.fleet.state.selected) and selected.needs_terminal:
            self._connect(selected.serial)
            return
        if serial := self.app.fleet.state.serial:
            self.app.fleet.choose(serial)
            self.app.state = self.app.fleet.state  # The cursor may have moved a moment ago.
        await self.app.run_action("chat", self.screen)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "chat" and not self._list.has_focus:
            return False
        return not self.has_class("-empty") or action in ("connect", "pair")

    def action_turn(self, pages: int) -> None:
        self._detail.scroll_relative(y=pages * (self._detail.size.height - 1), animate=False)

    def action_issues(self) -> None:
        self._detail.toggle_issues()

    def action_copy(self) -> None:
        from workbench.inventory.describe import markdown
        from workbench.runtimes.registry import verdicts

        if shown := self._shown(self.app.state):
            pages = (markdown(each, verdicts(each.facts).values()) for each in shown)
            self.app.copy("\n".join(pages), "the facts as Markdown")
        else:
            self.app.say("There are no facts to copy yet.")

    def action_compare(self) -> None:
        from .dialogs import Choose

        state = self.app.state
        others = {
            each.serial: name_of(each, state)
            for each in state.attached
            if each.serial != state.serial and each.serial in state.inventories
        }
        if len(self._shown(state)) > 1:
            self._compare_with(None)
        elif len(others) > 1:
            self.app.push_screen(Choose("Compare with", others), self._compare_with)
        elif others:
            self._compare_with(*others)
        else:
            self.app.say("Attach a second device to compare this one with.")

    def action_measure(self) -> None:
        device = self.app.require_device()
        if device is None or device.serial in self.app.state.probing:
            return

        def measure(job: Job) -> None:
            from workbench.inventory.survey import probe_facts

            probe_facts(device, job, refresh=True)
            self.app.fleet.choose(device.serial)
            self.app.fleet.survey(device.serial)

        if not any(task.group == "measure" for task in self.app.tasks.running):
            self.app.tasks.start("Checking", measure, lambda _: self.app.say("Checked"), group="measure")

    def action_connect(self) -> None:
        note = (
            f"Android: HOST:PORT. {_WIRELESS}. If this computer is new to it, pair first with W.\n\n"
            "A Linux board: ssh://USER@HOST. This computer: local."
        )
        self._ask("Connect", note, ["Address"], self._connect)

    def action_pair(self) -> None:
        note = f"{_WIRELESS}, then Pair device with pairing code."
        self._ask("Pair", note, ["IP address and port", "Pairing code"], self._pair)

    def _ask(self, verb: str, note: str, labels: list[str], then: Callable[..., object]) -> None:
        from .dialogs import Ask

        def answered(answers: list[str] | None) -> None:
            if answers and all(answers):
                then(*answers)
            elif answers:
                self.app.tasks.complain(BadInput(f"{verb} needs every field filled in"))

        self.app.push_screen(Ask(f"{verb} over the network", dict.fromkeys(labels, ""), note, verb), answered)

    def _connect(self, address: str) -> None:
        def connect(_: Job) -> str:
            return self.app.session.hub_of(address).connect(address, may_ask=False)

        def failed(error: WorkbenchError) -> None:
            if isinstance(error, SignInNeeded):
                self._sign_in(address)
            else:
                self.app.tasks.complain(error)

        self.app.tasks.start("Connecting", connect, self.app.say, failed)

    def _sign_in(self, address: str) -> None:
        """Leave the screen to ssh while it asks for a password, or about a new host key."""
        outcome: str | WorkbenchError
        try:
            with self.app.suspend():
                print(f"Signing in to {sanitize(address)}. Workbench comes back when that is done.")
                # While the app runs, Ctrl+C would be kept for its event loop, and end it.
                usual = signal.signal(signal.SIGINT, signal.default_int_handler)
                try:
                    outcome = self.app.session.hub_of(address).connect(address)
                except WorkbenchError as error:
                    outcome = error
                except KeyboardInterrupt:
                    outcome = Cancelled()
                finally:
                    signal.signal(signal.SIGINT, usual)
        except SuspendNotSupported:
            outcome = NoDevice(f"{address} needs a terminal to sign in", "Start Workbench with -s and its address.")
        if isinstance(outcome, str):
            self.app.say(outcome)
        else:
            self.app.tasks.complain(outcome)

    def _pair(self, address: str, code: str) -> None:
        def paired(_: str) -> None:
            host = address.rpartition(":")[0]
            note = f"Paired with {host}. Connecting uses the port on the Wireless debugging screen itself."
            self._ask("Connect", note, ["Port"], lambda port: self._connect(f"{host}:{port.split(':')[-1]}"))

        self.app.tasks.start("Pairing", lambda _: self.app.session.hub_of(address).connect(address, code), paired)

    def _compare_with(self, serial: str | None) -> None:
        self._other = serial
        self._show(self.app.state)

    def _shown(self, state: FleetState) -> list[Inventory]:
        other = state.inventories.get(self._other or "") if self._other != state.serial else None
        return [each for each in (state.inventory, state.inventory and other) if each]

    def _show_if_in_view(self, state: FleetState) -> None:
        if self.display:
            self._show(state)

    def _show(self, state: FleetState) -> None:
        was_empty, is_empty = self.has_class("-empty"), not state.attached
        self.set_class(is_empty, "-empty")
        if is_empty != was_empty:
            self.refresh_bindings()
        if is_empty:
            self._empty.update(_nothing_attached(state))
            return
        self._list.show(state)
        self._vitals.show(state)
        self._detail.show(state, self._shown(state))
        if was_empty and self.display and self.screen.focused in (self, None):
            self._list.focus()

    def allow_focus(self) -> bool:
        """Take the focus when nothing in the page can, so that the page's keys still work."""
        return self.has_class("-empty")


def _nothing_attached(state: FleetState) -> Content:
    if state.problem is None:
        return Content("Looking for devices…")
    return Content.assemble(
        (sanitize(state.problem.title), "bold $foreground"),
        f"\n\n{sanitize(state.problem.remedy)}\n\nPress ",
        ("+", "bold $text-accent"),
        " to connect over Wi-Fi or SSH. This page notices a new device by itself.",
    )
