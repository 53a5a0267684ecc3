import os
import threading
from pathlib import Path

import pytest

from tests.inventory import native, reports
from tests.rig.profiles import ANDROID, PROFILES, SNAPDRAGON, android, dsp_folder
from tests.rig.rig import wait_until
from workbench.errors import Cancelled, DeviceLost
from workbench.inventory import sources
from workbench.inventory.survey import probe_facts, read_facts
from workbench.inventory.verdicts import Status
from workbench.job import Job
from workbench.runtimes.registry import verdicts
from workbench.simulator.builders import elf

PHONE = PROFILES["sm8750"].plus(commands={"cmd gpu vkjson": reports.vkjson()})
UNKNOWN_CHIP = SNAPDRAGON.plus(props=android("New phone", 17, 37, soc_model="SM9999", board_platform="sun"))


def script(body):
    return f"#!/system/bin/sh\n{body}\n"


def values(facts, *names):
    return tuple(getattr(facts, name).value for name in names)


def test_every_profile(rig):
    expected = {
        "sa8295": ("SA8295P", "v68", 39, "Adreno 690", ()),
        "sm8750": ("SM8750", "v79", 69, "Adreno 830", ("/vendor/dsp/cdsp/libc++.so.1",)),
        "sm8635": ("SM8635", "v73", 68, "Adreno 735", None),
        "xr2": ("SXR2230P", "v69", 53, "Adreno 740", ()),
        "kona": ("SM8250", "v66", 21, "Adreno 650", ()),
        "linux-board": (None, None, None, None, ()),
    }
    found = dict(zip(expected, (probe_facts(device, Job()).facts for device in rig(*expected).devices), strict=True))
    for name, facts in found.items():
        assert values(facts, "soc", "htp_arch", "soc_model", "gpu", "hexagon_libcxx") == expected[name]
    assert "permission denied" in found["sm8635"].soc_id.source
    assert [len(cluster.cores) for cluster in found["sm8635"].cpu_clusters.value] == [3, 4, 1]
    assert values(found["linux-board"], "os", "os_version") == ("linux", "Debian GNU/Linux 12 (bookworm)")


def test_plugging_in_is_one_round_trip_that_only_reads(rig, monkeypatch):
    attached = rig(PHONE)
    device, trips = attached.devices[0], []
    ask = device.ask
    monkeypatch.setattr(device, "ask", lambda *requests, **options: trips.append(1) or ask(*requests, **options))
    assert read_facts(device).facts.vulkan.value is None
    assert (len(trips), list(attached.tmp().iterdir())) == (1, [])
    assert "vkjson" not in "".join(device.journal)


def test_a_chip_in_no_table_gets_its_arch_from_the_shell_wherever_that_is(rig):
    elsewhere = UNKNOWN_CHIP.plus(files={"/vendor/lib/rfsa/adsp/fastrpc_shell_3": elf("v81")})
    not_hexagon = UNKNOWN_CHIP.plus(files={"/vendor/dsp/cdsp/fastrpc_shell_unsigned_3": elf()})
    devices = rig(UNKNOWN_CHIP.plus(files=dsp_folder("v73")), elsewhere, not_hexagon, UNKNOWN_CHIP).devices
    assert [read_facts(device).facts.htp_arch.value for device in devices] == ["v73", "v81", None, None]


def test_a_measurement_beats_the_table_and_the_disagreement_is_kept(rig):
    arch = read_facts(rig(PHONE.plus(files=dsp_folder("v73"))).devices[0]).facts.htp_arch
    assert (arch.value, arch.disagreements) == ("v73", ("SoC table says v79",))


def test_a_linux_board_with_a_qualcomm_chip(rig):
    tree = "/sys/firmware/devicetree/base"
    files = {f"{tree}/model": "Ride board\0", f"{tree}/compatible": "qcom,sa8775p-ride\0qcom,sa8775p\0"}
    nodes = {"/dev/fastrpc-cdsp": "", "/dev/fastrpc-cdsp1": ""}
    board = PROFILES["linux-board"].plus(files=files)
    working, driverless = map(read_facts, rig(board.plus(files=nodes), board).devices)
    assert values(working.facts, "model", "soc", "htp_arch", "npu_count") == ("Ride board", "SA8775P", "v73", 2)
    assert verdicts(working.facts)["qnn"].status is not Status.WILL_NOT
    assert verdicts(driverless.facts)["qnn"].status is Status.WILL_NOT


