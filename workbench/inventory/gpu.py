"""A GPU's name, which each driver spells in its own way."""

import re

from workbench.inventory.facts import Fact, Facts, one_line, stated

_ADRENO = re.compile(r"(?:Adreno ?(?:\(TM\))? ?|\bFD)(X\d-\d\d|A?\d{3}L?)", re.IGNORECASE | re.ASCII)
_NOT_A_GPU = re.compile(r"llvmpipe|softpipe|swiftshader", re.IGNORECASE)


def gpu_name(text: str) -> str | None:
    """One name for "Adreno830v2", "Adreno (TM) 830" and "OpenCL 3.0 Adreno(TM) 830": Adreno 830."""
    if match := _ADRENO.search(text):
        return f"Adreno {match[1].upper().removeprefix('A')}"
    if match := re.search(r"(?:Mali|Immortalis)-[GT]\d+|Xclipse \d+", text):
        return match[0]
    return None if "adreno" in text.lower() or _NOT_A_GPU.search(text) else one_line(text) or None


def from_surfaceflinger(dump: str) -> Facts:
    source = "SurfaceFlinger"
    match = re.search(r"GLES: [^,\n]{0,100}, (.{1,200}?), (OpenGL ES.*)", dump)
    if not match:
        silent: Fact[str] = Fact(None, f"{source} names no GPU")
        return Facts(gpu=silent, gpu_driver=silent)
    name = gpu_name(match[1])
    return Facts(gpu=stated(name, source, f"{source} names no GPU"), gpu_driver=stated(match[2], source))
