import pytest

from tests.artifacts.helpers import BUILD, InMemory, identified
from workbench.artifacts import elf as reader
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Flaw, Mark, Role
from workbench.simulator.builders import elf


@pytest.mark.parametrize(
    ("target", "needs", "expected"),
    [
        ("android", [], ("aarch64", 64, "android", None)),
        ("android-arm32", [], ("arm", 32, "android", None)),
        ("linux-arm64", ["libc.so.6"], ("aarch64", 64, "linux", None)),
        ("linux-arm64", ["libc.so"], ("aarch64", 64, "android", None)),
        ("linux-arm64", [], ("aarch64", 64, None, None)),
        ("linux-x86_64", ["libstdc++.so.6"], ("x86_64", 64, "linux", None)),
        ("v68", ["libc.so"], ("hexagon", 32, None, "v68")),
        ("v81", [], ("hexagon", 32, None, "v81")),
        ("v8067", [], ("hexagon", 32, None, "v67")),
        ("v4", [], ("hexagon", 32, None, None)),
    ],
)
def test_the_machine_and_system_come_from_the_contents(target, needs, expected):
    found = identified(elf(target, needs=needs), "libQnnHtpV75Skel.so")
    assert (found.machine, found.bits, found.os, found.hexagon_arch) == expected


@pytest.mark.parametrize(
    ("target", "contents", "role"),
    [
        ("android", {"soname": "libQnnHtp.so", "exports": ["QnnInterface_getProviders"]}, Role.QNN_BACKEND),
        ("android", {"soname": "libQnnGpu.so", "exports": ["QnnInterface_getProviders"]}, Role.QNN_OTHER),
        ("android", {"exports": ["QnnSystemInterface_getProviders"]}, Role.QNN_SYSTEM),
        ("android", {"imports": ["QnnSystemInterface_getProviders"]}, Role.LIBRARY),
        ("android", {"soname": "libQnnHtpV68Stub.so"}, Role.QNN_STUB),
        ("android", {"soname": "libQnnHtpV68CalculatorStub.so"}, Role.QNN_OTHER),
        ("android", {"soname": "libQnnHtpV68Skel.so"}, Role.QNN_OTHER),
        ("android", {"program": True}, Role.PROGRAM),
        ("v68", {"exports": ["qnn_skel_handle_invoke"]}, Role.QNN_SKEL),
        ("v81", {"exports": ["qnn_2_51_40_skel_handle_invoke"]}, Role.QNN_SKEL),
        ("v66", {"soname": "libQnnDspV66Skel.so", "exports": ["qnn_skel_handle_invoke"]}, Role.SKEL),
        ("v68", {"soname": "libQnnHtpV68.so"}, Role.QNN_DSP_BACKEND),
        ("v73", {"exports": ["htp_iface_skel_handle_invoke"]}, Role.GGML_SKEL),
        ("v73", {"exports": ["calculator_skel_handle_invoke"], "imports": ["qurt_thread_create"]}, Role.SKEL),
        ("v73", {"exports": ["qurt_thread_create"]}, Role.FASTRPC_SHELL),
        ("v68", {"soname": "libc++.so.1"}, Role.LIBCXX),
    ],
)
def test_a_renamed_file_keeps_its_role(target, contents, role):
    assert identified(elf(target, **contents), "copy (1).so").role is role


def test_a_stub_has_the_arch_of_its_soname_but_is_no_hexagon_file():
    stub = identified(elf(soname="libQnnHtpV73Stub.so"), "libQnnHtpV68Stub.so")
    assert (stub.stub_arch, stub.hexagon_arch, stub.name) == ("v73", None, "libQnnHtpV73Stub.so")


def test_what_a_loader_reads():
    found = identified(elf(needs=["b.so", "a.so", "b.so"], runpath="$ORIGIN/../lib:/opt", program=True))
    assert found.needs == ("b.so", "a.so")
    assert found.rpaths == ("$ORIGIN/../lib", "/opt")
    assert (found.interpreter, found.android_api) == ("/system/bin/linker64", 30)


@pytest.mark.parametrize("target", ["v68", "android"])
def test_symbols_are_sorted_into_exports_and_strong_and_weak_imports(target):
    symbols = identified(elf(target, exports=["mine"], imports=["needed"], weak_imports=["wished"])).symbols()
    assert (symbols.exports, symbols.imports, symbols.weak_imports) == ({"mine"}, {"needed"}, {"wished"})


@pytest.mark.parametrize("build_id", [BUILD, "v2.40.0.251030114326_189385", "v2.34.0.250424201103_119471-auto"])
@pytest.mark.parametrize("padding", [0, reader._CHUNK - 34, reader._CHUNK - 20, reader._CHUNK + 100])
def test_the_build_id_is_found_whole_wherever_it_lies(build_id, padding):
    data = elf(soname="libQnnHtp.so", padding=padding, strings=[f"hexnn_ver_{build_id}.abc"])
    assert identified(data).build_id == build_id


def test_a_release_marker_dates_a_library_that_has_no_build_id():
    found = identified(elf(soname="libGenie.so", strings=["AISW_VERSION: 2.51.40"]))
    assert (found.build_id, found.sdk) == (None, (2, 51, 40))


def test_a_large_library_of_another_maker_is_not_read_through():
    source = InMemory(elf(soname="libLLVM.so", padding=5_000_000))
    assert identify(source).role is Role.LIBRARY
    assert source.bytes_read < 10_000


@pytest.mark.parametrize(
    ("contents", "marks"),
    [
        ({"strings": ["PowerServe CLI", "libQnnHtp.so", "llama_model_load"]}, {Mark.POWERSERVE, Mark.OPENS_QNN}),
        ({"strings": ["PowerServe CLI", "/v1/models"]}, {Mark.POWERSERVE, Mark.POWERSERVE_SERVER}),
        ({"needs": ["libllama.so.0"], "strings": ["/v1/models"]}, {Mark.LLAMA_CPP}),
        ({"strings": ["file:///libggml-htp-v%u.so"]}, {Mark.GGML_HEXAGON}),
        ({"strings": ["hello"]}, set()),
    ],
)
def test_strings_tell_the_runtime(contents, marks):
    assert identified(elf(program=True, padding=300_000, **contents)).marks == marks


def test_a_file_cut_anywhere_is_named_as_cut_off():
    whole = elf("v68", soname="libQnnHtpV68Skel.so")
    assert {identified(whole[:length]).flaw for length in range(4, len(whole))} == {Flaw.CUT_OFF}


def test_a_file_without_section_headers_is_still_read():
    data = bytearray(elf("v68", soname="libQnnHtpV68Skel.so", imports=["a"], strings=[BUILD], padding=300_000))
    data[32:36], data[48:52] = bytes(4), bytes(4)
    found = identified(data)
    assert (found.build_id, found.symbols().imports) == (BUILD, {"a"})
