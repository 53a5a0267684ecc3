"""Driving the app by keyboard, and reading its screen as text."""

import asyncio
import difflib
import os
import re
import time
from contextlib import asynccontextmanager
from pathlib import Path

from textual.events import Key
from textual.keys import key_to_character
from workbench.screens.app import WorkbenchApp
from workbench.screens.tasks import UNEXPECTED

from workbench.session import Session

SMALL, LARGE = (80, 24), (160, 45)
SNAPSHOTS = Path(__file__).with_name("snapshots")
_MOST_ROUNDS = 30
"""A busy log never falls quiet."""
_VARYING = (
    (r"\d+:\d\d:\d\d(?:\.\d+)?", "#:#:#"),
    (r"[\d.,]+ (?:ms|s)\b", "# s"),
    (r"[\d.,]+(?= ?(?:°C|tok(?:ens)?/s|tokens a second|[GM]B free))", "#"),
    # A live chart's width depends on how many samples have come.
    (r"[▁-█]+", "▁"),
    # A figure's width moves what follows it.
    (r"([ ─━])\1+", r"\1\1"),
)


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        update = self.app.screen._compositor.render_full_update()
        return "\n".join("".join(strip.text for strip in line).rstrip() for line in update.strips)

    async def press(self, *keys):
        for key in keys:
            self.app.post_message(Key(key, key_to_character(key)))
            await self.pause()

    async def pause(self):
        """Until no widget has a message waiting. Pilot's own pause waits for an idle CPU, which is slow and unsure."""
        for _ in range(_MOST_ROUNDS):
            await self.pilot.pause(0)
            screen = self.app.screen
            nodes = [self.app, *screen.walk_children(with_self=True)]
            busy = screen._callbacks or screen._layout_required or any(node.message_queue_size for node in nodes)
            if not busy:
                break
        await self.app.animator.wait_until_complete()

    async def type(self, text):
        """Into the focused field, at once, as a paste does."""
        self.app.focused.replace(text, *self.app.focused.selection)
        await self.pause()

    async def until(self, condition, seconds=60):
        give_up = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < give_up, f"gave up waiting; the screen was:\n{self.screen}"
            await asyncio.sleep(0.05)
        await self.pause()

    async def sees(self, text, seconds=60):
        await self.until(lambda: text in self.screen, seconds)

    async def settle(self):
        """Wait for the device's facts, and for all work to end."""

        def settled():
            state = self.app.state
            known = state.listed and (not state.ready or (state.inventory and state.samples)) and not state.probing
            return known and state == self.app.fleet.state and not self.app.tasks.running

        for _ in range(2):
            await self.until(settled)

    def matches_snapshot(self, name):
        """Compare with snapshots/NAME.txt, with what varies masked. UPDATE_SNAPSHOTS=1 writes it instead."""
        text = self.screen + "\n"
        for varying, mask in _VARYING:
            text = re.sub(varying, mask, text)
        path = SNAPSHOTS / f"{name}.txt"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        expected = path.read_text(encoding="utf-8")
        assert text == expected, "".join(difflib.unified_diff(expected.splitlines(True), text.splitlines(True)))


@asynccontextmanager
async def using(size=LARGE, *, simulate=True, serial=None, presenting=None, theme=None):
    """The running app, on the simulated devices or else on the rig's."""
    app = WorkbenchApp(Session(simulate=simulate, serials=[serial] if serial else []), presenting)
    if theme:
        app.theme = theme
    # Toasts stay until they are cleared, so that what is on screen does not depend on how long a test has taken.
    notify = app.notify
    app.notify = lambda *words, **options: notify(*words, **options | {"timeout": 3600})
    unexpected = []
    complain = app.tasks.complain
    app.tasks.complain = lambda error: (error.title == UNEXPECTED and unexpected.append(error.remedy), complain(error))
    async with app.run_test(size=size, notifications=True) as pilot:
        user = User(pilot)
        if not presenting:
            await user.settle()
        yield user
    assert not unexpected
