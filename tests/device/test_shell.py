"""What only a real shell can show: signals, quoting, full disks and missing tools."""

import hashlib
import subprocess
import sys

import pytest

from tests.rig.profiles import PROFILES
from tests.rig.rig import wait_until
from workbench.device import requests as r
from workbench.device import supervision
from workbench.device.protocol import Command
from workbench.device.requests import Reason, Refused
from workbench.device.strays import end_strays
from workbench.errors import BadInput, DeviceTimeout

STUBBORN = "trap '' HUP INT TERM PIPE; sleep 987 & echo up; wait"


def repeats(board):
    """The races that were seen are mksh's and toybox's, and a command over ssh costs the most."""
    return 200 if board.device.wording.tool == "adb" else 3


def run(device, script, *arguments, **options):
    with device.start(Command(("sh", "-c", script, "sh", *arguments), **options)) as process:
        streams = {"stdout": b"", "stderr": b""}
        for output in process.output(deadline=30):
            streams[output.stream] += output.data
    return process.exit_code, streams["stdout"], streams["stderr"]


@pytest.fixture
def board(shell_bench):
    return shell_bench


@pytest.fixture
def folder(board):
    """The work folder, made."""
    board.device.ask(r.Write(f"{board.device.root}/made", b"")).check()
    return board.device.root


def test_streams_stay_apart_and_the_exit_code_is_real(board):
    assert run(board.device, "echo out; echo err >&2; exit 7") == (7, b"out\n", b"err\n")


@pytest.mark.parametrize("pty", [False, True])
def test_a_signal_is_128_and_its_number(board, pty):
    assert run(board.device, "kill -s ABRT $$", pty=pty)[0] == 134


def test_a_pty_is_a_terminal(board):
    assert [run(board.device, "[ -t 1 ]", pty=pty)[0] for pty in (False, True)] == [1, 0]


def test_arguments_variables_and_folder_stay_text(board, folder):
    text = "a;b 'c' \"d\" $(touch x) `e` \\n\n模型\x03\x04\x1b\x7f\x81 ⁂"
    _, out, _ = run(board.device, 'printf "%s|%s|%s" "$1" "$V" "$PWD"', text, env={"V": text}, cwd=folder)
    assert out.decode() == f"{text}|{text}|{folder}"
    assert [entry.path for entry in board.device.ask(r.Find(folder))[r.Find(folder)]] == [f"{folder}/made"]


def test_a_long_command_with_control_characters_reaches_a_terminal_whole(board):
    text = "".join(map(chr, range(1, 200))) * 100
    _, out, _ = run(board.device, 'echo "$1" >/dev/null; printf %s "$1" | sha256sum', text, pty=True)
    assert out.decode().startswith(hashlib.sha256(text.encode()).hexdigest())


@pytest.mark.parametrize("pty", [False, True])
def test_exit_code_255_is_not_a_lost_link(board, pty):
    assert run(board.device, "printf done; exit 255", pty=pty) == (255, b"done", b"")


def test_no_setting_is_on_a_command_line(board):
    with board.device.start(Command(("sleep", "987"), {"HF_TOKEN": "hf_private"})):
        lines = wait_until(lambda: "sleep 987" in (now := board.processes()) and now)
    assert "hf_private" not in " ".join(lines)


def test_a_command_reads_no_input_and_is_first_to_be_killed(board):
    assert run(board.device, "cat; cat /proc/self/oom_score_adj")[1] == b"1000\n"


def test_a_background_child_does_not_hold_the_call_open(board):
    assert run(board.device, "sleep 987 & until grep -q 987 /proc/$!/cmdline; do :; done; exit 3")[0] == 3
    wait_until(lambda: not board.processes())


@pytest.mark.parametrize("pty", [False, True])
def test_nor_does_one_that_ignores_signals(board, pty):
    script = "trap '' HUP TERM; sleep 987 & printf done; exit 3"
    assert run(board.device, script, pty=pty) == (3, b"done", b"")
    wait_until(lambda: not board.processes())


@pytest.mark.parametrize("pty", [False, True])
def test_a_program_that_ignores_signals_still_stops(board, pty):
    with board.device.start(Command(("sh", "-c", STUBBORN), pty=pty)) as process:
        next(process.output())
        process.stop()
        wait_until(lambda: "sleep 987" not in board.processes())


@pytest.mark.parametrize("pty", [False, True])
def test_it_ends_with_its_link_and_its_temporary_files_go(cabled_bench, pty):
    device = cabled_bench.device
    device.send(prompt := f"{device.root}/prompt", [b"x"])
    with device.start(Command(("sh", "-c", STUBBORN), pty=pty, temporary=(prompt,))) as process:
        next(process.output())
        cabled_bench.unplug()
        wait_until(lambda: not cabled_bench.processes())
    cabled_bench.plug()
    assert device.ask(r.Stat(prompt)).get(r.Stat(prompt)) is None


def test_its_files_go_even_if_the_link_ends_before_the_watchdog_has_run(cabled_bench, monkeypatch):
    late = supervision._SUPERVISOR.replace("\n(trap", "\n(sleep 0.2; trap")
    assert late != supervision._SUPERVISOR
    monkeypatch.setattr(supervision, "_SUPERVISOR", late)
    test_it_ends_with_its_link_and_its_temporary_files_go(cabled_bench, pty=True)


@pytest.mark.parametrize("pty", [False, True])
def test_it_ends_with_the_adb_server(rig, pty):
    phone = rig("linux-board")
    with phone.devices[0].start(Command(("sh", "-c", STUBBORN), pty=pty)) as process:
        next(process.output())
        phone.kill_server()
        wait_until(lambda: not phone.processes())


