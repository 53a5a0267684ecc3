"""Vulkan, as `cmd gpu vkjson`, vulkaninfo and llama.cpp describe it."""

import re
from collections.abc import Sequence

import msgspec

from workbench.inventory.facts import UNKNOWN, Fact, Facts, Vulkan, gpu_name, one_line, whole_number

_GPU_TYPES = (1, 2, 3)
"""Integrated, discrete and virtual. 4 is a CPU."""


def from_vkjson(text: str) -> Facts:
    source = "cmd gpu vkjson"
    try:
        report = msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1])
    except (ValueError, RecursionError):
        return Facts(vulkan=Fact(None, f"{source} gave no JSON"))
    listed = _at(report, "devices")
    devices = [_vkjson_device(device, report) for device in listed] if isinstance(listed, list) else []
    return _facts(devices, source)


def _vkjson_device(device: object, report: object) -> Vulkan:
    def number(*paths: str) -> int | None:
        return _number(_at(device, *paths))

    def flag(*paths: str) -> bool | None:
        value = number(*paths)
        return None if value is None else value != 0

    def text(*paths: str) -> str:
        value = _at(device, *paths)
        return one_line(value) if isinstance(value, str) else ""

    kind = number("properties.deviceType")
    return Vulkan(
        device=text("properties.deviceName"),
        version=_version(number("properties.apiVersion")),
        instance_version=_version(_number(_at(report, "apiVersion"))),
        driver=text("core12.properties.driverName", "VK_KHR_driver_properties.driverPropertiesKHR.driverName") or None,
        driver_version=_version(number("properties.driverVersion")),
        is_gpu=None if kind is None else kind in _GPU_TYPES,
        storage_16bit=flag(
            "16bitStorageFeatures.storageBuffer16BitAccess",
            "bit16StorageFeatures.storageBuffer16BitAccess",
            "core11.features.storageBuffer16BitAccess",
        ),
        fp16=flag(
            "core12.features.shaderFloat16",
            "VK_KHR_shader_float16_int8.shaderFloat16Int8FeaturesKHR.shaderFloat16",
        ),
        subgroup_size=number("subgroupProperties.subgroupSize", "core11.properties.subgroupSize"),
        max_allocation=number(
            "maintenance3Properties.maxMemoryAllocationSize", "core11.properties.maxMemoryAllocationSize"
        ),
    )


def _at(document: object, *paths: str) -> object:
    """Return the value at the first dotted path that has one. Android releases move and rename them."""
    for path in paths:
        value = document
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def _number(value: object) -> int | None:
    """Read an integer. vkjson writes integers and booleans as doubles, and 64-bit values as hex strings."""
    if isinstance(value, str):
        return int(value, 16) if re.fullmatch(r"0x[0-9a-fA-F]{1,16}", value) else whole_number(value)
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**64 else None


def _version(packed: int | None) -> str | None:
    return f"{packed >> 22}.{packed >> 12 & 0x3FF}.{packed & 0xFFF}" if packed else None


def from_vulkaninfo(text: str) -> Facts:
    """Read vulkaninfo's full report, or its summary, which leaves out the features."""
    instance = re.search(r"Vulkan Instance Version: ([0-9.]{3,12})", text)
    blocks = re.split(r"^GPU\d+:\s*?$", text, flags=re.MULTILINE)[1:]
    devices = [_vulkaninfo_device(block, instance[1] if instance else None) for block in blocks]
    return _facts(devices, "vulkaninfo")


def _vulkaninfo_device(block: str, instance_version: str | None) -> Vulkan:
    pairs = (line.partition("=") for line in reversed(block.splitlines()))
    values = {name.strip(): value.strip() for name, _, value in pairs}

    def flag(name: str) -> bool | None:
        return values[name] in ("true", "1") if name in values else None

    def version(name: str) -> str | None:
        # "1.3.230 (4206822)" now, "4198528 (1.1.128)" in older releases.
        text = values.get(name, "")[:40]
        dotted = re.search(r"[0-9]+\.[0-9]+\.[0-9]+", text)
        return dotted[0] if dotted else _version(whole_number(text.partition(" ")[0]))

    return Vulkan(
        device=one_line(values.get("deviceName", "")),
        version=version("apiVersion"),
        instance_version=instance_version,
        driver=one_line(values.get("driverName", "")) or None,
        driver_version=version("driverVersion"),
        is_gpu=values["deviceType"].endswith("_GPU") if "deviceType" in values else None,
        storage_16bit=flag("storageBuffer16BitAccess"),
        fp16=flag("shaderFloat16"),
        subgroup_size=_number(values.get("subgroupSize")),
        max_allocation=_number(values.get("maxMemoryAllocationSize")),
    )


def from_llama_log(log: str, source: str) -> Facts:
    devices = []
    for title, rest in re.findall(r"(?:ggml_vulkan: \d+ = |Vulkan\d+: )([^|\n]{1,200}) \| (.*)", log):
        name, _, driver = title.removesuffix(")").rpartition(" (")
        values = dict(field.partition(": ")[::2] for field in rest.strip().split(" | "))
        devices.append(
            Vulkan(
                device=one_line(name),
                driver=one_line(driver) or None,
                fp16=values["fp16"] != "0" if "fp16" in values else None,
                subgroup_size=whole_number(values.get("warp size")),
                listed_by_llama=True,
            )
        )
    return _facts(devices, source) if devices else Facts()


def _facts(devices: Sequence[Vulkan], source: str) -> Facts:
    named = [device for device in devices if device.device]
    no_driver: Fact[str] = Fact(None, f"{source} names no GPU driver")
    if not named:
        return Facts(vulkan=Fact(None, f"{source} lists no device"), gpu_driver=no_driver)
    # As llama.cpp chooses: a GPU, and Qualcomm's driver before Turnip.
    chosen = min(named, key=lambda device: (device.is_gpu is False, "turnip" in device.device.lower()))
    if chosen.is_gpu is False:
        return Facts(vulkan=Fact(chosen, source), gpu_driver=no_driver)
    driver = f"{chosen.driver or 'Vulkan driver'} {chosen.driver_version}"
    name = gpu_name(chosen.device)
    return Facts(
        vulkan=Fact(chosen, source),
        gpu=Fact(name, source) if name else UNKNOWN,
        gpu_driver=Fact(driver, source) if chosen.driver_version else no_driver,
    )
