"""The runtimes that Workbench knows. A new one is a package with a layout and a launcher, and a line here."""

from typing import NamedTuple

from workbench.planning.inputs import Layout
from workbench.runtimes.base import Launcher
from workbench.runtimes.llamacpp import layout as llamacpp
from workbench.runtimes.llamacpp.launcher import LlamaLauncher
from workbench.runtimes.powerserve import layout as powerserve
from workbench.runtimes.powerserve.launcher import PowerServeLauncher


class Runtime(NamedTuple):
    layout: Layout
    """Recognises the runtime's folder, and says what goes where."""
    launcher: type[Launcher]


RUNTIMES = {
    "llama.cpp": Runtime(llamacpp, LlamaLauncher),
    "PowerServe": Runtime(powerserve, PowerServeLauncher),
}
