"""What each practice device is, from assets/practice/devices.toml, and the system files that follow from it."""

import posixpath
from functools import cache

import msgspec

from workbench.simulator.builders import elf
from workbench.simulator.kit import CXX_SYMBOL, CXXABI_SYMBOL, DSP_BUILT_IN
from workbench.storage import asset

_CPU_FEATURES = "fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
_SYSTEM_LIBRARIES = ("c", "m", "dl", "log", "z", "android", "c++", "EGL", "vulkan")


class Dsp(msgspec.Struct, frozen=True):
    arch: int
    soc_model: int
    vtcm_mb: int
    has_libraries: bool = True


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    soc_id: int
    memory_gb: int
    storage_gb: int
    cores: list[tuple[int, int, str]]
    gpu: int
    vulkan: tuple[int, int, int]
    dsp: Dsp
    speeds: dict[str, tuple[float, float]]
    properties: dict[str, str]
    cpu_implementer: str = "0x41"
    cpu_features: str = ""
    battery: bool = True
    vulkan_garbles: bool = False

    @property
    def each_core(self) -> list[tuple[int, str]]:
        """Its highest clock in kHz, and its part number."""
        return [(khz, part) for count, khz, part in self.cores for _ in range(count)]

    @property
    def runs_32_bit(self) -> bool:
        return "armeabi" in self.properties["ro.product.cpu.abilist"]


@cache
def profiles() -> dict[str, Profile]:
    return msgspec.toml.decode(asset("practice/devices.toml").read_bytes(), type=dict[str, Profile])


def system_files(profile: Profile) -> dict[str, bytes]:
    """The read-only files that never change."""
    texts = {
        "/dev/adsprpc-smd": "",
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

    for suffix, target in [("64", "android"), *([("", "android-arm32")] if profile.runs_32_bit else [])]:
        files[f"/system/bin/linker{suffix}"] = elf(target)
        paths = [f"/system/lib{suffix}/lib{name}.so" for name in _SYSTEM_LIBRARIES]
        paths += [f"/vendor/lib{suffix}/lib{name}.so" for name in ("cdsprpc", "OpenCL")]
        files |= {path: elf(target, soname=posixpath.basename(path)) for path in paths}

    if profile.dsp.has_libraries:
        arch, folder = f"v{profile.dsp.arch}", "/vendor/dsp/cdsp"
        files[f"{folder}/fastrpc_shell_unsigned_3"] = elf(arch, exports=["qurt_thread_create", "dspqueue_import"])
        for name, symbol, needs in (
            ("libc++.so.1", CXX_SYMBOL, [*DSP_BUILT_IN, "libc++abi.so.1"]),
            ("libc++abi.so.1", CXXABI_SYMBOL, [*DSP_BUILT_IN]),
        ):
            files[f"{folder}/{name}"] = elf(arch, soname=name, needs=needs, exports=[symbol])
    return files
