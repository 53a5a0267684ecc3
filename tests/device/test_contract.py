"""What every Device does, real or simulated."""

import hashlib
import io
import tarfile
import threading
import time

import pytest

from tests.rig.rig import wait_until
from workbench.device import requests as r
from workbench.device.protocol import Command
from workbench.device.requests import ROOT, Reason, Refused
from workbench.errors import Cancelled, DeviceLost, DeviceTimeout
from workbench.job import Job

AWKWARD = f"{ROOT}/a b/$(reboot) 'it's' \"模型\" *;.bin"


class Real:
    def __init__(self, rig):
        self.device, self.unplug, self.plug = rig.devices[0], rig.unplug, rig.plug


class Practice:
    def __init__(self):
        from workbench.simulator.hub import PracticeHub

        self.device = PracticeHub(paced=False).open("simulated-sa8295")
        self.unplug, self.plug = self.device.unplug, self.device.plug


@pytest.fixture(params=["adb", "practice"])
def bench(request):
    return Real(request.getfixturevalue("rig")("sa8295")) if request.param == "adb" else Practice()


@pytest.fixture
def device(bench):
    return bench.device


def one(device, request):
    return device.ask(request)[request]


def reason(device, request):
    with pytest.raises(Refused) as refused:
        one(device, request)
    return refused.value.reason


def running(device):
    return [process.pid for process in one(device, r.ListRunning())]


def test_one_refusal_leaves_the_other_answers(device):
    missing, soc = r.Read("/no/such/file"), r.Read("/sys/devices/soc0/soc_id")
    answers = device.ask(missing, soc)
    assert answers.get(missing) is None
    assert answers[soc].strip() == b"460"


@pytest.mark.parametrize(
    "request_",
    [
        r.Read("/no/file"),
        r.Read("/no/file", 5),
        r.Stat("/no/file"),
        r.Find("/no/folder"),
        r.Run(("no-such-tool",)),
    ],
)
def test_what_is_absent_is_missing(device, request_):
    assert reason(device, request_) is Reason.MISSING


@pytest.mark.parametrize("size", [0, 300, 200_000])
def test_any_bytes_under_any_name_come_back(device, size):
    data = (bytes(range(256)) * 800)[:size]
    device.ask(r.Write(AWKWARD, data)).check()
    assert one(device, r.Read(AWKWARD)) == data
    assert one(device, r.Read(AWKWARD, offset=7, limit=100)) == data[7:107]
    assert one(device, r.Hash((AWKWARD, f"{ROOT}/absent"))) == {AWKWARD: hashlib.sha256(data).hexdigest()}
    assert [(entry.path, entry.size) for entry in one(device, r.Find(f"{ROOT}/a b"))] == [(AWKWARD, size)]


def test_read_each_expands_patterns(device):
    device.ask(r.Write(f"{ROOT}/z1/temp", b"41\n"), r.Write(f"{ROOT}/z2/temp", b"a\nb")).check()
    found = one(device, r.ReadEach((f"{ROOT}/z[0-9]/temp", "/no/*/match")))
    assert found == {f"{ROOT}/z1/temp": "41", f"{ROOT}/z2/temp": "a\nb"}


def test_send_hashes_what_arrived_and_appends(device):
    first, second = b"\r\n\0" * 400_000, b"the rest"
    assert device.send(AWKWARD, [first[:5], first[5:]]) == hashlib.sha256(first).hexdigest()
    assert device.send(AWKWARD, [second], append=True) == hashlib.sha256(second).hexdigest()
    assert one(device, r.Read(AWKWARD, limit=2_000_000)) == first + second


def test_move_link_and_remove(device):
    blob, link = f"{ROOT}/store/blob", f"{ROOT}/set/lib/link"
    device.ask(r.Write(f"{ROOT}/part", b"x"), r.Move(f"{ROOT}/part", blob, True), r.Link(blob, link)).check()
    assert one(device, r.Stat(link)).executable
    assert one(device, r.Stat(link)).stamp == one(device, r.Stat(blob)).stamp
    assert [entry.kind for entry in one(device, r.Find(f"{ROOT}/set", depth=2, follow=False))] == [
        "folder",
        "link",
    ]
    assert [entry.path for entry in one(device, r.Find(ROOT, depth=3, names=("l?nk",)))] == [link]

    device.ask(r.Remove((f"{ROOT}/store", f"{ROOT}/never-there"))).check()
    assert one(device, r.Find(f"{ROOT}/set/lib")) == []


def test_a_rewrite_of_the_same_size_changes_the_stamp(device):
    device.send(AWKWARD, [b"one"])
    before = one(device, r.Stat(AWKWARD)).stamp
    device.send(AWKWARD, [b"two"])
    assert one(device, r.Stat(AWKWARD)).stamp != before


def test_nothing_is_written_outside_the_root(device):
    with pytest.raises(ValueError, match="outside"):
        device.send(f"{ROOT}/../elsewhere", [b""])
    with pytest.raises(ValueError, match="outside"):
        device.ask(r.Remove((f"{ROOT}-sibling",)))


