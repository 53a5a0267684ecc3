import shutil
from dataclasses import replace

import pytest

from tests.artifacts.helpers import BUILD, write, write_zip
from workbench.doctor import coverage
from workbench.doctor.check import check
from workbench.inventory.facts import Fact, Facts
from workbench.inventory.survey import read_facts
from workbench.job import Job
from workbench.setups.setup import Setup
from workbench.simulator.builders import elf
from workbench.simulator.hub import SimulatedHub
from workbench.simulator.kit import make_kit

V68 = Facts(
    os=Fact("android", "test"),
    abi=Fact("arm64-v8a", "test"),
    htp_arch=Fact("v68", "test"),
    hexagon_libcxx=Fact((), "test"),
)


@pytest.fixture
def kit(tmp_path, monkeypatch):
    monkeypatch.setattr(coverage, "usual_places", list)
    return make_kit(tmp_path / "kit")


def setup_of(kit, *libs, runtime="powerserve-sa8295"):
    return Setup(runtime=kit / runtime, model=kit / "models/practice-8295", libs=libs)


def verdicts(setup, facts=V68, device=None):
    return [(each.title, each.complete, each.verdict) for each in coverage.survey(setup, device, facts, Job())]


def test_one_folder_of_everything_is_sorted_into_its_sdks(kit):
    found = coverage.survey(setup_of(kit, kit.folder, kit.sdk), None, V68, Job())
    assert [(each.title, sorted(each.lacking), each.verdict) for each in found] == [
        ("QNN 2.47.0", ["v68", "v69", "v73", "v75", "v79"], "complete"),
        ("QNN 2.40.0", ["v68", "v69", "v73", "v75", "v79"], "complete"),
        ("libc++ 8.4.03", ["v66", "v68", "v69", "v73", "v79"], "complete"),
        ("llama.cpp NPU", ["v68", "v73"], "complete"),
        ("llama.cpp NPU", ["v73", "v75", "v79", "v81"], "nothing for v68"),
    ]
    assert found[0].place == str(kit.sdk / "lib")
    assert coverage.archs_of(found, V68) == ["v66", "v68", "v69", "v73", "v75", "v79", "v81"]


def test_a_set_is_not_complete_without_the_libcxx_that_its_skel_needs(kit):
    assert verdicts(setup_of(kit, kit.sdk, kit / "decoys/arm64")) == [
        ("QNN 2.47.0", False, "needs Hexagon's libc++ too"),
        ("arm64", False, "libc++.so.1 is built for ARM64 Android"),
    ]


def test_firmware_that_cannot_be_read_may_hold_the_libcxx(kit):
    facts = replace(V68, hexagon_libcxx=Fact(None, "permission denied"))
    assert verdicts(setup_of(kit, kit.sdk), facts) == [("QNN 2.47.0", None, "complete, if the device has libc++")]


def test_the_devices_own_libcxx_completes_a_set(kit):
    device = SimulatedHub(paced=False).open("simulated-phone")
    assert verdicts(setup_of(kit, kit.sdk), read_facts(device).facts, device) == [
        ("QNN 2.47.0", True, "complete"),
        ("Device's libc++", True, "complete"),
    ]


def test_what_a_set_lacks_is_named(kit):
    (kit.sdk / "lib/aarch64-android/libQnnHtpV68Stub.so").unlink()
    assert verdicts(setup_of(kit, kit.sdk)) == [("QNN 2.47.0", False, "lacks libQnnHtpV68Stub.so")]


def test_a_linux_wheel_is_complete_for_a_linux_board_only(kit, tmp_path):
    names = ("libQnnHtp.so", "libQnnSystem.so", "libQnnHtpV68Stub.so")
    files = {f"qnn/{name}": elf("linux-arm64", soname=name, needs=["libc.so.6"], strings=[BUILD]) for name in names}
    files["qnn/libQnnHtpV68Skel.so"] = elf("v68", soname="libQnnHtpV68Skel.so", strings=[BUILD])
    setup = setup_of(kit, write_zip(tmp_path / "qnn.whl", files))
    assert verdicts(setup, replace(V68, os=Fact("linux", "test"))) == [("QNN 2.47.0", True, "complete")]
    assert verdicts(setup) == [("QNN 2.47.0", False, "lacks the ARM64 Android libraries")]


def test_a_folder_that_is_gone_or_of_no_use_says_so(kit, tmp_path):
    shutil.rmtree(kit.sdk)
    gone, notes = verdicts(setup_of(kit, kit.sdk, write(tmp_path / "notes/a.txt", b"words").parent))
    assert gone[1] is False and "No such file" in gone[2]
    assert notes == ("notes", None, "nothing for the NPU")


def test_the_collections_that_a_plan_takes_files_from(kit):
    device = SimulatedHub(paced=False).open("simulated-sa8295")
    setup = setup_of(kit, kit / "qairt", kit.hexagon_tools)
    plan = check(device, setup, Job())
    found = coverage.survey(setup, device, plan.facts, Job())
    assert [each.title for each in found if each.used_by(plan)] == ["QNN 2.47.0", "libc++ 8.4.03"]
