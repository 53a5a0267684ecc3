"""Files identified where they lie on a device, through real adbd."""

import time

import pytest

from tests.artifacts.helpers import BUILD, write
from workbench.artifacts.kinds import Flaw
from workbench.artifacts.models import open_device_model, open_model
from workbench.artifacts.scan import VENDOR_DSP_FOLDERS, scan_device
from workbench.artifacts.source import BLOCK, DeviceFolder
from workbench.errors import BadInput
from workbench.job import Job
from workbench.runtimes.registry import read_model
from workbench.session import Session
from workbench.simulator.builders import context_binary, elf, write_gguf
from workbench.simulator.kit import write_powerserve_model

TMP = "/data/local/tmp"


def received(devices):
    time.sleep(0.15)  # The cable's count is written every 50 ms.
    return devices.received()


def test_models_are_read_without_being_pulled(rig):
    devices = rig("sm8750")
    folder = write_powerserve_model(devices.tmp() / "my model", context_binary(arch=79, blob_size=20_000_000))
    for number in range(2):
        name, split = f"é-{number + 1:05}-of-00002.gguf", {"split.no": number, "split.count": 2}
        write_gguf(devices.tmp() / name, tensors={f"t{number}": ("F32", (1 << 30,))}, metadata=split)
    device = Session().device()

    model = open_device_model(device, f"{TMP}/my model", read_model)
    assert (model.problems, model.contexts[0].hexagon_arch) == ((), "v79")
    assert model.files.keys() == open_model(folder, read_model).files.keys()
    gguf = open_device_model(device, f"{TMP}/é-00001-of-00002.gguf")
    assert (gguf.whole, gguf.tensor_types) == (True, {"F32": 8 << 30})
    assert received(devices) < 1_000_000
    with pytest.raises(BadInput, match="not found"):
        open_device_model(device, f"{TMP}/absent.gguf")


def test_any_range_of_a_device_file_reads_as_on_the_host(rig):
    devices = rig("sm8750")
    data = write(devices.tmp() / "file", bytes(range(251)) * 25_000).read_bytes()
    with DeviceFolder(Session().device(), TMP).files()["file"].open() as file:
        for offset, count in [(5, 10), (BLOCK - 3, 7), (len(data) - 2, 9), (len(data) + 1, 1), (1, len(data))]:
            file.seek(offset)
            assert file.read(count) == data[offset : offset + count]


def test_a_scan_of_vendor_and_own_folders_is_cached(rig):
    devices = rig("sm8750")
    write(devices.tmp() / "lib/skel.so", elf("v79", soname="libQnnHtpV79Skel.so", padding=900_000, strings=[BUILD]))
    write(devices.tmp() / "lib/locked.so", elf()).chmod(0)
    device, folders = Session().device(), [*VENDOR_DSP_FOLDERS, f"{TMP}/lib"]

    found = {each.source.name: each for each in scan_device(device, folders, Job())}
    assert found["libc++.so.1"].hexagon_arch == "v79"
    assert found["skel.so"].build_id == BUILD
    assert found["locked.so"].flaw is Flaw.UNREADABLE
    before = received(devices)
    assert scan_device(device, folders, Job()) == list(found.values())
    assert received(devices) - before < 20_000
