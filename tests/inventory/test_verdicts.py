from dataclasses import replace

import pytest

from tests.inventory import reports
from workbench.diagnosis.catalogue import causes
from workbench.inventory import sources
from workbench.inventory.facts import Fact, Facts, OpenCl, Vulkan
from workbench.inventory.verdicts import Status, known_issues
from workbench.runtimes.registry import verdicts as judge

CL = OpenCl("QUALCOMM Adreno(TM)", "QUALCOMM", "OpenCL 3.0", "3.0", fp16=True, subgroups=True)
VK = Vulkan("Adreno (TM) 750", "1.3.128", "1.3.0", is_gpu=True, storage_16bit=True)
PHONE = {
    "os": "android",
    "abi": "arm64-v8a",
    "soc": "SM8650",
    "soc_vendor": "Qualcomm",
    "htp_arch": "v75",
    "gpu": "Adreno 750",
    "cpu_features": ("neon", "dotprod", "i8mm"),
    "opencl": CL,
    "vulkan": VK,
}


def verdicts(**changes):
    return judge(Facts(**{name: Fact(value, "test") for name, value in (PHONE | changes).items()}))


@pytest.mark.parametrize(
    ("backend", "changes", "status", "words"),
    [
        ("cpu", {}, Status.WORKS, "i8mm"),
        ("cpu", {"cpu_features": ("neon",)}, Status.CAVEATS, "no i8mm"),
        ("cpu", {"abi": "armeabi-v7a"}, Status.CAVEATS, "32-bit"),
        ("opencl", {}, Status.WORKS, "passes"),
        ("opencl", {"opencl": replace(CL, device="Mali-G715")}, Status.WILL_NOT, "Mali"),
        ("opencl", {"opencl": replace(CL, c_version="1.2")}, Status.WILL_NOT, "OpenCL C 2.0"),
        ("opencl", {"opencl": replace(CL, fp16=False)}, Status.WILL_NOT, "fp16"),
        ("opencl", {"opencl": replace(CL, subgroups=False)}, Status.WILL_NOT, "subgroups"),
        ("opencl", {"opencl": replace(CL, subgroups=False, c_version="2.0")}, Status.WORKS, "passes"),
        ("opencl", {"opencl": replace(CL, device="Intel(R) Arc")}, Status.CAVEATS, "only Adreno"),
        ("opencl", {"gpu": "Adreno 650"}, Status.CAVEATS, "6xx"),
        ("opencl", {"opencl": None, "opencl_library": ()}, Status.WILL_NOT, "libOpenCL"),
        ("opencl", {"opencl": None, "opencl_library": None}, Status.UNKNOWN, "No OpenCL driver"),
        ("vulkan", {}, Status.CAVEATS, "gibberish"),
        ("vulkan", {"vulkan": replace(VK, driver="turnip Mesa driver")}, Status.WORKS, "1.3"),
        ("vulkan", {"vulkan": replace(VK, instance_version="1.1.0")}, Status.WILL_NOT, "loader"),
        ("vulkan", {"vulkan": replace(VK, storage_16bit=False)}, Status.WILL_NOT, "16-bit"),
        ("vulkan", {"vulkan": replace(VK, is_gpu=False)}, Status.WILL_NOT, "only GPUs"),
        ("hexagon", {}, Status.WORKS, "libggml-htp-v75.so"),
        ("hexagon", {"htp_arch": "v69"}, Status.CAVEATS, "b7137"),
        ("hexagon", {"htp_arch": "v68", "soc": "SA8295P"}, Status.WILL_NOT, "dspqueue"),
        ("hexagon", {"htp_arch": "v89"}, Status.UNKNOWN, "newer"),
        ("hexagon", {"unsigned_pd": False}, Status.WILL_NOT, "unsigned"),
        ("qnn", {"htp_arch": "v66"}, Status.WILL_NOT, "predates"),
        ("qnn", {"htp_arch": None}, Status.UNKNOWN, "arch"),
        ("qnn", {"hexagon_libcxx": ()}, Status.CAVEATS, "libc++"),
        ("powerserve", {"hexagon_libcxx": ()}, Status.CAVEATS, "libc++"),
        ("qnn", {"hexagon_libcxx": (), "htp_arch": "v81"}, Status.WORKS, "v81"),
        ("qnn", {"fastrpc": (), "os": "linux"}, Status.WILL_NOT, "FastRPC"),
        ("qnn", {"fastrpc": ()}, Status.CAVEATS, "FastRPC"),
        ("qnn", {"fastrpc": (), "unsigned_pd": True}, Status.WORKS, "v75"),
        ("powerserve", {}, Status.WORKS, "SM8650"),
        ("powerserve", {"soc": "SA8650P", "htp_arch": "v73"}, Status.CAVEATS, "converter"),
        ("powerserve", {"soc": "SA8295P", "htp_arch": "v68"}, Status.CAVEATS, "three options"),
    ],
)
def test_verdict(backend, changes, status, words):
    verdict = verdicts(**changes)[backend]
    assert verdict.status is status
    assert words in verdict.reason
    assert status is Status.WORKS or verdict.advice
    assert verdict.cause in (None, *causes())


def test_with_no_facts_nothing_is_claimed():
    assert {verdict.status for verdict in judge(Facts()).values()} == {Status.UNKNOWN}
    assert "not been checked" in judge(Facts())["vulkan"].reason


def test_clvk_is_blamed_and_not_the_chip():
    verdict = judge(sources.from_llama_log(reports.LLAMA_CLVK))["opencl"]
    assert (verdict.status, verdict.cause) == (Status.WILL_NOT, "opencl-missing-subgroups")
    assert "the chip does not" in verdict.reason


def test_a_note_leaves_the_verdict_alone():
    verdict = verdicts(soc="SM8750", htp_arch="v79")["hexagon"]
    assert (verdict.status, [issue.id for issue in verdict.issues]) == (Status.WORKS, ["v79-fp8-zeros"])


def test_each_known_issue_names_real_backends_facts_and_causes():
    for scope, issue in known_issues():
        assert set(scope.backends) <= set(judge(Facts()))
        assert issue.cause in (None, *causes())
        for path in scope.when | scope.unless:
            name, _, part = path.partition(".")
            assert name in vars(Facts()) and (not part or part in vars(PHONE[name]))
