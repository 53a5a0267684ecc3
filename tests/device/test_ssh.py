"""What is particular to boards: addresses, signing in, what a login prints, and links that fall silent."""

import json
import os
import shlex
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rig import board as boards
from tests.rig.board import SERIAL
from tests.rig.rig import wait_until, write_file
from workbench.device import requests as r
from workbench.device.protocol import Command
from workbench.device.ssh import link
from workbench.device.ssh.address import SshAddress
from workbench.errors import BadInput, DeviceLost, WorkbenchError
from workbench.job import Job
from workbench.logs import capture
from workbench.session import Session


@pytest.fixture
def board(monkeypatch):
    if not boards.installed():
        pytest.skip("needs real SSH servers: run tests/rig/setup-ssh (Debian, as root)")
    monkeypatch.delenv("SSH_ASKPASS", raising=False)
    with ExitStack() as stack:

        def start(*server, **options):
            started = stack.enter_context(boards.Board(*server, **options))
            monkeypatch.setenv("PATH", started.env["PATH"])
            return started

        yield start


def listed(cli, *flags):
    result = cli(*flags, "devices", "--json")
    return result.exit_code, json.loads(result.stdout)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("ssh://rb3", ["rb3"]),
        (" SSH://root@192.0.2.7:2222/ ", ["-p", "2222", "root@192.0.2.7"]),
        ("ssh://me@corp@[fe80::1%eth0]:22", ["-p", "22", "me@corp@fe80::1%eth0"]),
    ],
)
def test_an_address_is_read(text, arguments):
    assert SshAddress.parse(text).arguments == arguments


@pytest.mark.parametrize("text", ["ssh://", "ssh:rb3", "ssh://-v", "ssh://a b", "ssh://h:0", "ssh://u:secret@h"])
def test_a_bad_address_is_refused_and_not_repeated(cli, text):
    result = cli("-s", text, "devices")
    assert result.exit_code == 2
    assert "ssh://[USER@]HOST[:PORT]" in result.stderr
    assert "secret" not in result.stderr


@given(st.text("ab1@:-.[]/ %\n", max_size=12))
def test_any_address_is_refused_or_keeps_its_meaning(text):
    try:
        address = SshAddress.parse(f"ssh://{text}")
    except BadInput:
        return
    assert SshAddress.parse(str(address)) == address
    assert not address.arguments[-1].startswith("-")


def test_a_remembered_board_is_listed_beside_phones_and_used_only_without_one(board, rig, cli):
    phone = rig("sa8295")
    board()
    assert cli("connect", SERIAL).exit_code == 0
    assert [each["serial"] for each in listed(cli)[1]] == [*phone.serials, SERIAL]
    assert Session().device().serial == phone.serials[0]
    phone.kill_server()
    assert Session().device().serial == SERIAL
    assert cli("connect", "--forget", SERIAL).exit_code == 0
    assert cli("devices").exit_code == 3


def test_a_board_that_cannot_be_used_says_why_and_is_not_remembered(board, cli):
    def why():
        exit_code, [entry] = listed(cli, "-s", SERIAL)
        assert exit_code == cli("connect", SERIAL).exit_code == 3
        return f"{entry['state']}: {entry['remedy']}"

    started = board()
    started.unplug()
    assert why().startswith("unreachable")
    started.plug()
    started.key.unlink()
    assert "ssh-copy-id board" in why()
    started.change_host_key()
    assert "changed host key" in (changed := why()) and "ssh-keygen -R board" in changed
    started.known_hosts.write_text("")
    assert "unknown host key" in why()
    assert started.known_hosts.read_text() == ""
    assert cli("connect", "--forget", SERIAL).exit_code == 2


def test_without_ssh_it_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "openssh-client" in cli("-s", SERIAL, "clean").stderr


@pytest.mark.parametrize("server", ["openssh", "dropbear"])
def test_a_new_host_key_and_a_password_are_asked_for_once_and_not_kept(board, server, tmp_path, own_home, monkeypatch):
    started = board(server)
    started.key.unlink()
    started.known_hosts.write_text("")
    answer = f'case $1 in *assword*) echo "{boards.PASSWORD}";; *) echo yes;; esac'
    write_file(tmp_path / "askpass", f"#!/bin/sh\necho >>{tmp_path / 'asked'}\n{answer}\n", 0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(tmp_path / "askpass"))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")

    device = Session(serials=[SERIAL]).device()
    for _ in range(3):
        assert device.ask(r.FreeSpace())[r.FreeSpace()]
    assert (tmp_path / "asked").read_text() == "\n" * 2
    assert not any(boards.PASSWORD in path.read_text() for path in own_home.rglob("*") if path.is_file())


def test_what_a_login_prints_is_left_out_and_the_folder_is_private(board):
    started = board(settings=["Banner /etc/banner"], files={"/etc/banner": "Permission denied (to strangers).\n"})
    write_file(started.home / ".bashrc", "echo 12345; printf 'no line end'; echo complaint >&2\n")
    device = Session(serials=[SERIAL]).device()
    assert device.root == "/home/user/.workbench"
    device.send(f"{device.root}/a/file", [b"whole"])
    for pty in (False, True):
        with device.start(Command(("cat", "a/file"), cwd=device.root, pty=pty)) as process:
            assert [output.data for output in process.output()] == [b"whole"]
    assert stat.S_IMODE((started.home / ".workbench").stat().st_mode) == 0o700


