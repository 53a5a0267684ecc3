"""What each simulated device is, from assets/practice/devices.toml, and the system files that follow from it."""

import posixpath
from functools import cache

import msgspec

from workbench.simulator.builders import elf
from workbench.simulator.kit import CXX_SYMBOL, CXXABI_SYMBOL, DSP_BUILT_IN
from workbench.storage import asset

_CPU_FEATURES = "fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
_SYSTEM_LIBRARIES = ("c", "m", "dl", "log", "z", "android", "c++", "EGL", "vulkan")
_DEBIAN_DSP_BASE, _BOARD_DSP_FOLDER = "/usr/share/hexagon-dsp", "qcm6490/Simulated/Board/dsp"
LINUX_LIBRARIES = "/usr/lib/aarch64-linux-gnu"


class Dsp(msgspec.Struct, frozen=True):
    arch: int
    soc_model: int
    vtcm_mb: int
    has_libraries: bool = True
    has_queues: bool = True


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    soc_id: int
    memory_gb: int
    storage_gb: int
    cores: list[tuple[int, int, str]]
    gpu: int
    vulkan: tuple[int, int, int]
    dsp: Dsp
    speeds: dict[str, tuple[float, float]]
    properties: dict[str, str] = {}
    linux_board: str = ""
    """Its name in the device tree, if it runs Linux and not Android."""
    cpu_implementer: str = "0x41"
    cpu_features: str = ""
    battery: bool = True
    vulkan_garbles: bool = False

    @property
    def each_core(self) -> list[tuple[int, str]]:
        """List each core's highest clock in kHz, and its part number."""
        return [(khz, part) for count, khz, part in self.cores for _ in range(count)]

    @property
    def model(self) -> str:
        return self.linux_board or self.properties["ro.product.model"]

    @property
    def runs_32_bit(self) -> bool:
        return "armeabi" in self.properties.get("ro.product.cpu.abilist", "")

    @property
    def dsp_folder(self) -> str:
        return f"{_DEBIAN_DSP_BASE}/{_BOARD_DSP_FOLDER}" if self.linux_board else "/vendor/dsp"


@cache
def profiles() -> dict[str, Profile]:
    return msgspec.toml.decode(asset("practice/devices.toml").read_bytes(), type=dict[str, Profile])


def system_files(profile: Profile) -> dict[str, bytes]:
    """The read-only files that never change."""
    texts = {
        "/sys/devices/soc0/soc_id": f"{profile.soc_id}\n",
        "/sys/class/kgsl/kgsl-3d0/gpu_model": f"Adreno{profile.gpu}v2\n",
        "/proc/cpuinfo": "",
    }
    for number, (khz, part) in enumerate(profile.each_core):
        texts[f"/sys/devices/system/cpu/cpu{number}/cpufreq/cpuinfo_max_freq"] = f"{khz}\n"
        texts["/proc/cpuinfo"] += (
            f"processor\t: {number}\nFeatures\t: {_CPU_FEATURES} {profile.cpu_features}\n"
            f"CPU implementer\t: {profile.cpu_implementer}\nCPU architecture: 8\nCPU part\t: {part}\n\n"
        )
    files = {path: text.encode() for path, text in texts.items()}

    files |= _debian_files(profile) if profile.linux_board else _android_files(profile)
    if profile.dsp.has_libraries:
        arch, folder = f"v{profile.dsp.arch}", f"{profile.dsp_folder}/cdsp"
        files[f"{folder}/fastrpc_shell_unsigned_3"] = elf(arch, exports=["qurt_thread_create", "dspqueue_import"])
        for name, symbol, needs in (
            ("libc++.so.1", CXX_SYMBOL, [*DSP_BUILT_IN, "libc++abi.so.1"]),
            ("libc++abi.so.1", CXXABI_SYMBOL, [*DSP_BUILT_IN]),
        ):
            files[f"{folder}/{name}"] = elf(arch, soname=name, needs=needs, exports=[symbol])
    return files


def _android_files(profile: Profile) -> dict[str, bytes]:
    files = {"/dev/adsprpc-smd": b""}
    for suffix, target in [("64", "android"), *([("", "android-arm32")] if profile.runs_32_bit else [])]:
        files[f"/system/bin/linker{suffix}"] = elf(target)
        paths = [f"/system/lib{suffix}/lib{name}.so" for name in _SYSTEM_LIBRARIES]
        paths += [f"/vendor/lib{suffix}/lib{name}.so" for name in ("cdsprpc", "OpenCL")]
        files |= {path: elf(target, soname=posixpath.basename(path)) for path in paths}
    return files


def _debian_files(profile: Profile) -> dict[str, bytes]:
    config = f"machines:\n  {profile.linux_board}:\n    DSP_LIBRARY_PATH: {_BOARD_DSP_FOLDER}\n"
    texts = {
        "/etc/os-release": 'PRETTY_NAME="Debian GNU/Linux 13 (trixie)"\nID=debian\n',
        "/sys/firmware/devicetree/base/model": f"{profile.linux_board}\0",
        "/sys/class/remoteproc/remoteproc1/name": "cdsp\n",
        "/sys/class/remoteproc/remoteproc1/state": "running\n",
        "/dev/fastrpc-cdsp": "",
        "/dev/dma_heap/system": "",
        f"{_DEBIAN_DSP_BASE}/conf.d/board.yaml": config,
    }
    libraries = {f"{LINUX_LIBRARIES}/{name}": name for name in ("libc.so.6", "libdl.so.2", "libcdsprpc.so.1")}
    libraries["/lib/ld-linux-aarch64.so.1"] = "ld-linux-aarch64.so.1"
    files = {path: elf("linux-arm64", soname=name) for path, name in libraries.items()}
    return files | {path: text.encode() for path, text in texts.items()}
