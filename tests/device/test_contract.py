"""What every Device does, real or simulated."""

import hashlib
import io
import re
import socket
import tarfile
import threading
import time

import pytest

from tests.rig.rig import wait_until
from workbench.device import requests as r
from workbench.device.protocol import Command
from workbench.device.requests import Reason, Refused
from workbench.errors import Cancelled, DeviceLost, DeviceTimeout
from workbench.job import Job

AWKWARD = "a b/$(exit 9) 'it's' \"模型\" *;.bin"


@pytest.fixture
def device(bench):
    return bench.device


@pytest.fixture
def awkward(device):
    return f"{device.root}/{AWKWARD}"


def talker(device):
    """A program with a known first word of output. A simulated device has few programs."""
    return (("getprop", "ro.product.cpu.abi"), b"arm64-v8a") if device.simulated else (("echo", "hi"), b"hi")


def endless(device):
    return Command(("logcat",) if device.simulated else ("sleep", "987"))


def one(device, request):
    return device.ask(request)[request]


def reason(device, request):
    with pytest.raises(Refused) as refused:
        one(device, request)
    return refused.value.reason


def running(device):
    return [process.pid for process in one(device, r.ListRunning())]


def test_one_refusal_leaves_the_other_answers(device):
    missing, soc = r.Read("/no/such/file"), r.Read("/proc/meminfo")
    answers = device.ask(missing, soc)
    assert answers.get(missing) is None
    assert answers[soc].startswith(b"MemTotal")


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
def test_any_bytes_under_any_name_come_back(device, awkward, size):
    data = (bytes(range(256)) * 800)[:size]
    device.ask(r.Write(awkward, data)).check()
    assert one(device, r.Read(awkward)) == data
    assert one(device, r.Read(awkward, offset=7, limit=100)) == data[7:107]
    assert one(device, r.Hash((awkward, f"{device.root}/absent"))) == {awkward: hashlib.sha256(data).hexdigest()}
    assert [(entry.path, entry.size) for entry in one(device, r.Find(f"{device.root}/a b"))] == [(awkward, size)]


def test_read_each_expands_patterns(device):
    device.ask(r.Write(f"{device.root}/z1/temp", b"41\n"), r.Write(f"{device.root}/z2/temp", b"a\nb")).check()
    found = one(device, r.ReadEach((f"{device.root}/z[0-9]/temp", "/no/*/match")))
    assert found == {f"{device.root}/z1/temp": "41", f"{device.root}/z2/temp": "a\nb"}


def test_send_hashes_what_arrived_and_appends(device, awkward):
    first, second = b"\r\n\0" * 400_000, b"the rest"
    assert device.send(awkward, [first[:5], first[5:]]) == hashlib.sha256(first).hexdigest()
    assert device.send(awkward, [second], append=True) == hashlib.sha256(second).hexdigest()
    assert one(device, r.Read(awkward, limit=2_000_000)) == first + second


def test_nothing_more_can_be_appended_compressed(device, awkward):
    device.send(awkward, [b"whole"], compress=True)
    device.send(awkward, [], append=True, compress=True)
    assert one(device, r.Read(awkward)) == b"whole"


def test_move_link_and_remove(device):
    blob, link = f"{device.root}/store/blob", f"{device.root}/set/lib/link"
    device.ask(
        r.Write(f"{device.root}/part", b"x"), r.Move(f"{device.root}/part", blob, True), r.Link(blob, link)
    ).check()
    assert one(device, r.Stat(link)).executable
    assert one(device, r.Stat(link)).stamp == one(device, r.Stat(blob)).stamp
    assert [entry.kind for entry in one(device, r.Find(f"{device.root}/set", depth=2, follow=False))] == [
        "folder",
        "link",
    ]
    assert [entry.path for entry in one(device, r.Find(device.root, depth=3, names=("l?nk",)))] == [link]

    device.ask(r.Remove((f"{device.root}/store", f"{device.root}/never-there"))).check()
    assert one(device, r.Find(f"{device.root}/set/lib")) == []


def test_a_rewrite_of_the_same_size_changes_the_stamp(device, awkward):
    device.send(awkward, [b"one"])
    before = one(device, r.Stat(awkward)).stamp
    if before.endswith(".000000000"):  # BusyBox tells only whole seconds.
        time.sleep(1.1)
    device.send(awkward, [b"two"])
    assert one(device, r.Stat(awkward)).stamp != before


def test_nothing_is_written_outside_the_root(device):
    with pytest.raises(ValueError, match="outside"):
        device.send(f"{device.root}/../elsewhere", [b""])
    with pytest.raises(ValueError, match="outside"):
        device.ask(r.Remove((f"{device.root}-sibling",)))


