"""What a device is asked when it is plugged in. All of it only reads."""

from dataclasses import dataclass
from typing import Any

from workbench.device.requests import Find, FreeSpace, Read, ReadEach, Request, Run, Stat

GETPROP = Run(("getprop",), timeout=5)
GETENFORCE = Run(("getenforce",), timeout=2)
SOC_ID = Read("/sys/devices/soc0/soc_id", limit=64)
CPUINFO = Read("/proc/cpuinfo")
STORAGE = FreeSpace()
NODES = Find("/dev", names=("adsprpc-smd*", "fastrpc-*"), follow=False)

SOC_FOLDERS = ("/sys/devices/soc1", "/sys/devices/soc0")
"""Where the firmware registers a SoC of its own first, Qualcomm's is the second."""
OLD_SOC_ID = "/sys/devices/system/soc/soc0/id"
GPU_MODEL = "/sys/class/kgsl/kgsl-3d0/gpu_model"
SELINUX = "/sys/fs/selinux/enforce"
FILES = ReadEach(
    (
        *(f"{folder}/{name}" for folder in SOC_FOLDERS for name in ("soc_id", "family", "chip_id", "machine")),
        OLD_SOC_ID,
        GPU_MODEL,
        SELINUX,
        "/proc/meminfo",
        "/etc/os-release",
        "/sys/devices/system/cpu/cpu[0-9]*/cpufreq/cpuinfo_max_freq",
    )
)

_DSP_FILES = ("fastrpc_shell*", "libc++.so.1", "libQnnHtpV*Skel.so")
_ELF_HEADER = 52
USUAL_SHELL = Read("/vendor/dsp/cdsp/fastrpc_shell_unsigned_3", limit=_ELF_HEADER)

UNAME = Run(("uname", "-r", "-m"), timeout=2)
ANDROID_LINKER = Stat("/system/bin/linker64")
BOARD_MODEL = Read("/sys/firmware/devicetree/base/model", limit=256)
COMPATIBLE = Read("/sys/firmware/devicetree/base/compatible", limit=1024)


@dataclass(frozen=True)
class Places:
    """Where one kind of system keeps its libraries."""

    dsp: tuple[Find, ...]
    cpu: tuple[Find | Stat, ...]


ANDROID = Places(
    dsp=tuple(Find(folder, 2, _DSP_FILES) for folder in ("/vendor/dsp", "/vendor/lib/rfsa", "/vendor/lib64/rfs")),
    # Listing /vendor/lib64 would fill the log with a denial for each library that the shell may not see.
    cpu=tuple(Stat(f"/vendor/lib64/{name}") for name in ("libcdsprpc.so", "libOpenCL.so", "libQnnHtp.so")),
)
LINUX = Places(
    dsp=tuple(Find(folder, 2, _DSP_FILES) for folder in ("/usr/lib/dsp", "/usr/lib/rfsa", "/dsp")),
    cpu=tuple(
        Find(folder, 2, ("libcdsprpc.so*", "libOpenCL.so*", "libQnnHtp.so"))
        for folder in ("/usr/lib", "/usr/local/lib")
    ),
)

FIRST: tuple[Request[Any], ...] = (
    *(GETPROP, GETENFORCE, SOC_ID, CPUINFO, STORAGE, NODES, FILES, USUAL_SHELL),
    *ANDROID.dsp,
    *ANDROID.cpu,
)
"""All that an Android device is usually asked."""
WITHOUT_ANDROID: tuple[Request[Any], ...] = (
    *(UNAME, ANDROID_LINKER, BOARD_MODEL, COMPATIBLE),
    *LINUX.dsp,
    *LINUX.cpu,
)


def dsp_files_in(folder: str) -> Find:
    return Find(folder, 2, _DSP_FILES)


def header_of(path: str) -> Read:
    return Read(path, limit=_ELF_HEADER)
