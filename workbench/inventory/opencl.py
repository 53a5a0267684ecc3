"""OpenCL, as clinfo and llama.cpp describe it, and llama.cpp's checks of a device."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from workbench.inventory.facts import UNKNOWN, Fact, Facts, OpenCl, gpu_name, one_line, whole_number

_SUBGROUPS = ("cl_khr_subgroups", "cl_intel_subgroups")


@dataclass(frozen=True)
class Rejection:
    reason: str
    cause: str = "opencl-unsupported-device"


def is_adreno(device: OpenCl) -> bool:
    return "Adreno" in f"{device.device} {device.version}" or "Qualcomm" in device.device


def rejection(device: OpenCl) -> Rejection | None:
    """Say why ggml-opencl.cpp would drop this device, by its own checks in its own order."""
    major = whole_number((device.c_version or "").partition(".")[0])
    if not (is_adreno(device) or "Intel" in device.device):
        return Rejection(f"llama.cpp takes only Adreno and Intel GPUs, and this is {device.device}")
    if major is not None and major < 2:
        return Rejection(f"llama.cpp needs OpenCL C 2.0, and this driver has {device.c_version}")
    if device.fp16 is False:
        return Rejection("The driver lacks 16-bit arithmetic (cl_khr_fp16), which llama.cpp needs")
    if device.subgroups is False and major in (3, None):
        return Rejection("The driver lacks cl_khr_subgroups, which llama.cpp needs", "opencl-missing-subgroups")
    return None


def described(
    *,
    name: str,
    platform: str,
    version: str,
    driver: str,
    c_version: str,
    c_versions: Iterable[int],
    is_gpu: bool | None,
    max_allocation: int | None,
    extensions: str,
) -> OpenCl:
    """Describe a device from the answers to clGetDeviceInfo."""
    # An OpenCL 3.0 driver may say "OpenCL C 1.2", and list 3.0 only among all of its versions.
    versions = [(packed >> 22, packed >> 12 & 0x3FF) for packed in c_versions]
    if not versions and (match := re.match(r"OpenCL C ([0-9])\.([0-9])", c_version)):
        versions = [(int(match[1]), int(match[2]))]
    listed = tuple(dict.fromkeys(re.findall(r"\bcl\w{1,80}", extensions, re.ASCII)))
    return OpenCl(
        device=one_line(name),
        platform=one_line(platform) or None,
        version=one_line(version) or None,
        c_version="{}.{}".format(*max(versions)) if versions else None,
        driver=one_line(driver) or None,
        is_gpu=is_gpu,
        fp16="cl_khr_fp16" in listed if listed else None,
        subgroups=any(extension in listed for extension in _SUBGROUPS) if listed else None,
        max_allocation=max_allocation,
        extensions=listed,
    )


def facts_of(devices: Sequence[OpenCl], source: str) -> Facts:
    """Choose the device as llama.cpp does: one that passes its checks, on the first platform with a GPU."""
    named = [device for device in devices if device.device]
    if not named:
        return Facts(opencl=Fact(None, f"{source} lists no device"))
    first = min(named, key=lambda device: device.is_gpu is False)
    peers = (device for device in named if device.platform == first.platform)
    chosen = next((device for device in peers if not rejection(device)), first)
    name = gpu_name(f"{chosen.device} {chosen.version}") if is_adreno(chosen) else None
    return Facts(opencl=Fact(chosen, source), gpu=Fact(name, source) if name else UNKNOWN)


def from_clinfo(text: str) -> Facts:
    blocks: list[dict[str, str]] = []
    platform = label = ""
    for line in text.partition("NULL platform behavior")[0].splitlines():
        name, _, value = line.strip().partition("  ")
        if line.startswith(" " * 20) and blocks:  # A list goes on under its first item.
            if label == "Device OpenCL C all versions" and len(blocks[-1][label]) < 2000:
                blocks[-1][label] += line
            continue
        label = name
        if name == "Platform Name":
            platform = value
        elif name == "Device Name":
            blocks.append({"Platform Name": platform})
        if blocks:
            blocks[-1].setdefault(name, value.strip())
    return facts_of([_clinfo_device(block) for block in blocks], "clinfo")


def _clinfo_device(values: dict[str, str]) -> OpenCl:
    all_versions = re.findall(r"0x[0-9a-f]{1,8}", values.get("Device OpenCL C all versions", ""))
    return described(
        name=values["Device Name"],
        platform=values["Platform Name"],
        version=values.get("Device Version", ""),
        driver=values.get("Driver Version", ""),
        c_version=values.get("Device OpenCL C Version", ""),
        c_versions=[int(packed, 16) for packed in all_versions],
        is_gpu="GPU" in values["Device Type"] if "Device Type" in values else None,
        max_allocation=whole_number(values.get("Max memory allocation", "").partition(" ")[0]),
        extensions=values.get("Device Extensions", ""),
    )


def from_llama_log(log: str, source: str) -> Facts:
    platform = re.search(r"ggml_opencl: select\w+ platform: '(.*)'", log)
    _, *parts = re.split(r"ggml_opencl: (?:selecting )?device: '(.{1,300})'", log)
    devices = [
        _llama_device(title, lines, one_line(platform[1]) if platform else None)
        for title, lines in zip(parts[::2], parts[1::2], strict=True)
    ]
    return facts_of(devices, source) if devices else Facts()


def _llama_device(title: str, lines: str, platform: str | None) -> OpenCl:
    def after(label: str) -> str | None:
        match = re.search(f"{label}: (.*)", lines)
        return one_line(match[1]) if match else None

    name, _, version = title.partition(" (OpenCL ")
    fp16, megabytes = after("FP16 support"), whole_number((after("alloc size") or "").removesuffix(" MB"))
    return OpenCl(
        device=one_line(name),
        platform=platform,
        version=one_line(f"OpenCL {version.removesuffix(')')}") if version else None,
        c_version="1.x" if "OpenCL 2.0 or above is required" in lines else None,
        driver=after("OpenCL driver"),
        fp16=False if "does not support FP16" in lines else (fp16 == "true" if fp16 else None),
        subgroups=False if "does not support subgroups" in lines else None,
        max_allocation=megabytes << 20 if megabytes else None,
        listed_by_llama=True,
    )
