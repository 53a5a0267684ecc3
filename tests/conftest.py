import gc
import os
import signal
import socket
import sys
from contextlib import ExitStack

import pytest
from click.testing import CliRunner
from hypothesis import settings

from tests.rig.hub import Hub
from tests.rig.rig import CACHE, Rig, installed
from workbench.cli.main import workbench
from workbench.session import Session

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")

MOST_WORKERS = 12
OUTSIDE_SETTINGS = (
    "ADB",
    "ANDROID_",
    "QNN_",
    "QAIRT_",
    "HEXAGON_",
    "WORKBENCH_DEVICE_",
    "HF_",
    "HUGGINGFACE_",
    "LLAMA_",
    "MODEL_ENDPOINT",
)


def pytest_addoption(parser):
    text = "Run only the tests that suit a real device, on this one. They work inside Workbench's folder there."
    parser.addoption("--device", metavar="SERIAL", help=text)


def pytest_configure():
    """Under `nohup` or `&` some signals are ignored, and every child would inherit that. A handler is not inherited."""
    for number in signal.Signals:
        if number.name in ("SIGHUP", "SIGINT", "SIGQUIT") and signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """Workers are for the whole suite. Named files are done sooner without them, and a real device is not shared."""
    cores = yield
    if config.args_source is pytest.Config.ArgsSource.ARGS or config.getoption("--device"):
        return 0
    # Tests spend part of their time waiting for devices, so there are more workers than cores.
    return min(cores + 2, MOST_WORKERS)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--device"):
        config.hook.pytest_deselected(items=[item for item in items if not _on_real_device(item)])
        items[:] = filter(_on_real_device, items)


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection looks through all the modules and thousands of tests again.


def _on_real_device(item):
    return hasattr(item, "callspec") and item.callspec.params.get("bench") == "real"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every real part, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("WORKBENCH_FAIL_ON_SKIP"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch, closed_port):
    """Keep each test away from the developer's settings, SDKs, history, adb server and the internet."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("WORKBENCH_HOME", str(home))
    monkeypatch.setenv("WORKBENCH_UNPACED", "1")
    monkeypatch.chdir(home)
    for name in list(os.environ):
        if name.startswith(OUTSIDE_SETTINGS) or name in ("GITHUB_TOKEN", "GH_TOKEN"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ADB_SERVER_SOCKET", f"localfilesystem:{home / 'no-server'}")
    monkeypatch.setenv("HF_HOME", str(home / "huggingface"))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("WORKBENCH_GITHUB_API", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    return home


@pytest.fixture(scope="session")
def closed_port():
    """A loopback port that the tests hold, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """A loopback server in place of the model hub and of llama.cpp's releases."""
    with Hub(tmp_path_factory.mktemp("hub")) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def cli():
    """Run a command in this process. The result has exit_code, stdout and stderr."""

    def run(*words, stdin=None):
        return CliRunner().invoke(workbench, list(map(str, words)), input=stdin, catch_exceptions=False)

    return run


@pytest.fixture
def rig(monkeypatch):
    """Attach test devices, by profile, to a private adb server that commands and subprocesses then use."""
    if not installed():
        pytest.skip("needs real adb and adbd: run tests/rig/setup (Debian, as root)")
    with ExitStack() as stack:

        def start(*profiles, **cable):
            started = stack.enter_context(Rig(*profiles, **cable))
            monkeypatch.delenv("ADB_SERVER_SOCKET", raising=False)
            for name, value in started.env.items():
                monkeypatch.setenv(name, value)
            return started

        yield start


@pytest.fixture
def local(tmp_path_factory, monkeypatch):
    """This computer as a device, which is what `-s local` then means, with a work folder of its own."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    monkeypatch.setenv("WORKBENCH_DEVICE_HOME", str(tmp_path_factory.mktemp("device")))
    return Session().open("local")


def real_part(name):
    if not (CACHE / name).exists():
        pytest.skip(f"needs {name}: run tests/rig/get-runtimes")
    return CACHE / name


@pytest.fixture
def llama_package():
    return real_part("package-9222")


@pytest.fixture
def old_llama_package():
    return real_part("package-6441")


@pytest.fixture
def smol_model():
    return real_part("smol.gguf")
