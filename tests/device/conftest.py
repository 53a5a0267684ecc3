"""A device of each kind, for the tests that hold for them all.

A test asks for `bench` (any device), `shell_bench` (one with a real shell) or `cabled_bench` (one with a link that
can be cut). With `--device SERIAL`, `bench` is that device.
"""

import os
import re
import secrets
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from unittest.mock import patch

import psutil
import pytest

from tests.rig import board as boards
from tests.rig.rig import wait_until
from workbench.device import requests as r
from workbench.device.channel import HOME_VARIABLE, READ_SCRIPT
from workbench.device.protocol import Device
from workbench.errors import NoDevice
from workbench.session import Session

USERS_ENVIRONMENT = dict(os.environ)
"""As it is before a test hides the user's adb server."""


@dataclass
class Bench:
    device: Device
    processes: Callable = None
    """Lists the command lines of all that runs on it."""
    unplug: Callable = None
    plug: Callable = None


def pytest_generate_tests(metafunc):
    shells, cabled = ["adb", "local", "openssh", "dropbear"], ["adb", "openssh", "dropbear"]
    kinds = {"bench": [*shells, "practice"], "shell_bench": shells, "cabled_bench": cabled}
    if metafunc.config.getoption("--device", None):
        kinds["bench"] = ["real"]
    for name in kinds.keys() & metafunc.fixturenames:
        metafunc.parametrize(name, kinds[name], indirect=True)


def bench_of(request):
    return request.getfixturevalue(f"{request.param}_bench")


bench, shell_bench, cabled_bench = (pytest.fixture(bench_of, name=f"{kind}bench") for kind in ("", "shell_", "cabled_"))


@pytest.fixture
def adb_bench(rig):
    phone = rig("sa8295")
    return Bench(phone.devices[0], phone.processes, phone.unplug, phone.plug)


@pytest.fixture
def practice_bench():
    device = Session(simulate=True).open("simulated-sa8295")
    return Bench(device, unplug=device.unplug, plug=device.plug)


@pytest.fixture
def local_bench(local):
    def processes():
        lines = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(HOME_VARIABLE) == os.environ[HOME_VARIABLE]:
                    lines.append(" ".join(process.cmdline()))
        return lines

    return Bench(local, processes)


@pytest.fixture(scope="session")
def shared_boards():
    """One board of each kind, with its link, serves test after test: connecting takes longer than most of them."""
    with ExitStack() as stack:
        started = {}

        def get(server):
            if not boards.installed():
                pytest.skip("needs real SSH servers: run tests/rig/setup-ssh (Debian, as root)")
            if server not in started:
                started[server] = stack.enter_context(boards.Board(server)), Session().open(boards.SERIAL)
            return started[server]

        yield get


def ssh_bench(server, shared_boards, monkeypatch):
    board, device = shared_boards(server)
    monkeypatch.setenv("PATH", board.env["PATH"])

    def processes():
        """Apart from the link's keeper, shells that are done, their sleeps, and the two processes of a spare shell."""
        lines = [line for line in board.processes() if not re.search(r"keeper| done-\w+$|^sleep [15]$", line)]
        return [] if len(lines) == 2 and all(READ_SCRIPT in line for line in lines) else lines

    def plug():
        board.plug()
        wait_until(lambda: answers(device))

    yield Bench(device, processes, board.unplug, plug)
    board.plug()
    device.ask(r.Remove((device.root,))).check()


def answers(device):
    with suppress(NoDevice):
        return device.ask(r.FreeSpace())


@pytest.fixture
def openssh_bench(shared_boards, monkeypatch):
    yield from ssh_bench("openssh", shared_boards, monkeypatch)


@pytest.fixture
def dropbear_bench(shared_boards, monkeypatch):
    yield from ssh_bench("dropbear", shared_boards, monkeypatch)


@pytest.fixture(scope="session")
def real_device(pytestconfig):
    """Works in a new folder inside Workbench's, so that what the user has staged is neither seen nor touched."""

    def reach(serial, **settings):
        with patch.dict(os.environ, USERS_ENVIRONMENT | settings, clear=True):
            device = Session(serials=[serial]).device()
            assert device.root
            return device

    usual = reach(pytestconfig.getoption("--device"))
    existed = usual.ask(r.Stat(usual.root)).get(r.Stat(usual.root))
    home = f"{usual.root}/tests-{secrets.token_hex(4)}"
    try:
        usual.ask(r.Write(f"{home}/note", b"Workbench's tests are running here.\n")).check()
        device = reach(usual.serial, **{HOME_VARIABLE: home})
        assert device.root.startswith(f"{home}/")
        yield device
    finally:
        usual.ask(r.Remove((home,))).check()
        if not existed:
            usual.ask(r.Run(("rmdir", usual.root)))


@pytest.fixture
def real_bench(real_device):
    yield Bench(real_device)
    real_device.ask(r.Remove((real_device.root,))).check()
