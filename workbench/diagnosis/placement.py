"""Where llama.cpp put a model's weights. Only its buffer sizes say: "offloaded N/N layers" is printed regardless."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from workbench.diagnosis.catalogue import causes
from workbench.findings import Finding

NEXT_TO_NOTHING = 0.05
LITERALS = ("using device ", " layers to GPU", " model buffer size")
"""Each line that PlacementReader needs holds one of these."""

_MOST_BUFFERS = 64
_BUFFER = re.compile(r"(?<!\S)(\S{1,40}) +model buffer size = *(\d{1,9}\.\d+) MiB")
_PROCESSORS = {
    "cpu": re.compile(r"CPU.*|.*[-_]Host|qnn-cpu|BLAS|AMX", re.IGNORECASE),
    "npu": re.compile(r"HTP\d.*|(qnn|hexagon)-npu|Hexagon-cDSP", re.IGNORECASE),
    "gpu": re.compile(r"(GPU)?OpenCL.*|Vulkan\d+|qnn-gpu", re.IGNORECASE),
}
_OFFLOADED = re.compile(r"offloaded (\d+)/([1-9]\d*) layers to GPU")
_USING_DEVICE = re.compile(r"using device (?:HTP|GPUOpenCL|Vulkan|qnn-[ng]pu|hexagon-npu)")


def weight_shares(log: Iterable[str]) -> dict[str, float]:
    """The share of the weights, from 0 to 1, on each of "cpu", "gpu" and "npu". Empty if the log cannot tell."""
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


@dataclass
class _Load:
    all_offloaded: bool = False
    had_a_device: bool = False
    buffers: dict[int, str] = field(default_factory=dict)
    """By line number."""

    def left_on_the_cpu(self) -> Finding | None:
        on_cpu = weight_shares(self.buffers.values()).get("cpu", 0)
        if not (self.all_offloaded and on_cpu > 1 - NEXT_TO_NOTHING and (on_cpu < 1 or self.had_a_device)):
            return None
        cause = causes()["cpu-fallback"]
        title = f"{on_cpu:.0%} of the weights stayed on the CPU, though the log says that every layer was offloaded"
        fix = "Use a quantization that the backend supports, such as Q4_0."
        lines = tuple(self.buffers)[-4:]
        return Finding(cause.id, cause.severity, title, tuple(map(self.buffers.__getitem__, lines)), fix, lines=lines)


class PlacementReader:
    """Finds the first load that meant every layer for an accelerator, and got next to no weights there."""

    def __init__(self) -> None:
        self._earlier: Finding | None = None
        self._load = _Load()
        self._device_named = False

    def read(self, number: int, line: str) -> None:
        """Take a line. A load names its devices, then counts its layers, then lists its buffers."""
        if _USING_DEVICE.search(line):
            self._device_named = True
        elif offloaded := _OFFLOADED.search(line):
            self._earlier = self.finding()
            self._load = _Load(offloaded[1] == offloaded[2], self._device_named)
            self._device_named = False
        elif _BUFFER.search(line) and len(self._load.buffers) < _MOST_BUFFERS:
            self._load.buffers[number] = line

    def finding(self) -> Finding | None:
        return self._earlier or self._load.left_on_the_cpu()