def test_free_space_is_known(device):
    assert one(device, r.FreeSpace()) > 1_000_000


def test_run_gives_output_and_filters_it(device):
    assert "[ro.product.model]" in one(device, r.Run(("getprop",))).stdout
    filtered = one(device, r.Run(("getprop",), only_lines_with="ro.product.model")).stdout
    assert len(filtered.splitlines()) == 1


@pytest.mark.parametrize(("pty", "ending"), [(False, b"\n"), (True, b"\r\n")])
def test_a_process_streams_its_output_and_exit_code(device, pty, ending):
    with device.start(Command(("getprop", "ro.product.cpu.abi"), pty=pty)) as process:
        assert b"".join(output.data for output in process.output()) == b"arm64-v8a" + ending
    assert process.exit_code == 0


def test_a_missing_program_exits_127(device):
    with device.start(Command((f"{ROOT}/absent",))) as process:
        assert {output.stream for output in process.output()} == {"stderr"}
    assert process.exit_code == 127


def test_stop_ends_a_process_from_another_thread(device):
    with device.start(Command(("logcat",))) as process:
        wait_until(lambda: process.pid in running(device))
        threading.Timer(0.05, process.stop).start()
        list(process.output(deadline=20))
    assert process.exit_code == 137
    wait_until(lambda: not running(device))


def test_a_deadline_ends_a_process(device):
    with device.start(Command(("logcat",))) as process, pytest.raises(DeviceTimeout):
        list(process.output(deadline=0.2))
    wait_until(lambda: not running(device))


def test_copy_follows_a_link_and_makes_a_file_of_its_own(device):
    link, copy = f"{ROOT}/link", f"{ROOT}/new/copy"
    device.ask(r.Write(AWKWARD, b"x"), r.Link(AWKWARD, link), r.Copy(link, copy), r.Remove((AWKWARD,))).check()
    assert one(device, r.Read(copy)) == b"x"
    assert reason(device, r.Copy(link, copy)) is Reason.MISSING


def test_unpack_places_files_with_their_modes_and_uses_up_the_archive(device):
    modes = {"a b/-模型": 0o644, "bin/run": 0o755}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, mode in modes.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = 1, mode
            tar.addfile(member, io.BytesIO(b"x"))
    device.send(f"{ROOT}/in.tar", [packed.getvalue()])
    one(device, r.Unpack(f"{ROOT}/in.tar", f"{ROOT}/out", tuple(modes)))
    files = {entry.path: entry.executable for entry in one(device, r.Find(ROOT, 5)) if entry.kind == "file"}
    assert files == {f"{ROOT}/out/a b/-模型": False, f"{ROOT}/out/bin/run": True}


def test_a_settled_stat_waits_for_a_send(rig):
    device = rig("sa8295").devices[0]

    def slowly():
        yield b"x"
        time.sleep(1)
        yield b"y"

    threading.Thread(target=device.send, args=(AWKWARD, slowly())).start()
    wait_until(lambda: (entry := device.ask(r.Stat(AWKWARD)).get(r.Stat(AWKWARD))) and entry.size)
    assert one(device, r.Stat(AWKWARD, settle=True)).size == 2


def test_users_share_a_folders_lock_and_are_named(device):
    folder = f"{device.root}/setups/one"

    def can_lock(user=None):
        with device.lock(folder, user) as held:
            return held

    assert not can_lock() and not can_lock("a run")
    device.ask(r.Write(f"{folder}/file", b"")).check()
    with device.lock(folder, "a bench's $(run)") as first, device.lock(folder, "a chat") as second:
        assert first and second and not can_lock()
        assert device.ask(r.ListUsers(folder))[r.ListUsers(folder)] == ["a bench's $(run)", "a chat"]
        with device.lock() as whole:
            assert whole
    wait_until(lambda: device.ask(r.ListUsers(folder))[r.ListUsers(folder)] == [])
    wait_until(can_lock)


def test_the_lock_has_one_holder_at_a_time(device):
    def can_lock():
        with device.lock() as held:
            return held

    with device.lock() as held:
        assert held
        assert not can_lock()
    wait_until(can_lock)


def test_a_cancelled_job_stops_a_send(device):
    job = Job()

    def endless():
        yield b"x"
        job.cancel()
        while True:
            yield b"x" * 1000

    with pytest.raises(Cancelled):
        device.send(AWKWARD, endless(), job=job)


def test_a_closed_port_refuses(device):
    with pytest.raises(ConnectionRefusedError):
        device.connect(18080)


def test_a_pulled_cable_is_an_error_and_leaves_nothing_running(bench):
    with bench.device.start(Command(("logcat",))) as process:
        bench.unplug()
        with pytest.raises(DeviceLost):
            list(process.output(deadline=20))
    with pytest.raises(DeviceLost):
        bench.device.ask(r.FreeSpace())
    bench.plug()
    wait_until(lambda: not running(bench.device))


def test_the_journal_names_the_adb_command(device):
    device.ask(r.Run(("getprop", "ro.soc.model")))
    assert device.journal[-1].endswith('shell "getprop ro.soc.model"')
