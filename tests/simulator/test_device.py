"""What the contract that all devices share does not cover."""

import pytest

from tests.rig.profiles import ROOT
from tests.simulator.by_hand import HOME, Shell
from workbench.device import requests as r
from workbench.device.protocol import Command
from workbench.device.requests import Reason, Refused
from workbench.device.telemetry import sample
from workbench.errors import DeviceLost
from workbench.job import Job
from workbench.simulator.hub import SimulatedHub, serial_for, setup_for
from workbench.simulator.kit import practice_setups


def phone():
    return SimulatedHub().open("simulated-phone")


def test_files_and_links_outlast_the_hub_and_use_none_of_the_hosts(own_home):
    phone().ask(r.Write(f"{ROOT}/store/CON:a", b"x", True), r.Link("../store", f"{ROOT}/set/l")).check()
    read, stat = r.Read(f"{ROOT}/set/l/CON:a"), r.Stat(f"{ROOT}/set/l/CON:a")
    answers = phone().ask(read, stat)
    assert (answers[read], answers[stat].executable) == (b"x", True)
    assert not [path for path in own_home.rglob("*") if path.is_symlink() or ":" in path.name]


def test_removed_files_give_their_space_back():
    device = phone()
    device.board.disk.capacity = 1000
    with pytest.raises(Refused) as refused:
        device.send(f"{ROOT}/big", [bytes(600), bytes(600)])
    assert refused.value.reason is Reason.DISK_FULL
    assert device.ask(r.Remove((ROOT,)), r.FreeSpace())[r.FreeSpace()] == 1000


def test_a_cable_pulled_while_sending_keeps_what_arrived():
    device = phone()

    def chunks():
        yield b"first"
        device.unplug()
        yield b"second"

    with pytest.raises(DeviceLost):
        device.send(f"{ROOT}/part", chunks())
    device.plug()
    assert device.ask(r.Read(f"{ROOT}/part"))[r.Read(f"{ROOT}/part")] == b"first"


def test_the_hub_reports_the_cable():
    hub = SimulatedHub()
    changes = hub.watch(Job())
    assert [each.simulated for each in next(changes)] == [True] * 4
    hub.open("simulated-phone").unplug()
    assert "simulated-phone" not in [each.serial for each in next(changes)]


def test_one_stager_at_a_time():
    with phone().lock() as first, phone().lock() as second:
        assert (first, second) == (True, False)
    with phone().lock() as later:
        assert later


def test_temporary_files_go_with_a_pulled_cable():
    device, prompt = phone(), f"{ROOT}/prompt"
    device.ask(r.Write(prompt, b"private")).check()
    with device.start(Command(("logcat",), temporary=(prompt,))):
        device.unplug()
    device.plug()
    assert device.ask(r.Stat(prompt)).get(r.Stat(prompt)) is None


def test_work_raises_the_clocks():
    device = phone()
    device.board.vitals.work(60)
    assert sample(device).cpu_mhz == 4473


def test_each_setup_belongs_to_a_device():
    serials = [each.serial for each in SimulatedHub().attached()]
    assert {serial_for(name) for name in practice_setups()} == set(serials)
    assert {setup_for(serial) for serial in serials} <= set(practice_setups())
    assert serial_for("my-own") is None


def test_a_dsp_crash_is_reported_by_another_process_than_the_program(kit):
    shell = Shell("phone")
    shell.push(kit / "fastrpc-sample", ".")
    assert shell.run("./conv3x3").stdout.endswith("Success\n")
    crashed = shell.run("./conv3x3", "--crash")
    (report,) = [line for line in crashed.logcat.splitlines() if "Fault PC" in line]
    assert (crashed.code, report.split()[2:6]) == (1, ["1166", "1166", "V", "adsprpc"])


def test_a_farf_file_counts_only_on_the_listed_path(kit):
    shell = Shell("phone")
    shell.push(kit / "fastrpc-sample", ".")
    shell.write("conv3x3.farf", b"0x1f\n")
    assert "adspmsgd enabled" not in shell.run("./conv3x3").logcat
    assert "adspmsgd enabled" in shell.run("./conv3x3", ADSP_LIBRARY_PATH=HOME).logcat


def test_a_program_needs_its_mode_and_the_devices_cpu(kit):
    shell = Shell("phone")
    shell.write("plain", (kit / "fastrpc-sample/conv3x3").read_bytes())
    shell.push(kit / "powerserve-arm32/out", ".")
    assert "Permission denied" in shell.run("./plain").stderr
    assert "not executable: 32-bit ELF file" in shell.run("./powerserve-run").stderr
