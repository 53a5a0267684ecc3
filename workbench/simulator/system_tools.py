"""The system's own tools, as far as Workbench asks them, and what Workbench's native probe would find."""

import json
import random
import time
from collections.abc import Callable
from typing import Any

from workbench.simulator.log_buffer import Record
from workbench.simulator.process import Sandbox
from workbench.simulator.profile import Profile

VULKAN_DRIVER = "Qualcomm Technologies Inc. Adreno Vulkan Driver"
_CHATTER = (
    (812, "I", "ThermalEngine", "Monitor: all sensors are within their limits"),
    (1490, "D", "ConnectivityService", "No network to validate"),
    (1490, "I", "ActivityManager", "Compacting idle processes"),
    (655, "W", "healthd", "battery l=81 v=4120 t=31.2 chg=u"),
    (903, "I", "SurfaceFlinger", "Display 0 is idle"),
)
_CHATTER_SECONDS = 3
_POLL_SECONDS = 0.1


def _getprop(sandbox: Sandbox) -> None:
    board = sandbox.board
    properties = board.profile.properties | {
        "ro.product.cpu.abi": "arm64-v8a",
        "ro.hardware": "qcom",
        "ro.hardware.egl": "adreno",
        "ro.serialno": board.serial,
        "ro.build.fingerprint": f"workbench/simulated/{board.profile.soc_id}",
    }
    if sandbox.arguments:
        sandbox.write(f"{properties.get(sandbox.arguments[0], '')}\n")
    else:
        sandbox.write("".join(f"[{name}]: [{value}]\n" for name, value in sorted(properties.items())))


def _dumpsys(sandbox: Sandbox) -> None:
    profile = sandbox.board.profile
    battery = "  present: true\n  level: 81\n  temperature: 312" if profile.battery else "  present: false"
    dumps = {
        "battery": f"Current Battery Service state:\n{battery}\n",
        "thermalservice": "Thermal Status: 0\n",
        "SurfaceFlinger": f"GLES: Qualcomm, Adreno (TM) {profile.gpu}, OpenGL ES 3.2\n",
    }
    service = " ".join(sandbox.arguments)
    sandbox.write(dumps.get(service) or sandbox.fail(0, f"Can't find service: {service}"))


def _cmd(sandbox: Sandbox) -> None:
    if sandbox.arguments != ["gpu", "vkjson"]:
        sandbox.fail(20, f"cmd: Can't find service: {' '.join(sandbox.arguments)}")
    profile = sandbox.board.profile
    major, minor, patch = profile.vulkan
    version = float(major << 22 | minor << 12 | patch)
    properties = {"deviceName": f"Adreno (TM) {profile.gpu}", "apiVersion": version, "deviceType": 1.0}
    device = {
        "properties": properties | {"driverVersion": 2150252544.0, "vendorID": 20803.0},
        "extensions": [{"extensionName": "VK_KHR_16bit_storage", "specVersion": 1.0}],
        "subgroupProperties": {"subgroupSize": 64.0, "supportedOperations": 191.0},
        "maintenance3Properties": {"maxMemoryAllocationSize": "0x0000000040000000"},
        "16bitStorageFeatures": {"storageBuffer16BitAccess": 1.0},
    }
    report: dict[str, object] = {"devices": [device]}
    if minor >= 2:
        driver = {"driverID": 8.0, "driverName": VULKAN_DRIVER}
        device["core12"] = {"features": {"shaderFloat16": 1.0}, "properties": driver}
        report["apiVersion"] = version
    sandbox.write(json.dumps(report, indent=1))


def _threadtime(record: Record) -> str:
    clock = f"{time.strftime('%m-%d %H:%M:%S', time.localtime(record.time))}.{int(record.time % 1 * 1000):03}"
    return f"{clock} {record.pid:5} {record.pid:5} {record.level} {record.tag:8}: {record.message}\n"


def _short_precise(record: Record) -> str:
    clock = f"{time.strftime('%b %d %H:%M:%S', time.localtime(record.time))}.{int(record.time % 1 * 1e6):06}"
    return f"{clock} board {record.tag}[{record.pid}]: {record.message}\n"


def _log_so_far(sandbox: Sandbox) -> tuple[list[Record], int]:
    log = sandbox.board.log
    if not log.read()[0]:
        log.add(1, "I", "init", "This device is simulated, and so is its log")
    return log.read()


def _journalctl(sandbox: Sandbox) -> None:
    records, position = _log_so_far(sandbox)
    last = next((int(word[8:]) for word in sandbox.arguments if word.startswith("--lines=")), len(records))
    sandbox.write("".join(map(_short_precise, records[-last:])))
    while "--follow" in sandbox.arguments:
        sandbox.wait(_POLL_SECONDS)
        records, position = sandbox.board.log.read(position)
        if records:
            sandbox.write("".join(map(_short_precise, records)))


def _logcat(sandbox: Sandbox) -> None:
    log, arguments = sandbox.board.log, sandbox.arguments
    records, position = _log_so_far(sandbox)
    lines = list(map(_threadtime, records))
    if "-t" in arguments[:-1]:
        start = arguments[arguments.index("-t") + 1]
        lines = lines[-int(start) :] if start.isdecimal() else [line for line in lines if line >= start]
    sandbox.write("".join(["--------- beginning of main\n", *lines]))
    quiet_since = time.monotonic()
    while "-t" not in arguments and "-d" not in arguments:
        sandbox.wait(_POLL_SECONDS)
        if sandbox.board.paced and time.monotonic() - quiet_since > _CHATTER_SECONDS:
            log.add(*random.choice(_CHATTER))
        records, position = log.read(position)
        if records:
            quiet_since = time.monotonic()
            sandbox.write("".join(map(_threadtime, records)))


def tools(profile: Profile) -> dict[str, Callable[[Sandbox], None]]:
    """Return the programs on the device's PATH, by name."""

    def says(line: str) -> Callable[[Sandbox], None]:
        return lambda sandbox: sandbox.write(f"{line}\n")

    uname = says("5.15.0-simulated aarch64")
    if profile.linux_board:
        # Workbench uses test and stat only on the NPU's nodes, which this user may open.
        return {"uname": uname, "journalctl": _journalctl, "test": says(""), "stat": says("fastrpc")}
    android = {"getprop": _getprop, "dumpsys": _dumpsys, "cmd": _cmd, "logcat": _logcat}
    return {"uname": uname, "getenforce": says("Enforcing"), **android}


def opencl_device(profile: Profile) -> dict[str, Any]:
    return {
        "platform": "QUALCOMM Snapdragon(TM)",
        "name": f"QUALCOMM Adreno(TM) {profile.gpu}",
        "version": f"OpenCL 3.0 Adreno(TM) {profile.gpu}",
        "driver": "OpenCL 3.0 QUALCOMM build: simulated",
        "c_version": f"OpenCL C 3.0 Adreno(TM) {profile.gpu}",
        "c_versions": [3 << 22],
        "type": 4,
        "max_allocation": 1 << 30,
        "extensions": "cl_khr_fp16 cl_khr_subgroups",
    }


def probe(sandbox: Sandbox) -> None:
    dsp = sandbox.board.profile.dsp
    cdsp = {"unsigned_pd": 1, "arch": int(f"8c{dsp.arch}", 16), "vtcm_page": dsp.vtcm_mb << 20, "vtcm_count": 1}
    gpus = [] if sandbox.board.profile.linux_board else [opencl_device(sandbox.board.profile)]
    found = cdsp if "dsp" in sandbox.arguments else {"devices": gpus}
    sandbox.write(json.dumps({"probe": 1, **found}) + "\n")
