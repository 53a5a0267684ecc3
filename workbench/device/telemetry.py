"""How a device is doing right now: heat, throttling, memory, clocks and battery, in one round trip."""

import re
import time
import weakref
from collections import defaultdict
from dataclasses import dataclass, field

from workbench.device.protocol import Device
from workbench.device.requests import Completed, ReadEach, Run

_CPU = "/sys/devices/system/cpu"
_GPU_CLOCKS = ("/sys/class/kgsl/kgsl-3d0/gpuclk", "/sys/class/devfreq/*gpu/cur_freq")
_FILES = (
    "/proc/meminfo",
    "/sys/class/thermal/thermal_zone*/type",
    "/sys/class/thermal/thermal_zone*/temp",
    f"{_CPU}/cpu[0-9]*/cpufreq/scaling_cur_freq",
)
_without_gpu_clock: weakref.WeakSet[Device] = weakref.WeakSet()
"""These are not asked for it again: a retail phone logs a denial for each try."""
_THERMAL = Run(("dumpsys", "thermalservice"), timeout=2)
_BATTERY = Run(("dumpsys", "battery"), timeout=2)

_ON_CHIP = re.compile(r"cpu|gpu|nsp|npu|cdsp|hvx|hmx|soc[-_]|aoss|tsens|pkg|big|little", re.IGNORECASE)
# Qualcomm also lists trip points, currents and charge levels as thermal zones.
_NOT_A_TEMPERATURE = re.compile(r"trip|bcl|lvl|[vi]bat|^soc$|^socd$", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    """A device's readings at one moment. None is what it would not say."""

    time: float = field(default_factory=time.time)
    temperature: float | None = None
    """°C at the hottest sensor on the chip, or where none is named so, at the hottest of all."""
    sensor: str | None = None
    thermal_status: int | None = None
    """How hard Android is throttling, from 0 (not at all) to 6 (shutting down)."""
    memory_total: int | None = None
    memory_available: int | None = None
    cpu_mhz: int | None = None
    """The fastest core's clock."""
    gpu_mhz: int | None = None
    battery_percent: int | None = None
    rss: int | None = None
    """Bytes that the process has in memory. Buffers held by the DSP or GPU may not count."""
    peak_rss: int | None = None

    @property
    def throttled(self) -> bool | None:
        return None if self.thermal_status is None else self.thermal_status > 0


def sample(device: Device, pid: int | None = None) -> Sample:
    """Take a sample, with the memory of one process if its pid is given."""
    status = f"/proc/{pid}/status"
    gpu_clocks = () if device in _without_gpu_clock else _GPU_CLOCKS
    each = ReadEach((*_FILES, *gpu_clocks, *([status] if pid else [])))
    answers = device.ask(each, _THERMAL, _BATTERY, deadline=10)
    files = answers.get(each) or {}
    thermal, battery = _output(answers.get(_THERMAL)), _output(answers.get(_BATTERY))
    if re.search(r"present: false", battery):
        battery = ""

    temperature, sensor = _hottest(_zones(files)) or _hottest(_hal_sensors(thermal)) or (None, None)
    memory, process = kilobyte_fields(files.get("/proc/meminfo", "")), kilobyte_fields(files.get(status, ""))
    clocks = {path: int(text) for path, text in files.items() if re.fullmatch(r"[0-9]{1,12}", text)}
    cpu_khz = [clock for path, clock in clocks.items() if path.startswith(_CPU)]
    gpu_hz = [clock for path, clock in clocks.items() if path.endswith(("/gpuclk", "gpu/cur_freq"))]
    if files and not gpu_hz:
        _without_gpu_clock.add(device)
    return Sample(
        temperature=temperature,
        sensor=sensor,
        thermal_status=_number(r"^Thermal Status: ([0-6])$", thermal),
        memory_total=memory.get("MemTotal"),
        memory_available=memory.get("MemAvailable"),
        cpu_mhz=max(cpu_khz) // 1000 if cpu_khz else None,
        gpu_mhz=max(gpu_hz) // 1_000_000 if gpu_hz else None,
        battery_percent=_number(r"^ *level: ([0-9]{1,3})$", battery),
        rss=process.get("VmRSS"),
        peak_rss=process.get("VmHWM"),
    )


def kilobyte_fields(text: str) -> dict[str, int]:
    """Read the `Name: 12 kB` lines of /proc/meminfo or a process's status, in bytes."""
    lines = re.findall(r"^(\w+):[ \t]*([0-9]{1,15}) kB", text, re.MULTILINE)
    return {name: int(count) * 1024 for name, count in lines}


def _output(completed: Completed | None) -> str:
    return completed.stdout.replace("\r", "") if completed else ""


def _number(pattern: str, text: str) -> int | None:
    match = re.search(pattern, text, re.MULTILINE)
    return int(match[1]) if match else None


def _zones(files: dict[str, str]) -> list[tuple[float, str]]:
    zones: dict[str, dict[str, str]] = defaultdict(dict)
    for path, text in files.items():
        folder, _, name = path.rpartition("/")
        zones[folder][name] = text
    return [
        (round(int(zone["temp"]) / 1000, 1), zone["type"])
        for zone in zones.values()
        if "type" in zone and re.fullmatch(r"[0-9]{4,6}", zone.get("temp", ""))
    ]


def _hal_sensors(dump: str) -> list[tuple[float, str]]:
    # The block before this one is a cache, which can be hours old. Types 6 to 8 are volts, amps and percent.
    current = dump.partition("Current temperatures from HAL")[2].partition("Current cooling")[0]
    readings = re.findall(r"mValue=([0-9]{1,3}\.[0-9]+), mType=(?![678],)-?\d+, mName=([\w .-]{1,40})", current)
    return [(round(float(value), 1), name) for value, name in readings]


def _hottest(sensors: list[tuple[float, str]]) -> tuple[float, str] | None:
    real = [(heat, name) for heat, name in sensors if 0 < heat < 150 and not _NOT_A_TEMPERATURE.search(name)]
    return max([sensor for sensor in real if _ON_CHIP.search(sensor[1])] or real, default=None)
