"""The app as a whole process in a real terminal: its first frame, each page, idling and quitting."""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import termios
import time
from contextlib import AbstractContextManager

import psutil

from tests.benchmarks.harness import WORKBENCH, Row, command, seconds
from tests.rig.rig import Rig

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static("Devices")
Empty().run()
"""
PAGES = {
    "Libraries": (b"2", b"Setup"),
    "Launch": (b"3", b"Ask anything"),
    "Logs": (b"4", b"indings"),
    "Bring-up": (b"5", b"tokens"),
}


class Terminal(AbstractContextManager):
    def __init__(self, *words, env=None):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 45, 160, 0, 0))
        self._since = time.perf_counter()
        environment = (env or os.environ) | {"TERM": "xterm-256color"}
        self.process = subprocess.Popen(words, stdin=slave, stdout=slave, stderr=slave, env=environment)
        os.close(slave)

    def press(self, key):
        self._since = time.perf_counter()
        os.write(self._master, key)
        return self

    def until(self, text):
        """Seconds from the start, or from the last key, until the text is drawn."""
        seen = b""
        while text not in seen:
            if time.perf_counter() > self._since + 30 or not select.select([self._master], [], [], 30)[0]:
                raise TimeoutError(f"{text} was not drawn")
            seen = seen[-100:] + os.read(self._master, 1 << 16)
        return time.perf_counter() - self._since

    def drain(self, duration):
        end = time.perf_counter() + duration
        while (left := end - time.perf_counter()) > 0:
            if select.select([self._master], [], [], left)[0]:
                os.read(self._master, 1 << 16)

    def idle_percent(self, duration=10):
        self.drain(3)
        process = psutil.Process(self.process.pid)
        process.cpu_percent()
        self.drain(duration)
        return process.cpu_percent()

    def quit(self):
        self.press(b"q").until(b"\x1b[?1049l")
        self.process.wait()
        return time.perf_counter() - self._since

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)


def first_frame(*words, env):
    with Terminal(*words, env=env) as terminal:
        return terminal.until(b"Devices")


def rows():
    yield Row("`--help`", seconds(command(WORKBENCH, "--help"), 9))
    for count in (1, 16):
        with Rig(*["sm8750"] * count) as rig:
            if count == 1:
                apps = (WORKBENCH,), (sys.executable, "-c", EMPTY_APP)
                tries = [[first_frame(*words, env=rig.environment) for words in apps] for _ in range(11)]
                ours, theirs = map(statistics.median, zip(*tries, strict=True))
                yield Row("First frame", ours, peer="an empty Textual app", theirs=theirs, at_most=1.5)
            with Terminal(WORKBENCH, env=rig.environment) as app:
                label = f"{count} device{'s' * (count > 1)}"
                yield Row(f"App: start to verdicts on screen, {label}", app.until(b"PowerServe"))
                yield Row(f"App: idle, {label}", app.idle_percent(), "% of a core", at_most=2)
    with Terminal(WORKBENCH, "--simulate") as app:
        app.until(b"PowerServe")
        app.drain(3)
        for title, (key, text) in PAGES.items():
            yield Row(f"App: first opening of {title}", app.press(key).until(text))
            app.drain(2)
        app.press(b"3")
        yield Row("App: idle on Launch, all pages open", app.idle_percent(), "% of a core", at_most=2)
        yield Row("App: quit", app.quit())
