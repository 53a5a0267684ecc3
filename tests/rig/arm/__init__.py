"""Real arm64 parts under qemu-user: glibc's loader, Debian's FastRPC, and QNN. There is no DSP, so no skel runs.

`board` is a rig profile on which arm64 programs start. `ask.c` lists what the program `ask` can make the libraries do.
An arm64 program cannot start another.
"""

import pytest

from tests.rig.profiles import Profile, chip, dsp_folder
from tests.rig.real_libraries import UNPACKED
from tests.rig.rig import CACHE
from workbench.simulator.builders import elf
from workbench.simulator.kit import CXX_SYMBOL

ARM = CACHE / "arm"
LIBRARIES = ARM / "root/usr/lib/aarch64-linux-gnu"
DSP_FOLDER = "/usr/share/hexagon-dsp/sa8775p/Rig/Board/dsp"
CONFIG = 'machines:\n  "Rig board":\n    DSP_LIBRARY_PATH: sa8775p/Rig/Board/dsp\n'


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


def stand_in_skel():
    """A v73 skel of the 2.51 build. The real one needs Qualcomm's DSP files, whose licence keeps them off the rig."""
    entry, build = "qnn_2_51_0_skel_handle_invoke", "v2.51.0.260929181845"
    needs = ["libc++.so.1", "libc++abi.so.1"]
    return elf("v73", soname="libQnnHtpV73Skel.so", needs=needs, exports=[entry], imports=[CXX_SYMBOL], strings=[build])


def board(soc_id=534):
    """A Debian board with libfastrpc1, which has libcdsprpc.so.1 but no libcdsprpc.so. 534 is a v73 chip.

    `ask` is at /arm/ask-arm64, and each set of `qnn` at /qnn/NAME. The device nodes are plain files.
    """
    ask(), qnn()
    return Profile(
        files=chip(soc_id, 8, "asimddp", (8, 2361, 0x41, 0xD4B))
        | {path.replace("/vendor/dsp", DSP_FOLDER): data for path, data in dsp_folder("v73").items()}
        | {
            "/dev/fastrpc-cdsp": "",
            "/dev/dma_heap/system": "",
            "/usr/share/hexagon-dsp/conf.d/rig.yaml": CONFIG,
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