def test_shells_that_start_while_others_end_all_run(board):
    board("dropbear", latency_ms=10)
    device = Session(serials=[SERIAL]).device()
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda _: device.ask(r.FreeSpace())[r.FreeSpace()], range(15)))


def test_a_full_home_is_named(board):
    board("dropbear", disk_bytes=1 << 20)
    device = Session(serials=[SERIAL]).device()
    with pytest.raises(r.Refused) as refused:
        device.send(f"{device.root}/big", (bytes(1 << 20) for _ in range(2000)))
    assert refused.value.reason is r.Reason.DISK_FULL


def test_a_server_that_forwards_nothing_is_named(board):
    board(settings=["AllowTcpForwarding no"])
    device = Session(serials=[SERIAL]).device()
    with pytest.raises(WorkbenchError, match="does not forward"):
        for _ in range(50):  # The reason comes by another way than the refusal, and may be later.
            with pytest.raises(ConnectionRefusedError):
                device.connect(20000)


@pytest.mark.parametrize("shared", [True, False], ids=["one connection", "one each, as on Windows"])
def test_a_socket_reaches_a_port_on_the_board(board, shared, monkeypatch):
    monkeypatch.setattr(link, "CAN_SHARE", shared)
    board("dropbear")
    device = Session(serials=[SERIAL]).device()

    def connected():
        try:
            return device.connect(20000)
        except ConnectionRefusedError:
            return None

    with device.start(Command(("nc", "-l", "-p", "20000", "-e", "cat"))), wait_until(connected) as connection:
        connection.sendall(b"there and back")
        assert connection.recv(100) == b"there and back"


@pytest.mark.parametrize("log", ["syslogd", "file", "kernel"])
def test_a_log_is_found_without_systemd(board, log):
    dmesg = '#!/bin/sh\n[ -z "$1" ] && echo "[    1.000000] remoteproc0: cdsp is up" && cat /tmp/kernel\n'
    board("dropbear", files={"/usr/bin/dmesg": dmesg})
    device = Session(serials=[SERIAL]).device()

    def say(text):
        script = f"echo '[    2.000000] {text}' >>/tmp/kernel" if log == "kernel" else f"logger '{text}'"
        device.ask(r.Run(("sh", "-c", script))).check()

    keeper = {"syslogd": "syslogd -n -C", "file": "mkdir -p /var/log; syslogd -n", "kernel": "sleep 987"}[log]
    with device.start(Command(("sh", "-c", f": >>/tmp/kernel; {keeper}"))):
        wait_until(lambda: say("before") or b"before" in b"".join(capture.dump(device, Job())))
        assert b"cdsp is up" in b"".join(capture.dump(device, Job()))
        mark = capture.mark(device)
        say("after")
        assert b"cdsp" not in wait_until(lambda: b"after" in (new := capture.since(device, mark)) and new)
        with closing(capture.Capture(device).follow(Job())) as events:
            for text in ("after", "live"):
                assert any(isinstance(event, bytes) and text.encode() in event for event in events)
                say("live")


@pytest.mark.parametrize("server", ["openssh", "dropbear"])
def test_both_ends_notice_a_silent_link(board, server, monkeypatch):
    started = board(server)
    monkeypatch.setattr(link, "SILENT_SECONDS", 4)
    monkeypatch.setattr(link, "LEASE_SECONDS", 3)
    device = Session(serials=[SERIAL]).device()
    with device.lock(), device.start(Command(("sh", "-c", "trap '' HUP TERM; sleep 987"), pty=True)) as process:
        started.freeze()
        with pytest.raises(DeviceLost):
            list(process.output())
        wait_until(lambda: not started.processes())


@pytest.mark.parametrize(("folder", "complaint"), [("absent", "missing"), ("a:b", "colon")])
def test_a_home_that_will_not_do_is_named(local, cli, tmp_path, monkeypatch, folder, complaint):
    (tmp_path / "a:b").mkdir()
    monkeypatch.setenv("WORKBENCH_DEVICE_HOME", str(tmp_path / folder))
    result = cli("-s", "local", "clean")
    assert result.exit_code == 3
    assert complaint in result.stderr


def test_doctor_names_a_home_that_runs_no_programs(board, local, llama_package, smol_model):
    mount = f'mount -t tmpfs -o noexec none {shlex.quote(os.environ["WORKBENCH_DEVICE_HOME"])} && exec "$@"'
    doctor = [sys.executable, "-m", "workbench", "-s", "local", "doctor", "--json"]
    doctor += ["--runtime", llama_package, "--model", smol_model, "--backend", "cpu"]
    done = subprocess.run(["unshare", "-Urm", "sh", "-c", mount, "sh", *doctor], capture_output=True, text=True)
    assert done.returncode == 1
    assert "noexec" in done.stdout


def test_a_model_answers_in_a_chat_on_this_computer(local, cli, llama_package, smol_model):
    setup = ["--runtime", llama_package, "--model", smol_model, "--backend", "cpu", "--temperature", "0", "-n", "12"]
    assert (
        "Paris" in cli("-s", "local", "chat", *setup, "--threads", 1, stdin="What is the capital of France?\n").stdout
    )
