"""A frozen adb link, which no end is told of, and what adbd writes to the log."""

import pytest

from tests.rig.rig import wait_until
from workbench.device import requests as r
from workbench.device.adb import link_watch
from workbench.device.protocol import Command
from workbench.errors import DeviceSilent
from workbench.fleet import Fleet
from workbench.job import Job
from workbench.logs.capture import Capture, State
from workbench.session import Session
from workbench.simulator.kit import make_kit


@pytest.fixture
def phone(rig, monkeypatch):
    monkeypatch.setattr(link_watch, "QUIET_SECONDS", 0.1)
    return rig("sa8295")


def freeze(phone, monkeypatch):
    phone.freeze()
    monkeypatch.setattr(link_watch, "ANSWER_SECONDS", 0.5)


def test_a_quiet_program_is_left_to_finish(phone):
    with phone.devices[0].start(Command(("sleep", "0.6"))) as process:
        list(process.output())
    assert process.exit_code == 0


def test_a_program_a_question_and_a_transfer_all_end(phone, monkeypatch):
    device = phone.devices[0]
    with device.start(Command(("sleep", "987"))) as process:
        freeze(phone, monkeypatch)
        with pytest.raises(DeviceSilent):
            list(process.output())
    with pytest.raises(DeviceSilent):
        device.ask(r.FreeSpace())
    with pytest.raises(DeviceSilent):
        device.send(f"{device.root}/file", [bytes(1 << 20)] * 20)


def test_following_the_log_waits_and_then_goes_on(phone, monkeypatch):
    events = Capture(phone.devices[0]).follow(Job())
    phone.logcat().write_text("before\n")
    assert b"before\n" in events
    freeze(phone, monkeypatch)
    assert State.WAITING in events
    monkeypatch.setattr(link_watch, "ANSWER_SECONDS", 15)
    phone.plug()
    assert State.FOLLOWING in events
    events.close()


def test_the_app_shows_it_until_it_answers_again(phone, monkeypatch):
    monkeypatch.setattr("workbench.fleet.SAMPLE_SECONDS", 0.1)
    fleet = Fleet(Session(), lambda state: None)
    fleet.start()
    try:
        wait_until(lambda: fleet.state.samples)
        freeze(phone, monkeypatch)
        wait_until(lambda: fleet.state.selected.state == "not answering")
        monkeypatch.setattr(link_watch, "ANSWER_SECONDS", 15)
        phone.plug()
        wait_until(lambda: fleet.state.ready)
    finally:
        fleet.close()


def test_adbd_logs_no_script_and_no_value(rig, cli, tmp_path):
    phone, kit = rig("retail"), make_kit(tmp_path / "kit")
    (script := tmp_path / "hello.sh").write_text('#!/system/bin/sh\necho "$HF_TOKEN" | rev\n')
    model = kit.gguf
    assert cli("devices").exit_code == 0
    assert cli("stage", "--runtime", kit / "llama.cpp", "--model", model, "--backend", "cpu").exit_code == 0
    assert "etavirp_fh" in cli("exec", script, "--env", "HF_TOKEN=hf_private").stdout
    log = phone.logcat().read_text()
    assert 0 < len(log) < 20_000
    assert "hf_private" not in log and "workbench" not in log
