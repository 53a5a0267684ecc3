import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.diagnosis.catalogue import causes
from workbench.diagnosis.codes import annotate, look_up, names


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("0x80000406 0X80000406 80000406 -2147482618 2147484678 0xffffffff80000406 0x6", "AEE_EUNABLETOLOAD"),
        ("-2147482611 8000040d aee_ebadstate", "AEE_EBADSTATE"),
        ("0x80000600 0x200", "AEE_ERPC"),
        ("0xffffffff ffffffff", "AEE_EUNKNOWN"),
        ("-1001 cl_platform_not_found_khr", "CL_PLATFORM_NOT_FOUND_KHR"),
        ("1008 0x3f0 3f0", "QNN_COMMON_ERROR_INCOMPATIBLE_BINARIES"),
        ("0x7532 30002", "QNN_SYSTEM_CONTEXT_ERROR_OPERATION_FAILED"),
    ],
)
def test_every_form_of_a_code(words, name):
    for word in words.split():
        assert [code.name for code in look_up(word)] == [name], word


def test_a_number_with_several_meanings_gives_them_all():
    assert [code.name for code in look_up("0x68")] == ["AEE_ECONNRESET", "AEE_ENORPCMEMORY"]
    assert [code.name for code in look_up("0x80000468")] == ["AEE_ENORPCMEMORY"]
    assert [code.family for code in look_up("-1")] == ["FastRPC", "OpenCL", "Vulkan", "Genie"]
    assert "AEE_ENOSUCHFILE" in [code.name for code in look_up("45")]


@pytest.mark.parametrize("word", ["0x8000042e", "0x80000400", "0x180000406", "999999", "", "-", "9" * 5000])
def test_what_is_no_code(word):
    assert look_up(word) == []


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("qnn_open failed, 0x80000406, prio 100", ["0x80000406"]),
        ("listener_android.c:251::error: -2147482611: 0 == (nErr", ["-2147482611"]),
        ("Failed to create context from binary with err 0x7532", ["0x7532"]),
        ("Error 0x27: remote_handle_invoke failed for handle 0x3, method 4 (sc 0x4020200)", ["0x27"]),
        ("11-02 09:14:03.120  1008  4000 E QnnDsp: Failed to load skel, error: 1002", ["1002"]),
        ("Error 0x2: apps_std_fopen_with_env failed in fastrpc", []),
        ("QnnDevice_create = 14001", ["14001"]),
        ("clEnqueueNDRangeKernel failed: -54", ["-54"]),
        ("open failed: -2", []),
        ("QnnDevice_create done. status 0x0", []),
        ("WifiService: scan failed, error 1008 for uid 1000", []),
    ],
)
def test_codes_in_place(line, found):
    assert [line[code.start : code.end] for code in annotate(line)] == found


def test_codes_point_to_real_causes():
    assert {cause for name in names() for code in look_up(name) for cause in code.causes} <= causes().keys()


@given(st.text("0123456789abcdefx- :error QNN٣", max_size=40))
def test_any_text_can_be_decoded(text):
    assert all(code.name for code in look_up(text))
    assert all(look_up(text[code.start : code.end]) for code in annotate(text))