def test_a_phone_by_another_maker(rig):
    phone = ANDROID.plus(
        props=android("Pixel", 15, 35, soc_model="Tensor G4", soc_manufacturer="Google"),
        commands={
            "dumpsys SurfaceFlinger": "GLES: ARM, Mali-G715, OpenGL ES 3.2\n",
            "cmd gpu vkjson": reports.vkjson(name="Mali-G715"),
        },
    )
    inventory = probe_facts(rig(phone).devices[0], Job())
    assert values(inventory.facts, "soc", "htp_arch", "gpu") == ("Tensor G4", None, "Mali-G715")
    assert "".join(verdict.status.symbol for verdict in verdicts(inventory.facts).values()) == "✓✗✓✗✗✗"


def test_missing_tools_cost_only_their_own_facts(rig):
    no_getprop = PHONE.plus(files={"/system/bin/getprop": script("exit 1")})
    first, second = (
        read_facts(each).facts for each in rig(PHONE.plus(missing_tools=("find", "stat")), no_getprop).devices
    )
    assert values(first, "htp_arch", "fastrpc", "opencl_library", "storage_free") == ("v79", None, None, None)
    assert values(second, "os", "soc", "model") == ("android", "SM8750", None)


@pytest.fixture
def probed(rig, tmp_path, monkeypatch):
    """A phone that runs the probe's source, built for this host, against a stand-in FastRPC and real PoCL."""
    program = native.host_probe(tmp_path)
    # PoCL needs a folder to write in, and cannot learn the machine's shape from a made-up sysfs.
    settings = "POCL_CACHE_DIR=${0%/*} HWLOC_SYNTHETIC='numa:1(memory=4GB) pu:1'"
    launcher = tmp_path / "launcher"
    launcher.write_text(script(f"export {settings}; exec host-probe $1"))
    monkeypatch.setattr(sources, "asset", lambda name: launcher)
    monkeypatch.setattr(sources, "PROBE_SECONDS", 6)

    def start(fastrpc):
        if not (icd := Path("/etc/OpenCL/vendors/pocl.icd")).exists():
            pytest.skip("needs Debian's pocl-opencl-icd")
        library = native.library(tmp_path / "fastrpc.so", fastrpc).read_bytes()
        files = {"/vendor/lib64/libcdsprpc.so": library, str(icd): icd.read_text()}
        files["/system/bin/host-probe"] = program.read_bytes()
        return rig(UNKNOWN_CHIP.plus(files=files))

    return start


def test_the_probe_measures_and_leaves_nothing_behind(probed):
    attached = probed(native.FASTRPC)
    facts = probe_facts(attached.devices[0], Job()).facts
    assert values(facts, "htp_arch", "vtcm_mb", "unsigned_pd") == ("v79", 8, True)
    assert [path.name for path in attached.tmp().rglob("*")] == ["workbench"]
    assert read_facts(attached.devices[0]).facts.htp_arch == facts.htp_arch


@pytest.mark.parametrize(
    ("fastrpc", "why"), [(native.CRASHES, "signal 11"), (native.HANGS, "timed out")], ids=["crash", "hang"]
)
def test_a_dsp_library_that_fails_costs_only_its_own_facts(probed, fastrpc, why):
    attached = probed(fastrpc)
    facts = probe_facts(attached.devices[0], Job()).facts
    assert why in facts.htp_arch.source
    assert facts.opencl.source == "measured by the probe"
    wait_until(lambda: not attached.processes())


def test_tools_on_the_device_take_over_from_the_probe(rig):
    validator = script("echo 'Core Version of the backend DSP: Hexagon Architecture V75'")
    tools = UNKNOWN_CHIP.plus(
        files={"/system/bin/qnn-platform-validator": validator},
        commands={"clinfo": reports.CLINFO, "vulkaninfo --summary": reports.VULKANINFO_SUMMARY},
    )
    facts = probe_facts(rig(tools).devices[0], Job()).facts
    assert [fact.source for fact in (facts.opencl, facts.vulkan, facts.htp_arch)] == [
        "clinfo",
        "vulkaninfo",
        "qnn-platform-validator",
    ]