@pytest.mark.parametrize("pty", [False, True])
def test_a_killed_workbench_leaves_nothing(board, pty):
    script = (
        "import time; from workbench.session import Session; from workbench.device.protocol import Command\n"
        f"device = Session(serials=[{board.device.serial!r}]).device()\n"
        f"process = device.start(Command(('sh', '-c', {STUBBORN!r}), pty={pty}))\n"
        "next(process.output()); print('up', flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as workbench:
        assert workbench.stdout.readline() == b"up\n"
        assert end_strays(board.device) == 0, "a live Workbench's process is no stray"
        workbench.kill()
    wait_until(lambda: not board.processes())


def test_only_our_own_strays_are_ended(rig):
    board = rig("linux-board")
    device = board.devices[0]
    foreign = subprocess.Popen(["adb", "shell", "WORKBENCH_OWNER=elsewhere-1-0 sleep 654"], env=board.environment)
    run(device, "setsid sh -c 'touch /data/local/tmp/up; exec sleep 987' >/dev/null 2>&1 & "
                "while [ ! -e /data/local/tmp/up ]; do sleep 0.01; done")  # fmt: skip
    wait_until(lambda: {"sleep 987", "sleep 654"} <= set(board.processes()))

    assert end_strays(device) >= 1
    wait_until(lambda: "sleep 987" not in board.processes())
    assert "sleep 654" in board.processes()
    foreign.kill()
    foreign.wait()


def test_a_command_that_hangs_costs_only_its_own_answer(board):
    hangs, after = r.Run(("sleep", "987"), timeout=1), r.Read("/proc/meminfo")
    answers = board.device.ask(hangs, after)
    with pytest.raises(Refused) as refused:
        answers[hangs]
    assert refused.value.reason is Reason.TIMED_OUT
    assert b"MemTotal" in answers[after]


def test_a_batch_that_hangs_meets_its_deadline(board, folder):
    run(board.device, "mkfifo pipe", cwd=folder)
    with pytest.raises(DeviceTimeout):
        board.device.ask(r.Read(f"{folder}/pipe"), deadline=0.3)
    wait_until(lambda: not board.processes())


def test_a_command_too_long_is_refused(board):
    with pytest.raises(BadInput, match="100 kB"):
        board.device.start(Command(("echo", "x" * 120_000)))


def test_a_file_beyond_32_bits_has_its_size_and_is_read_at_once_anywhere(board, folder):
    # Reading a terabyte to get there would outlast any deadline.
    run(
        board.device,
        "truncate -s 1000000000000 sparse; echo middle >>sparse; truncate -s 2000000000000 sparse",
        cwd=folder,
    )
    stat, read = r.Stat(f"{folder}/sparse"), r.Read(f"{folder}/sparse", 10**12 + 1, 6)
    answers = board.device.ask(stat, read)
    assert (answers[stat].size, answers[read]) == (2 * 10**12, b"iddle\n")


def reasons(device, *requests):
    answers, found = device.ask(*requests), []
    for request in requests:
        with pytest.raises(Refused) as refused:
            answers[request]
        found.append(refused.value.reason)
    return set(found)


def test_denied_is_not_missing(rig):
    requests = r.Read("/sys/devices/soc0/soc_id"), r.Find("/vendor/dsp"), r.Stat("/vendor/dsp/cdsp/libc++.so.1")
    assert reasons(rig("sm8635").devices[0], *requests) == {Reason.DENIED}


def test_a_missing_tool_does_not_make_a_file_missing(rig):
    device = rig(PROFILES["linux-board"].plus(missing_tools=("stat", "sha256sum", "timeout"))).devices[0]
    assert reasons(device, r.Stat("/etc"), r.Find("/etc"), r.Hash(("/etc/passwd",))) == {Reason.FAILED}
    assert device.ask(echo := r.Run(("echo", "hi")))[echo].stdout == "hi\n"


def test_a_full_disk_ends_a_send_early(rig):
    small = rig(PROFILES["linux-board"].plus(disk_bytes=1 << 20))
    with pytest.raises(Refused) as refused:
        small.devices[0].send(f"{small.devices[0].root}/big", (bytes(1 << 20) for _ in range(2000)))
    assert refused.value.reason is Reason.DISK_FULL
    assert small.sent() < 500 << 20
    assert reasons(small.devices[0], r.Write(f"{small.devices[0].root}/small", bytes(9000))) == {Reason.DISK_FULL}
    assert small.devices[0].ask(find := r.Find(small.devices[0].root, names=("small*",)))[find] == []


def test_commands_that_end_at_once_all_return(board):
    assert {run(board.device, "exit 5") for _ in range(repeats(board))} == {(5, b"", b"")}


def test_a_command_as_shown_does_the_same_when_typed(board):
    words = ("/etc/a b", "/etcetera;$x", "\"`\\'")
    command = Command(("sh", "-c", 'printf "%s|" "$V" "$@"', "sh", *words), {"V": "/etc;/etc/lib"}, "/etc")
    assert "/etc/" not in str(command)
    assert run(board.device, str(command))[1].decode() == "|".join(("/etc;/etc/lib", *words, ""))


def test_a_batch_leaves_no_timer_behind(board):
    quick = r.Run(("true",), timeout=987)
    assert {board.device.ask(quick)[quick].exit_code for _ in range(repeats(board))} == {0}
    wait_until(lambda: not board.processes())