def test_free_space_is_known(device):
    assert one(device, r.FreeSpace()) > 1_000_000


def test_run_gives_output_and_filters_it(device):
    argv = ("getprop",) if device.simulated else ("printf", "[ro.a]\\n[ro.product.model]\\n")
    assert len(one(device, r.Run(argv)).stdout.splitlines()) > 1
    filtered = one(device, r.Run(argv, only_lines_with="ro.product.model")).stdout
    assert len(filtered.splitlines()) == 1


@pytest.mark.parametrize(("pty", "ending"), [(False, b"\n"), (True, b"\r?\n")])
def test_a_process_streams_its_output_and_exit_code(device, pty, ending):
    argv, word = talker(device)
    with device.start(Command(argv, pty=pty)) as process:
        assert re.fullmatch(word + ending, b"".join(output.data for output in process.output()))
    assert process.exit_code == 0


def test_a_missing_program_exits_127(device):
    with device.start(Command((f"{device.root}/absent",))) as process:
        assert {output.stream for output in process.output()} == {"stderr"}
    assert process.exit_code == 127


def test_stop_ends_a_process_from_another_thread(device):
    with device.start(endless(device)) as process:
        wait_until(lambda: process.pid in running(device))
        threading.Timer(0.05, process.stop).start()
        list(process.output(deadline=20))
    assert process.exit_code == 137
    wait_until(lambda: process.pid not in running(device))


def test_a_deadline_ends_a_process(device):
    with device.start(endless(device)) as process, pytest.raises(DeviceTimeout):
        list(process.output(deadline=0.2))
    wait_until(lambda: process.pid not in running(device))


def test_copy_follows_a_link_and_makes_a_file_of_its_own(device, awkward):
    link, copy = f"{device.root}/link", f"{device.root}/new/copy"
    device.ask(r.Write(awkward, b"x"), r.Link(awkward, link), r.Copy(link, copy), r.Remove((awkward,))).check()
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
    device.send(f"{device.root}/in.tar", [packed.getvalue()])
    one(device, r.Unpack(f"{device.root}/in.tar", f"{device.root}/out", tuple(modes)))
    files = {entry.path: entry.executable for entry in one(device, r.Find(device.root, 5)) if entry.kind == "file"}
    assert files == {f"{device.root}/out/a b/-模型": False, f"{device.root}/out/bin/run": True}


def test_a_settled_stat_waits_for_a_send(rig):
    device = rig("sa8295").devices[0]
    awkward = f"{device.root}/{AWKWARD}"

    def slowly():
        yield b"x"
        time.sleep(1)
        yield b"y"

    threading.Thread(target=device.send, args=(awkward, slowly())).start()
    wait_until(lambda: (entry := device.ask(r.Stat(awkward)).get(r.Stat(awkward))) and entry.size)
    assert one(device, r.Stat(awkward, settle=True)).size == 2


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


def test_a_cancelled_job_stops_a_send(device, awkward):
    job = Job()

    def for_ever():
        yield b"x"
        job.cancel()
        while True:
            yield b"x" * 1000

    with pytest.raises(Cancelled):
        device.send(awkward, for_ever(), job=job)


def test_a_closed_port_refuses(device):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # So that nothing else listens there, if the device is this computer.
        with pytest.raises(ConnectionRefusedError):
            device.connect(unused.getsockname()[1])


@pytest.mark.parametrize("kind", ["adb", "openssh", "dropbear", "practice"])
def test_a_pulled_cable_is_an_error_and_leaves_nothing_running(request, kind):
    bench = request.getfixturevalue(f"{kind}_bench")
    with bench.device.start(endless(bench.device)) as process:
        bench.unplug()
        with pytest.raises(DeviceLost):
            list(process.output(deadline=20))
    with pytest.raises(DeviceLost):
        bench.device.ask(r.FreeSpace())
    bench.plug()
    wait_until(lambda: not running(bench.device))


def test_the_journal_names_the_command(device):
    device.ask(r.Run(("getprop", "ro.soc.model")))
    assert device.wording.shell("getprop ro.soc.model") in device.journal


def test_a_shared_lock_keeps_out_only_an_exclusive_one_and_names_its_users(device):
    folder = f"{device.root}/setups/a"
    device.ask(r.Write(f"{folder}/file", b"")).check()
    with device.lock(folder, "bench") as first, device.lock(folder, "chat") as second:
        assert first and second
        assert one(device, r.ListUsers(folder)) == ["bench", "chat"]
        with device.lock(folder) as held:
            assert not held
