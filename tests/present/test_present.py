from dataclasses import replace
from datetime import UTC, datetime

import pytest

from workbench import storage
from workbench.device.telemetry import Sample
from workbench.findings import Finding, Severity
from workbench.job import Job
from workbench.present import recording
from workbench.present.answer import Answer, conclusion, times_reading_speed
from workbench.present.demo import Began, DemoSession
from workbench.present.readiness import device_checks, get_ready
from workbench.present.rehearsal import rehearse
from workbench.present.summary import Summary, page
from workbench.runtimes.events import Outcome, Token
from workbench.setups.setup import Backend
from workbench.simulator.hub import SimulatedHub
from workbench.simulator.kit import practice_setups

WHEN = datetime(2027, 1, 2, 9, 30, tzinfo=UTC)


def answer(speed, cause=None, simulated=False, severity=Severity.WARNING):
    findings = (Finding(cause, severity, cause),) if cause else ()
    outcome = Outcome(plan=None, simulated=simulated, decode_tps=speed, findings=findings, text="Yes")
    return Answer.of("?", [(0.1, "Yes")], outcome)


def practice(name):
    return SimulatedHub(paced=False).open(f"simulated-{name}"), replace(practice_setups()[name], prompts=("An NPU?",))


@pytest.mark.parametrize(
    ("first", "second", "line"),
    [
        (answer(10), answer(25), "B was 2.5× as fast as A."),
        (answer(10.2), answer(10), "A and B were about as fast."),
        (answer(10), answer(None), "B gave no speed, so"),
        (answer(90, "garbled-output"), answer(10), "A gave a garbled answer, so"),
        (answer(9, "cpu-fallback"), answer(10), "A fell back to the CPU, so"),
        (answer(9, "cpu-fallback", severity=Severity.NOTE), answer(10), "A did not show where it ran, so"),
        (answer(10, simulated=True), answer(25), "Simulated speeds are not compared."),
    ],
)
def test_a_ratio_needs_two_sound_measurements(first, second, line):
    assert conclusion("AB", [first, second]).startswith(line)


def test_reading_speed_counts_words_and_not_tokens():
    assert times_reading_speed("word " * 30, tokens=40, decode_tps=32) == 6
    assert times_reading_speed("这是 一个 没有 空格 的 " + "句子" * 50, tokens=100, decode_tps=32) is None


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (Sample(temperature=40, battery_percent=80, memory_available=10**9), [True, True, True]),
        (Sample(temperature=70, battery_percent=10, memory_available=10**8), [False, False, False]),
        (Sample(temperature=40, thermal_status=2), [False, None]),
        (Sample(), [None, None]),
    ],
)
def test_readiness_does_not_pass_what_it_could_not_read(sample, expected):
    assert [check.good for check in device_checks(sample)] == expected


def test_a_backend_that_garbles_in_rehearsal_is_not_offered():
    device, setup = practice("headset")
    rehearsal = rehearse(device, setup, Job())
    assert any("GPU (Vulkan) gave a garbled answer" in check.line for check in rehearsal.checks)
    kept = recording.load(setup, None, simulated=True)
    assert kept == rehearsal.recording
    assert Backend.VULKAN not in kept.answers
    assert not any(each.decode_tps for answers in kept.answers.values() for each in answers)
    assert recording.load(setup, None, simulated=False) is None

    assert rehearse(device, replace(setup, backend=Backend.VULKAN), Job()).verdict == "The demo is not ready."
    assert recording.load(setup, device.serial, simulated=True) == kept


def test_a_recording_of_other_files_or_a_damaged_one_is_not_used():
    device, setup = practice("phone")
    made = rehearse(device, setup, Job()).recording
    for backend, expected in ((setup.backend, made), (Backend.CPU, None)):
        demo = DemoSession(replace(setup, backend=backend), lambda _: None, device)
        demo.recording = made
        get_ready(demo, Job())
        demo.unload()
        assert demo.recording == expected
    (file,) = (storage.data_folder() / "rehearsals").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert recording.load(setup, None, simulated=True) is None


def test_a_recording_is_announced_first_and_keeps_its_own_pace(monkeypatch):
    recorded = Answer(prompt="?", pieces=((0.5, "a"), (0.75, "b"), (3.0, "c")), recorded_at=WHEN)
    heard, job, now = [], Job(), [100.0]
    monkeypatch.setattr("workbench.present.demo.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    job.sleep = lambda seconds: now.insert(0, now[0] + seconds)
    demo = DemoSession(practice_setups()["phone"], lambda event: heard.append((now[0] - 100, event)))
    common = {"device_name": "X", "simulated": False, "model": "m", "fingerprint": "f", "made_at": WHEN}
    demo.setup = replace(demo.setup, backend=Backend.AUTO)
    demo.recording = recording.DemoRecording(backend=Backend.NPU, answers={Backend.NPU: [recorded]}, **common)
    assert demo.answer("?", job) == recorded
    assert heard[0] == (0, Began(recorded))
    assert [(at, event.text) for at, event in heard if isinstance(event, Token)] == list(recorded.pieces)


def test_the_page_has_a_live_answers_figures_and_keeps_foreign_text_as_text():
    text = "**Bold** <script>alert(1)</script> [x](javascript:y) one two three four"
    live = Answer(prompt="<b>?", pieces=((0.2, text),), tokens=14, decode_tps=40, processor="NPU")
    longer = Answer(prompt="2", pieces=((0.2, text * 2),), tokens=14, decode_tps=99, recorded_at=WHEN)
    html = page(Summary("<i>Chip", "m", (longer, live)), WHEN)
    assert "<b>5.0×</b>reading speed" in html
    assert "<strong>Bold</strong>" in html
    assert not any(active in html for active in ("<script", "<a ", "<i>", "<b>?"))


def test_the_command_says_whether_the_demo_is_ready(cli):
    done = cli("--simulate", "present", "sa8295-first-try", "--rehearse")
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (1, "The demo is not ready.")
    assert "wrong-abi" in done.stdout
    assert cli("--simulate", "present", "sa8295", "--rehearse").exit_code == 0
