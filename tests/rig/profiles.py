"""What each test device says about itself. All of it is made up, in the shapes that real devices use."""

from dataclasses import dataclass, field, replace

from workbench.simulator.builders import elf
from workbench.simulator.kit import CXX_SYMBOL, CXXABI_SYMBOL

ROOT = "/data/local/tmp/workbench"
"""The work folder on each of these devices, and on the simulated phones."""


@dataclass(frozen=True)
class Profile:
    props: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    """Text or bytes by path. What is under a bin/ folder is executable."""
    commands: dict = field(default_factory=dict)
    """Output by command line."""
    binds: dict = field(default_factory=dict)
    """The host's files and folders, by the path at which the device sees them."""
    denied: tuple = ()
    missing_tools: tuple = ()
    adbd_logs_requests: bool = False
    disk_bytes: int = 0
    """A small /data/local/tmp, which Rig.tmp then does not show."""

    def plus(self, **changes):
        """A copy, with these dictionaries merged in and other fields replaced."""
        merged = {key: getattr(self, key) | value for key, value in changes.items() if isinstance(value, dict)}
        return replace(self, **changes | merged)


def chip(soc_id, gigabytes, features, *clusters):
    """Each cluster is (cores, top speed in MHz, implementer, part)."""
    cores = [cluster[1:] for cluster in clusters for _ in range(cluster[0])]
    cpuinfo = (
        f"processor\t: {number}\nFeatures\t: fp asimd fphp asimdhp {features}\n"
        f"CPU implementer\t: {implementer:#x}\nCPU architecture: 8\nCPU part\t: {part:#05x}\n"
        for number, (_, implementer, part) in enumerate(cores)
    )
    total = gigabytes << 20
    return {
        "/sys/devices/soc0/soc_id": f"{soc_id}\n",
        "/proc/meminfo": f"MemTotal: {total} kB\nMemFree: {total // 8} kB\nMemAvailable: {total // 2} kB\n",
        "/proc/cpuinfo": "\n".join(cpuinfo),
    } | {
        f"/sys/devices/system/cpu/cpu{number}/cpufreq/cpuinfo_max_freq": f"{mhz * 1000}\n"
        for number, (mhz, _, _) in enumerate(cores)
    }


def android(model, release, sdk, **props):
    return {
        "ro.product.model": model,
        "ro.build.version.release": str(release),
        "ro.build.version.sdk": str(sdk),
        "ro.build.type": "user",
        "ro.build.fingerprint": f"rig/{model}/{release}",
        "ro.product.cpu.abi": "arm64-v8a",
        "ro.product.cpu.abilist": "arm64-v8a,armeabi-v7a,armeabi",
    } | {"ro." + name.replace("_", "."): value for name, value in props.items()}


def adreno(number):
    return {"dumpsys SurfaceFlinger": f"GLES: Qualcomm, Adreno (TM) {number}, OpenGL ES 3.2\n"}


def dsp_folder(arch):
    """The vendor's DSP files, with the symbols that the practice kit's skels import."""
    exports = {
        "fastrpc_shell_unsigned_3": ["qurt_thread_create", "dspqueue_import"],
        "libc++.so.1": [CXX_SYMBOL],
        "libc++abi.so.1": [CXXABI_SYMBOL],
    }
    return {f"/vendor/dsp/cdsp/{name}": elf(arch, soname=name, exports=exports[name]) for name in exports}


def libraries(folder, *names):
    return {f"{folder}/lib{name}.so": elf(soname=f"lib{name}.so") for name in names}


ANDROID = Profile(
    files=libraries("/system/lib64", "c", "m", "dl", "log", "vulkan") | {"/system/bin/linker64": elf()},
    commands={
        "getenforce": "Enforcing\n",
        "dumpsys battery": "Current Battery Service state:\n  USB powered: true\n  level: 81\n  temperature: 312\n",
        "dumpsys thermalservice": "Thermal Status: 0\n",
    },
)
SNAPDRAGON = ANDROID.plus(
    files=libraries("/vendor/lib64", "cdsprpc", "OpenCL")
    | {
        "/dev/adsprpc-smd": "",
        "/sys/class/thermal/thermal_zone0/type": "cpuss-0\n",
        "/sys/class/thermal/thermal_zone0/temp": "41300\n",
    }
)

PROFILES = {
    # It has the host's architecture, so host builds of llama.cpp really run on it.
    "linux-board": Profile(files={"/etc/os-release": 'PRETTY_NAME="Debian GNU/Linux 12 (bookworm)"\n'}),
    # An Android guest with no /vendor/dsp, and so no Hexagon libc++.
    "sa8295": SNAPDRAGON.plus(
        props=android("SA8295P board", 12, 32, board_platform="msmnile", serialno="RIGSERIAL8295"),
        files=chip(460, 15, "asimddp", (4, 2092, 0x41, 0xD4B), (4, 2380, 0x41, 0xD4C))
        | {"/sys/devices/soc0/serial_number": "1357924680\n"},
        commands=adreno(690),
    ),
    "sm8750": SNAPDRAGON.plus(
        props=android("Elite phone", 15, 35, board_platform="sun", soc_model="SM8750", soc_manufacturer="QTI"),
        files=chip(618, 11, "asimddp i8mm bf16", (6, 3532, 0x51, 1), (2, 4473, 0x51, 1)) | dsp_folder("v79"),
        commands=adreno(830),
    ),
    # A locked-down v73 phone, which shares its platform's name with the v75 SM8650.
    "sm8635": SNAPDRAGON.plus(
        props=android("Locked phone", 14, 34, board_platform="pineapple", soc_model="SM8635", soc_manufacturer="QTI"),
        files=chip(614, 8, "asimddp i8mm", (3, 2016, 0x41, 0xD80), (4, 2803, 0x41, 0xD81), (1, 3014, 0x41, 0xD82))
        | dsp_folder("v73"),
        commands=adreno(735),
        denied=("/sys/devices/soc0/soc_id", "/vendor/dsp"),
    ),
    "xr2": SNAPDRAGON.plus(
        props=android("XR2 headset", 14, 34, soc_model="SXR2230P", soc_manufacturer="QTI"),
        files=chip(549, 11, "asimddp", (2, 2054, 0x41, 0xD4B), (4, 2361, 0x41, 0xD4B)),
        commands=adreno(740),
    ),
    # Android 11 has no ro.soc.*, and this chip's DSP predates the HTP.
    "kona": SNAPDRAGON.plus(
        props=android("Older phone", 11, 30, board_platform="kona"),
        files=chip(356, 8, "asimddp", (4, 1804, 0x51, 0x805), (4, 2419, 0x41, 0xD0D)),
        commands=adreno(650),
    ),
}
# A phone as it is sold: the shell cannot read the DSP's files, and adbd logs every request.
PROFILES["retail"] = PROFILES["sm8750"].plus(denied=("/vendor/dsp",), adbd_logs_requests=True)
