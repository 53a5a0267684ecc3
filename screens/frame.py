"""What surrounds the pages: tabs, the device's status, the docked log, progress and keys."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, cast

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.events import Show
from textual.screen import Screen
from textual.widget import Widget

from workbench.setups.setup import Setup

from .actions import actions_of, sections_within
from .page import Page, Styled
from .widgets.bars import ActivityBar, TopBar
from .widgets.keys import FrameKeyBar

if TYPE_CHECKING:
    from workbench.profile.profile import Profile

    from .launch import LaunchPage

PAGES = {"devices": "Devices", "libraries": "Libraries", "launch": "Launch", "logs": "Logs", "bringup": "Bring-up"}
"""By module. Each holds a class named after it, such as DevicesPage."""
_HAVE_OWN_LOG = ("launch", "logs")


def _key(key: str, action: str, description: str, tooltip: str) -> Binding:
    return Binding(key, action, description, show=False, tooltip=tooltip)


class Frame(Styled, Screen[None]):
    BINDINGS = [
        *(
            _key(str(number), f"show('{name}')", title, f"Go to the {title} page")
            for number, (name, title) in enumerate(PAGES.items(), 1)
        ),
        Binding("s", "stage", "Stage", tooltip="Check the setup, then send what the device lacks"),
        Binding("r", "run", "Run", tooltip="Stage the setup and ask the model"),
        Binding("l", "dock_log", "Log pane", tooltip="Dock the live log under this page, or go to the page's own"),
        Binding("p", "present", "Present", tooltip="Presenter mode, for a projector"),
        _key("d", "next_device", "Next device", "Select the next usable device"),
        _key("A", "device_commands", "Commands by hand", "The adb or ssh commands that recent actions stand for"),
        _key("P", "profile", "Profile", "Where the time goes: the NPU's ops, and what stays on the CPU"),
        _key("R", "report", "Report", "Write a report to share"),
        _key("escape", "back", "Cancel", "Stop the work in progress, or leave a text field"),
        Binding("question_mark,f1", "help", "Help", tooltip="What this page is for, and its keys"),
        Binding("ctrl+p", "app.command_palette", "Commands", tooltip="Search every action", priority=True),
        Binding("q", "app.quit", "Quit", tooltip="Stop what Workbench started, and leave"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.workspace = Vertical(id="workspace")
        self.page: Page | None = None
        self._activity = ActivityBar()
        self._profiles: list[Profile] = []
        self._pages: dict[str, Page] = {}

    def compose(self) -> ComposeResult:
        yield TopBar(PAGES)
        with self.workspace:
            yield Container(id="pages")
        yield self._activity
        yield FrameKeyBar()

    async def on_mount(self) -> None:
        await self.action_show("devices")

    def show_activity(self) -> None:
        self._activity.follow(self.app.tasks.shown)

    async def action_show(self, name: str) -> Page:
        with self.app.batch_update():  # Or the old page is drawn at half its height while the new one mounts.
            if name not in self._pages:
                module = import_module(f".{name}", __package__)
                self._pages[name] = getattr(module, f"{name.capitalize()}Page")(id=name)
                await self.query_one("#pages").mount(self._pages[name])
            self.page = page = self._pages[name]
            for each in self._pages.values():
                each.display = each is page
        self.query("#dock").set(display=name not in _HAVE_OWN_LOG)
        self._wake_log_panes()
        self.query_one(TopBar).current = name
        self._focus_first_in(page)
        page.on_page_shown()
        return page

    def action_stage(self) -> None:
        from . import choosing
        from .staging import stage

        choosing.with_setup(self.app, lambda setup: stage(self.app, setup))

    async def action_chat(self) -> None:
        """Go to a chat on the selected device, by way of the model picker if there is nothing to chat with yet."""
        from . import choosing

        async def start() -> None:
            (await self._launch_page()).start_chat()

        app, then = self.app, lambda: self.call_later(start)
        if app.session.simulate and app.setup == app.offered:
            choosing.pick_model(app, Setup(), then)  # So that it takes a bare device's path.
        else:
            choosing.make_ready(app, app.setup or Setup(), then)

    async def action_run(self) -> None:
        (await self._launch_page()).action_run()

    async def action_dock_log(self) -> None:
        from .widgets.log_pane import LogPane

        if self.page and self.page.id in _HAVE_OWN_LOG:
            if self.page.toggle_log():
                self._wake_log_panes()
            else:
                self._swap_focus(self.page.query_one(LogPane))
        elif docked := self.query("#dock"):
            await docked.remove()
        else:
            await self.workspace.mount(LogPane(self.app.live_log, id="dock"))
            self._wake_log_panes()

    def action_present(self) -> None:
        from . import choosing
        from .presenter import PresenterScreen

        def present(setup: Setup) -> None:
            if launch := self._pages.get("launch"):
                cast("LaunchPage", launch).unload()
            self.app.push_screen(PresenterScreen(setup))

        choosing.with_setup(self.app, present)

    def action_next_device(self) -> None:
        usable = [each.serial for each in self.app.state.attached if each.ready]
        if not usable:
            self.app.tasks.complain(self.app.state.why_not_ready)
        elif usable == [self.app.serial]:
            self.app.say("This is the only usable device.")
        else:
            place = usable.index(self.app.serial) if self.app.serial in usable else -1
            self.app.fleet.select(usable[(place + 1) % len(usable)])

    def action_device_commands(self) -> None:
        from .dialogs import ShowText

        if self.app.serial:
            device = self.app.session.open(self.app.serial)
            title = f"{device.wording.tool} commands"
            title += " that this would take on a real device" if device.simulated else ""
            self.app.push_screen(ShowText(title, "\n".join(list(device.journal)), from_end=True))
        else:
            self.app.say("There is no device yet, so no command has been sent.")

    def action_profile(self) -> None:
        from .profile import ProfileScreen

        self.app.push_screen(ProfileScreen(self._profiles))

    def action_report(self) -> None:
        from .reporting import ask_for_report

        ask_for_report(self.app)

    def action_back(self) -> None:
        if task := self.app.tasks.shown:
            task.job.cancel()
            self.show_activity()
        elif self.focused and self.focused.check_consume_key("a", "a"):
            others = (widget for widget in self.focus_chain if not widget.check_consume_key("a", "a"))
            self.set_focus(next(others, None))

    def action_help(self) -> None:
        from .help import HelpScreen

        if self.page:
            sections = {**sections_within(self.workspace), "Everywhere": list(actions_of(self))}
            self.app.push_screen(HelpScreen(PAGES[self.page.id or ""], self.page.HELP, sections))

    def _focus_first_in(self, area: Widget) -> None:
        self.set_focus(next((widget for widget in self.focus_chain if area in widget.ancestors_with_self), None))

    def _wake_log_panes(self) -> None:
        """Tell each visible log pane that it is shown, so that it follows. Textual can lose Show after a scroll."""
        for pane in self.query("LogPane"):
            if all(each.display for each in pane.ancestors_with_self):
                pane.post_message(Show())

    def _swap_focus(self, log: Widget) -> None:
        """Move the focus to the page's own log, or back from it."""
        if not log.display:
            self.app.say("There is no room for it here. It is on the Logs page: press 4.")
        else:
            self._focus_first_in(self.workspace if self.focused in log.walk_children() else log)

    async def _launch_page(self) -> LaunchPage:
        from .launch import LaunchPage

        await self.action_show("launch")
        return self.query_one(LaunchPage)
