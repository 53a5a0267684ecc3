"""Which weight types a llama.cpp build can multiply on the NPU or the GPU, read from the names of its kernels.

The list grows with almost every release, so a table would be wrong for most builds.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from workbench.artifacts.source import Source

ALWAYS_SUPPORTED = frozenset({"Q4_0", "Q8_0", "MXFP4", "F16", "F32"})
"""Every build of the Hexagon and OpenCL backends since late 2025 has kernels for these."""
LARGEST_FILE = 256 << 20

# The DSP's library has functions such as tiled_vec_dot_q5_k_32x1. OpenCL's has kernel_mul_mv_iq4_xs_f32.
_TYPE = rb"(i?q\d_?(?:xxs|xs|nl|[01kKsm])|tq\d_0|mxfp4|nvfp4|bf16)(?![a-z])"
_KERNEL_NAME = {
    "hexagon": re.compile(rb"vec_dot_(?:" + _TYPE + rb"|q4x4x2)"),
    "opencl": re.compile(rb"kernel_mul_m(?:v|at)_" + _TYPE),
}
# These types have no kernel of their own: they are converted to another's layout on loading.
# Each is known by a kernel of the same release.
_COMES_WITH = {"hexagon": {"Q4_K": "Q6_K", "Q5_1": "Q5_0"}, "opencl": {"BF16": "Q5_1"}}


def unsupported(types: Iterable[str], part: str, library: Source) -> list[str] | None:
    """The types that `library`, the backend's own file, has no kernels for. None if its kernels cannot be read."""
    if part not in _KERNEL_NAME or not (named := _kernel_types(part, library)):
        return None
    supported = named | set(map(_plain, ALWAYS_SUPPORTED))
    return [kind for kind in types if _plain(_COMES_WITH[part].get(kind, kind)) not in supported]


@lru_cache(maxsize=8)
def _kernel_types(part: str, library: Source) -> frozenset[str]:
    if library.size > LARGEST_FILE:
        return frozenset()
    try:
        with library.open() as file:
            contents = file.read()
    except OSError:
        return frozenset()
    # The first Hexagon builds named their Q4_0 kernel after its layout.
    return frozenset(_plain(name.decode() or "Q4_0") for name in _KERNEL_NAME[part].findall(contents))


def _plain(type_name: str) -> str:
    """Kernels spell IQ4_NL as iq4_nl or iq4nl."""
    return type_name.replace("_", "").upper()
