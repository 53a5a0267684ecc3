"""Real arm64 parts under qemu-user: glibc's loader, Debian's FastRPC, and QNN. There is no DSP, so no skel runs.

`board` is a rig profile on which arm64 programs start. `ask.c` lists what the program `ask` can make the libraries do.
An arm64 program cannot start another.
"""

import pytest

from tests.rig.profiles import Profile, chip
from tests.rig.real_libraries import UNPACKED
from tests.rig.rig import CACHE

ARM = CACHE / "arm"
LIBRARIES = ARM / "root/usr/lib/aarch64-linux-gnu"


def _installed(path, command):
    if not path.exists():
        pytest.skip(f"needs {path.name}: run {command}")
    return path


def ask(machine="arm64"):
    """The program `ask`, built for "arm64" or for the "host"."""
    return _installed(ARM / f"ask-{machine}", "tests/rig/arm/setup")


def qnn(name="2.51-arm64"):
    """A folder of real QNN and Genie libraries: "2.51-arm64", "2.40-arm64" or "2.51-x86"."""
    return _installed(UNPACKED / name, "python -m tests.rig.real_libraries")


def board(soc_id=534):
    """A Debian board with libfastrpc1, which has libcdsprpc.so.1 but no libcdsprpc.so. 534 is a v73 chip.

    `ask` is at /arm/ask-arm64, and each set of `qnn` at /qnn/NAME.
    """
    ask(), qnn()
    return Profile(
        files=chip(soc_id, 8, "asimddp", (8, 2361, 0x41, 0xD4B))
        | {
            "/etc/os-release": 'PRETTY_NAME="Debian GNU/Linux 13 (trixie)"\nID=debian\n',
            "/etc/ld.so.preload": "/arm/arm-exec.so\n",
            "/sys/devices/soc0/family": "Snapdragon\n",
            "/sys/firmware/devicetree/base/model": "Rig board\0",
        },
        commands={"uname -r -m": "6.12.0 aarch64\n"},
        missing_tools=("uname",),
        binds={
            "/arm": ARM,
            "/qnn": UNPACKED,
            "/usr/lib/aarch64-linux-gnu": LIBRARIES,
            "/usr/lib/ld-linux-aarch64.so.1": LIBRARIES / "ld-linux-aarch64.so.1",
        },
    )
