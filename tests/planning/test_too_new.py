"""Builds that need more than the device has: a newer Android, a newer driver, a newer CPU, another QNN."""

import subprocess
from pathlib import Path

import pytest

from tests.inventory.native import library, need
from tests.planning.boards import faults, finding, plan_for
from tests.planning.table import llama, sa8295
from tests.rig.arm.layouts import with_zeroed_tail, without_sections
from workbench.artifacts.cpu_features import required_features
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Elf, Role
from workbench.artifacts.source import HostFile
from workbench.findings import Severity
from workbench.inventory.facts import Fact, Facts
from workbench.planning.qnn_set import check_chip
from workbench.setups.setup import Backend
from workbench.simulator.builders import elf
from workbench.simulator.kit import BIONIC, make_kit

CLANG = ("clang-19", "--target=aarch64-linux-android28", "-nostdlib", "-fuse-ld=lld-19")
# As ggml declares them.
GGML = "".join(
    f"int ggml_cpu_has_{name}(void) {{\n#ifdef __ARM_FEATURE_{macro}\nreturn 1;\n#else\nreturn 0;\n#endif\n}}\n"
    for name, macro in (("dotprod", "DOTPROD"), ("matmul_int8", "MATMUL_INT8"), ("sve", "SVE"))
)
SNAPDRAGON = "-march=armv8.7a+fp16+dotprod+i8mm"
NO_I8MM = ("neon", "fp16", "dotprod")


@pytest.fixture
def kit(tmp_path):
    return make_kit(tmp_path / "kit")


def rebuild(path, **contents):
    path.write_bytes(elf(soname=path.name, **contents))


def compiled(path, *flags, source=GGML):
    need("clang-19", "ld.lld-19", packages="clang-19 and lld-19")
    return identify(HostFile(library(path, source, *flags, compiler=CLANG)))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["-O3", "-march=armv8-a"], ()),
        (["-O3", "-flto", SNAPDRAGON], ("dotprod", "i8mm")),
        (["-O0", "-s", "-mbranch-protection=standard", "-march=armv9-a+i8mm"], ("dotprod", "i8mm", "sve")),
    ],
)
def test_the_features_are_those_that_the_compiler_was_given(flags, expected, tmp_path):
    assert required_features(compiled(tmp_path / "libggml-cpu.so", *flags)) == expected


def test_a_static_program_declares_them_in_its_full_symbol_table(tmp_path):
    need("clang-19", "ld.lld-19", packages="clang-19 and lld-19")
    command = [*CLANG, "-O2", "-static", SNAPDRAGON, "-xc", "-", "-o", tmp_path / "llama-cli"]
    subprocess.run(command, input=f"{GGML}void _start(void) {{}}".encode(), check=True)
    assert required_features(identify(HostFile(tmp_path / "llama-cli"))) == ("dotprod", "i8mm")


def test_a_variant_that_checks_the_cpu_itself_requires_nothing(tmp_path):
    source = GGML + "int ggml_backend_score(void) { return 0; }"
    assert required_features(compiled(tmp_path / "libggml-cpu-v8.6.so", SNAPDRAGON, source=source)) == ()


@pytest.mark.parametrize(
    ("features", "backend", "expected"),
    [
        (NO_I8MM, Backend.CPU, ["illegal-instruction"]),
        (NO_I8MM, Backend.OPENCL, ["illegal-instruction?"]),
        ((*NO_I8MM, "i8mm"), Backend.CPU, []),
        (None, Backend.CPU, []),
    ],
)
def test_the_snapdragon_preset_needs_i8mm(features, backend, expected, kit):
    compiled(kit / "llama.cpp/lib/libggml-cpu.so", "-O3", SNAPDRAGON)
    assert faults(plan_for("sm8750", llama(kit, backend=backend), cpu_features=features)) == expected


@pytest.mark.parametrize(
    ("level", "libc", "severity"),
    [
        (29, ["malloc"], Severity.ERROR),
        (29, ["_Unwind_Resume"], Severity.NOTE),
        (29, None, Severity.WARNING),
        (30, [], None),
    ],
)
def test_a_newer_api_stops_a_build_only_if_a_symbol_is_missing(level, libc, severity, kit):
    """The kit is built for API 30."""
    rebuild(kit / "llama.cpp/lib/libggml-base.so", needs=BIONIC, imports=["_Unwind_Resume"])
    files = {"/system/lib64/libc.so": None if libc is None else elf(soname="libc.so", exports=libc)}
    plan = plan_for("sm8750", llama(kit, backend=Backend.CPU), files, api_level=level)
    assert [each.severity for each in plan.findings if "API 30" in each.title] == ([severity] if severity else [])


@pytest.mark.parametrize("kind", ["imports", "weak_imports"])
def test_an_opencl_2_driver_lacks_what_llama_cpp_imports(kind, kit):
    rebuild(kit / "llama.cpp/lib/libggml-opencl.so", needs=["libOpenCL.so"], **{kind: ["clCreateBufferWithProperties"]})
    plan = plan_for("sm8750", llama(kit, backend=Backend.CPU))
    titles = [each.title for each in plan.findings if each.severity is Severity.ERROR]
    assert titles == ["libggml-opencl.so needs 1 symbol that libOpenCL.so lacks"] * (kind == "imports")


def test_a_driver_may_get_its_symbols_from_a_library_that_it_needs(kit):
    rebuild(kit / "llama.cpp/lib/libggml-opencl.so", needs=["libOpenCL.so"], imports=["clFinish"])
    files = {
        "/vendor/lib64/libOpenCL.so": elf(soname="libOpenCL.so", needs=["libCB.so"]),
        "/vendor/lib64/libCB.so": elf(soname="libCB.so", exports=["clFinish"]),
    }
    assert faults(plan_for("sm8750", llama(kit, backend=Backend.CPU), files)) == []


def test_an_old_fastrpc_lacks_what_the_stub_imports(kit):
    rebuild(kit.sdk / "lib/aarch64-android/libQnnHtpV68Stub.so", needs=["libcdsprpc.so"], imports=["dspqueue_create"])
    found = finding(plan_for("sa8295", sa8295(kit)), "stub-load-failed")
    assert (found.severity, found.evidence[-1]) == (Severity.ERROR, "not in /vendor/lib64/libcdsprpc.so")


@pytest.mark.parametrize("damage", [without_sections, with_zeroed_tail])
def test_android_needs_the_section_headers_of_libraries_but_not_of_programs(damage, kit):
    for path, expected in (("bin/llama-completion", []), ("lib/libllama.so", ["library-damaged"])):
        file = kit / "llama.cpp" / path
        file.write_bytes(damage(file.read_bytes()))
        assert faults(plan_for("sm8750", llama(kit, backend=Backend.CPU))) == expected


@pytest.mark.parametrize(
    ("os", "sdk", "soc_id", "warns"),
    [
        ("linux", (2, 47, 0), 519, True),
        ("linux", (2, 52, 0), 519, False),
        ("android", (2, 47, 0), 519, False),
        ("linux", (2, 35, 0), 555, True),
        ("linux", (2, 51, 0), 555, False),
        ("linux", (2, 51, 0), 498, False),
    ],
)
def test_a_qnn_build_is_doubted_only_where_one_was_seen_to_refuse_the_chip(os, sdk, soc_id, warns):
    backend = Elf(source=HostFile(Path(__file__)), machine="aarch64", bits=64, role=Role.QNN_BACKEND, os=os, sdk=sdk)
    assert bool(list(check_chip(backend, Facts(soc_id=Fact(soc_id, "the test"))))) == warns
