"""Where llama.cpp put a model's weights. Only its buffer sizes say: "offloaded N/N layers" is printed regardless."""

import re
from collections import defaultdict
from collections.abc import Iterable

from workbench.diagnosis.catalogue import causes
from workbench.diagnosis.findings import Finding

NEXT_TO_NOTHING = 0.05

_BUFFER = re.compile(r"(?<!\S)(\S{1,40}) +model buffer size = *(\d{1,9}\.\d+) MiB")
_PROCESSORS = {
    "cpu": re.compile(r"CPU.*|.*[-_]Host|qnn-cpu|BLAS|AMX", re.IGNORECASE),
    "npu": re.compile(r"HTP\d.*|(qnn|hexagon)-npu|Hexagon-cDSP", re.IGNORECASE),
    "gpu": re.compile(r"(GPU)?OpenCL.*|Vulkan\d+|qnn-gpu", re.IGNORECASE),
}
_ALL_OFFLOADED = re.compile(r"offloaded ([1-9]\d*)/\1 layers to GPU")
_USING_DEVICE = re.compile(r"using device (?:HTP|GPUOpenCL|Vulkan|qnn-[ng]pu|hexagon-npu)")


def weight_shares(log: Iterable[str]) -> dict[str, float]:
    """From 0 to 1 for each of "cpu", "gpu" and "npu" that holds any. Empty if the log cannot tell."""
    sizes: dict[str, float] = defaultdict(float)
    for found in filter(None, map(_BUFFER.search, log)):
        # Fitting first loads the model without its weights, and prints 0.00 for each buffer.
        if size := float(found[2]):
            kind = next((kind for kind, names in _PROCESSORS.items() if names.fullmatch(found[1])), None)
            if not kind:
                return {}
            sizes[kind] += size
    total = sum(sizes.values())
    return {kind: size / total for kind, size in sizes.items()}


def left_on_the_cpu(start_of_log: bytes) -> list[Finding]:
    """Every layer was meant for an accelerator, and next to none of the weights reached it."""
    if b"model buffer size" not in start_of_log:
        return []
    text = start_of_log.decode(errors="replace")
    buffers = {number: line.strip() for number, line in enumerate(text.split("\n"), 1) if "model buffer size" in line}
    on_cpu = weight_shares(buffers.values()).get("cpu", 0)
    had_a_device = on_cpu < 1 or _USING_DEVICE.search(text)
    if not (on_cpu > 1 - NEXT_TO_NOTHING and had_a_device and _ALL_OFFLOADED.search(text)):
        return []
    cause = causes()["cpu-fallback"]
    title = f"{on_cpu:.0%} of the weights stayed on the CPU, though the log says that every layer was offloaded"
    fix = "Use a quantization that the backend supports, such as Q4_0."
    lines = tuple(buffers)[-4:]
    return [Finding(cause.id, cause.severity, title, tuple(buffers[number] for number in lines), fix, lines=lines)]