def test_a_llama_cpp_that_is_staged_later_takes_over(rig):
    attached = rig(UNKNOWN_CHIP)
    assert probe_facts(attached.devices[0], Job()).facts.opencl.value is None
    program = attached.tmp() / "workbench/setups/demo/bin/llama-cli"
    program.parent.mkdir(parents=True)
    program.write_text(script(f'print -r -- "{reports.LLAMA_HEALTHY}" >&2'))
    program.chmod(0o755)
    inventory = probe_facts(attached.devices[0], Job())
    assert (inventory.facts.htp_arch.value, verdicts(inventory.facts)["opencl"].status) == ("v75", Status.WORKS)


def times_asked(attached):
    marks = attached.tmp() / "asked"
    return len(marks.read_text()) if marks.exists() else 0


@pytest.fixture
def slow_vkjson(rig):
    body = f"echo >>/data/local/tmp/asked; [ -e /data/local/tmp/quick ] || sleep 15; echo '{reports.vkjson()}'"
    return rig(PROFILES["sm8750"].plus(files={"/system/bin/cmd": script(body)}))


def once_asked(attached, action):
    threading.Thread(target=lambda: (wait_until(lambda: times_asked(attached)), action()), daemon=True).start()


def test_slow_facts_are_asked_once_a_build_and_a_damaged_cache_is_made_again(slow_vkjson):
    device = slow_vkjson.devices[0]
    (slow_vkjson.tmp() / "quick").touch()
    assert (
        probe_facts(device, Job()).facts.vulkan
        == probe_facts(device, Job()).facts.vulkan
        == read_facts(device).facts.vulkan
    )
    assert times_asked(slow_vkjson) == 1
    probe_facts(device, Job(), refresh=True)
    next(Path(os.environ["WORKBENCH_HOME"], "cache/devices").iterdir()).write_text('{"cmd gpu vkjson": [')
    probe_facts(device, Job())
    props = slow_vkjson.tmp().with_name("props")
    props.write_text(props.read_text().replace("rig/", "updated/"))
    assert read_facts(device).facts.vulkan.value is None
    assert times_asked(slow_vkjson) == 3


def test_a_question_that_lost_the_device_is_not_put_again_unless_asked_for(slow_vkjson):
    device = slow_vkjson.devices[0]
    once_asked(slow_vkjson, slow_vkjson.unplug)
    with pytest.raises(DeviceLost):
        probe_facts(device, Job())
    slow_vkjson.plug()
    (slow_vkjson.tmp() / "quick").touch()
    assert "lost the device" in probe_facts(device, Job(), refresh=True).facts.vulkan.source
    assert times_asked(slow_vkjson) == 1
    assert probe_facts(device, Job(), retry=True).facts.vulkan.value.version == "1.3.0"


def test_cancelling_is_not_held_against_the_question(slow_vkjson):
    job = Job()
    once_asked(slow_vkjson, job.cancel)
    with pytest.raises(Cancelled):
        probe_facts(slow_vkjson.devices[0], job)
    (slow_vkjson.tmp() / "quick").touch()
    assert probe_facts(slow_vkjson.devices[0], Job()).facts.vulkan.value


def test_nothing_risky_is_tried_if_the_attempt_cannot_be_recorded(slow_vkjson, own_home):
    (own_home / "data").write_text("a file in the folder's place")
    facts = probe_facts(slow_vkjson.devices[0], Job()).facts
    assert (facts.soc.value, times_asked(slow_vkjson)) == ("SM8750", 0)
    assert "cannot be recorded" in facts.vulkan.source


def test_a_full_disk_costs_only_the_probe(rig):
    facts = probe_facts(rig(PHONE.plus(disk_bytes=4096)).devices[0], Job()).facts
    assert "the probe was not tried" in facts.unsigned_pd.source
    assert facts.vulkan.value
