import subprocess
from pathlib import Path

import pytest

from tests.inventory.native import FASTRPC, PROBE, host_probe, library, need
from workbench.inventory import opencl, probe

GLIBC = Path("/usr/aarch64-linux-gnu/lib")
ARM64 = ("clang-19", "--target=aarch64-linux-gnu", "-nostdlib", "-fuse-ld=lld-19")

# What bionic does with its arguments, on top of glibc. That bionic itself agrees is not tested.
LIBC_INIT = """
void __libc_init(long *stack, void *unused, int (*main)(int, char **), void **structors) {
    if (!unused && !structors[2]) main(stack[0], (char **)(stack + 1));
}
"""
ODD_DRIVER = r"""
int clGetPlatformIDs(unsigned room, void **ids, unsigned *count) { ids[0] = ids; *count = 1; return 0; }
int clGetDeviceIDs(void *p, long type, unsigned room, void **ids, unsigned *count) { *count = 1; return 0; }
int clGetPlatformInfo(void) { return -30; }
int clGetDeviceInfo(void *device, unsigned what, unsigned long size, char *value) {
    for (const char *name = "Adreno \"7\\4\n0\xff"; what == 0x102B && (*value++ = *name++);) {}
    return what == 0x102B ? 0 : -30;
}
"""


def output(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def test_the_shipped_binaries_are_what_the_source_builds(tmp_path):
    need("clang-19", "ld.lld-19", "llvm-objcopy-19", packages="clang-19, lld-19 and llvm-19")
    output("sh", PROBE / "build", tmp_path)
    for name in ("probe-android", "probe-linux"):
        assert (tmp_path / name).read_bytes() == (PROBE / name).read_bytes(), "run assets/probe/build"


def test_it_describes_a_real_driver_as_clinfo_does(tmp_path):
    need("clinfo", packages="clinfo and pocl-opencl-icd")
    ours = probe.from_opencl_probe(output(host_probe(tmp_path), "opencl")).opencl.value
    assert ours == opencl.from_clinfo(output("clinfo")).opencl.value
    assert (ours.platform, ours.c_version, ours.is_gpu) == ("Portable Computing Language", "3.0", False)
    assert ours.max_allocation >= 128 << 20


@pytest.fixture(params=["probe-linux", "probe-android"])
def emulated(request, tmp_path):
    need("qemu-aarch64", "clang-19", GLIBC / "ld-linux-aarch64.so.1", packages="qemu-user, libc6-arm64-cross")
    library(tmp_path / "libc.so", LIBC_INIT, GLIBC / "libc.so.6", compiler=ARM64)
    library(tmp_path / "libdl.so", "", compiler=ARM64)
    loader = (GLIBC / "ld-linux-aarch64.so.1", "--library-path", f"{tmp_path}:{GLIBC}")
    return lambda question: output("qemu-aarch64", *loader, PROBE / request.param, question)


def test_the_arm64_code_asks_the_compute_dsp_and_no_other(emulated, tmp_path):
    assert "libcdsprpc.so: cannot open" in probe.from_dsp_probe(emulated("dsp")).htp_arch.source
    library(tmp_path / "libcdsprpc.so", FASTRPC, compiler=ARM64)
    facts = probe.from_dsp_probe(emulated("dsp"))
    assert (facts.htp_arch.value, facts.vtcm_mb.value, facts.unsigned_pd.value) == ("v79", 8, True)
    assert facts.npu_count.value is None


def test_the_arm64_code_survives_an_odd_driver(emulated, tmp_path):
    library(tmp_path / "libOpenCL.so", ODD_DRIVER, compiler=ARM64)
    device = probe.from_opencl_probe(emulated("opencl")).opencl.value
    assert (device.device, device.platform, device.fp16) == ('Adreno "7\\4 0', None, None)
