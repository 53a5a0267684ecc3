"""Keeps text that arrives as a burst of keys from running as commands.

A terminal may send a paste as plain keys, and a slow link delivers several keys at once. Outside a text field each
letter is a command, so a pasted word could stage, run and quit.
"""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

from textual.app import App
from textual.events import Key, Paste

_BURST_SECONDS = 0.01
"""How long a command waits to see whether more keys came with it. Nobody types that fast."""
_REST_OF_PASTE_SECONDS = 0.3
"""A slow link breaks a long paste into pieces."""
_LONGEST_WAIT_SECONDS = 2


class KeyGate:
    """Passes keys to the app in order, each after the one before has had its effect, such as opening a field."""

    def __init__(self, app: App[Any], on_ignored: Callable[[], None]) -> None:
        self._app, self._on_ignored = app, on_ignored
        self._waiting: deque[Key | Paste] = deque()
        self._released: deque[Key | Paste] = deque()
        self._ignore_until = 0.0
        self._task: asyncio.Task[None] | None = None

    def holds(self, event: Key | Paste) -> bool:
        """Hold back a terminal's event, to post it in its turn. Returns False for an event whose turn has come."""
        if self._released and self._released[0] is event:
            self._released.popleft()
            return False
        if time.monotonic() < self._ignore_until:
            self._ignore_until = time.monotonic() + _REST_OF_PASTE_SECONDS
            return True
        self._waiting.append(event)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._release_all())
        return True

    async def _release_all(self) -> None:
        while self._waiting:
            is_typing = bool(self._app.focused and self._app.focused.check_consume_key("a", "a"))
            letter = _character(self._waiting[0])
            if len(self._waiting) < 3 and not (is_typing and letter):
                await asyncio.sleep(_BURST_SECONDS)
            if not is_typing and _is_text(self._waiting):
                self._waiting.clear()
                self._ignore_until = time.monotonic() + _REST_OF_PASTE_SECONDS
                self._on_ignored()
                return
            event = self._waiting.popleft()
            if self._is_pasted_line_break(event):
                event = Key("ctrl+j", None)
            self._released.append(event)
            self._app.post_message(event)
            if not (is_typing and letter) or (self._waiting and not _character(self._waiting[0])):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._until_handled(), _LONGEST_WAIT_SECONDS)

    def _is_pasted_line_break(self, event: Key | Paste) -> bool:
        """Whether an Enter in a field of several lines has text behind it, and so must not send half a prompt."""
        if not (isinstance(event, Key) and event.key == "enter" and hasattr(self._app.focused, "action_new_line")):
            return False
        others = (each for each in self._waiting if not (isinstance(each, Key) and each.key == "enter"))
        return any(map(_character, islice(others, 1)))

    async def _until_handled(self) -> None:
        """Follow a key's path, from the focused widget up to the app. Then again, as the focus may have moved."""
        for _ in range(3):
            for node in (self._app, *(self._app.focused or self._app.screen).ancestors_with_self):
                reached = asyncio.Event()
                if node.call_later(reached.set):
                    while node.is_running and not reached.is_set():
                        await asyncio.sleep(0.001)


def _character(event: Key | Paste) -> str:
    return (event.character or "") if isinstance(event, Key) and event.is_printable else ""


def _is_text(events: deque[Key | Paste]) -> bool:
    """Whether they start with two letters, or three characters of any kind. A key that is held down is not text.

    Nor is what follows a slash, or a page's number and a slash, since that opens a search field.
    """
    start = "".join(takewhile(bool, map(_character, islice(events, 8))))
    return len(set(start)) > 1 and not re.match(r"\d?/", start) and (len(start) > 2 or start.isalpha())
