"""Notices a link that has frozen. adb keeps such a device's connections open, and they stay silent for ever."""

import socket
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, closing

from workbench.device.adb.connection import hang_up
from workbench.device.channel import Channel
from workbench.errors import DeviceLost

QUIET_SECONDS = 3.0
"""After this long without a word from the device, it is asked for one."""
ANSWER_SECONDS = 15.0
_ECHO = "while read -r _; do echo; done"


class LinkWatch:
    """Ends all of a device's connections when the device has stopped answering. It works only while some are open."""

    def __init__(self, open_shell: Callable[[str], Channel]) -> None:
        self._open_shell = open_shell
        self._lock = threading.Lock()
        self._watched: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._ended: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._thread: threading.Thread | None = None
        self._heard = False

    def add(self, connection: socket.socket) -> None:
        """Watch a connection until it is closed."""
        with self._lock:
            if threading.current_thread() is self._thread:
                connection.settimeout(ANSWER_SECONDS)
                return
            self._watched.add(connection)
            if self._thread is None:
                self._thread = threading.Thread(target=self._watch, daemon=True)
                self._thread.start()

    def heard(self) -> None:
        """Note that the device has shown itself to be there."""
        self._heard = True

    def ended(self, connection: socket.socket) -> bool:
        """Say whether this connection was ended because the link froze."""
        return connection in self._ended

    def _watch(self) -> None:
        echo: Channel | None = None
        with ExitStack() as stack:
            while True:
                self._heard = False
                time.sleep(QUIET_SECONDS)
                with self._lock:
                    waiting = [connection for connection in self._watched if connection.fileno() >= 0]
                    if not waiting:
                        self._thread = None
                        return
                if self._heard:
                    continue
                asked = time.monotonic()
                try:
                    # One shell answers every time, since adbd may write each new one to the device's log.
                    echo = echo or stack.enter_context(closing(self._open_shell(_ECHO)))
                    echo.write(b"\n")
                    if echo.read(ANSWER_SECONDS) is not None:
                        continue
                except DeviceLost:
                    pass
                stack.close()
                echo = None
                # A link that fails at once has ended its connections by itself.
                if not self._heard and time.monotonic() - asked >= ANSWER_SECONDS * 0.9:
                    self._end_all()

    def _end_all(self) -> None:
        with self._lock:
            for connection in self._watched:
                self._ended.add(connection)
                hang_up(connection)
