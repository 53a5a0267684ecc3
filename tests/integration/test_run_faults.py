"""Runs on real adbd, with shell scripts for runtimes, so that each can misbehave in its own way."""

import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.rig.rig import wait_until
from tests.runtimes.plans import scripted
from workbench.errors import Cancelled, DeviceLost, DeviceTimeout
from workbench.findings import Finding, Severity
from workbench.job import Job
from workbench.running import recording
from workbench.running.generate import generate_staged
from workbench.runtimes.events import Loaded, LogLine, Shares, Started, Token
from workbench.setups.setup import Backend

STUBBORN = "trap '' HUP INT TERM PIPE; loaded; sleep 600 & while :; do echo word; sleep 0.02; done"
SKEL_FAILED = "echo 'ggml-hex: failed to open session 0 : error 0x80000406' >&2; exit 1"
NO_LIBCXX = (
    "01-01 00:00:{:02}.000  100  100 E adsprpc : Error 0x80000406: remote_handle_open_domain: dynamic loading failed "
    "for file:///libggml-htp-v79.so?htp_iface_skel_handle_invoke&_modver=1.0&_dom=cdsp on domain 3 "
    "(dlerror cannot open libc++.so.1, errno 2 (no such file))\n"
)


@pytest.fixture
def bench(rig):
    return rig("sm8750")


def run(bench, script, prompt="Hello", listener=lambda event: None, **plan):
    device = bench.devices[0]
    return generate_staged(device, scripted(device, script, **plan), prompt, Job(), listener)


def causes(outcome):
    return [(finding.cause, str(finding.severity)) for finding in outcome.findings]


def prompts_left(bench):
    return list(bench.tmp().glob("workbench/prompts/*"))


def test_any_prompt_arrives_unchanged_and_does_not_stay(bench):
    for prompt in ("--help", 'it\'s "q" $(reboot) `id` \\n \\\\ %s\r\n\n', "世界 🙂\0" * 10_000):
        outcome = run(bench, 'loaded; cat "$prompt" >/data/local/tmp/seen; echo ok', prompt)
        assert (bench.tmp() / "seen").read_bytes() == prompt.encode()
        assert prompt not in outcome.command
        assert not prompts_left(bench)


def test_tokens_stream_in_order_and_a_split_character_survives(bench):
    events = []
    script = r"loaded HTP0; sleep 0.2; printf 'a\344\270'; sleep 0.1; printf '\226 [end of text]\n\n\n'"
    outcome = run(bench, script, listener=events.append, backend=Backend.NPU)
    assert (outcome.text, outcome.placement, outcome.findings) == ("a世", Shares(npu=1), ())
    assert [type(event) for event in events if isinstance(event, Started | Loaded | Token)][:3] == [
        Started,
        Loaded,
        Token,
    ]
    assert LogLine("generate: n_ctx = 4096, n_batch = 2048") in events
    assert outcome.temperature == 41.3


def test_the_help_is_asked_for_again_only_when_the_program_changes(bench):
    for script in ("echo one", "echo one", "echo two"):
        run(bench, script)
    assert (bench.tmp() / "workbench/asked").read_text().count("asked") == 2


@pytest.mark.parametrize(
    ("script", "cause", "title"),
    [
        ("loaded; kill -s KILL $$", "out-of-memory", "memory"),
        ("kill -s ILL $$", "illegal-instruction", "instruction"),
        ("loaded; echo Once; kill -s SEGV $$", "runtime-failed", "SIGSEGV"),
        ("echo 'something new' >&2; exit 7", "runtime-failed", "exit code 7"),
        ("exit 0", "runtime-failed", "no answer"),
        ("echo 'error: invalid argument: --nope' >&2; exit 1", "runtime-arguments", "--nope"),
        ("echo 'main: prompt is too long (9000 tokens, max 4092)' >&2; exit 1", "context-full", "context"),
    ],
)
def test_a_failed_run_ends_in_a_finding(bench, script, cause, title):
    outcome = run(bench, script)
    assert causes(outcome) == [(cause, "error")]
    assert title in outcome.findings[0].title


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(recording, "FIRST_TOKEN_SECONDS", 2)
    monkeypatch.setattr(recording, "NEXT_TOKEN_SECONDS", 0)


@pytest.mark.parametrize(
    ("before_hanging", "text", "cause", "title"),
    [
        ("loaded", "", "runtime-failed", "hung before its first token"),
        ("loaded; echo 'Once upon a time, long ago'", "Once upon", "runtime-failed", "hung after its last token"),
        ("echo 'QnnDsp <E> SSR detected' >&2", "", "dsp-ssr", "restarted"),
    ],
)
def test_a_runtime_that_hangs_is_ended_and_not_taken_for_killed(bench, impatient, before_hanging, text, cause, title):
    before = bench.processes()
    outcome = run(bench, f"trap '' HUP INT TERM; {before_hanging}; sleep 600", "Hi")
    assert causes(outcome) == [(cause, "error")]
    assert title in outcome.findings[0].title and outcome.text.startswith(text)
    wait_until(lambda: bench.processes() == before)


def test_neither_a_long_prompt_nor_a_slow_reader_is_a_hang(bench, impatient):
    assert run(bench, "loaded; sleep 4; echo Paris", "word " * 100).findings == ()
    script = "loaded; echo 'The capital of France is'; sleep 2.5; echo Paris"
    assert run(bench, script, "Hi", lambda event: isinstance(event, Token) and time.sleep(3)).findings == ()


def test_only_this_runs_logcat_is_diagnosed(bench):
    bench.logcat().write_text(NO_LIBCXX.format(1))
    assert causes(run(bench, SKEL_FAILED)) == [("skel-load-failed", "error")]
    logging = f"echo '{NO_LIBCXX.format(2).strip()}' >>/rig/logcat.txt; {SKEL_FAILED}"
    assert causes(run(bench, logging)) == [("dsp-dependency-missing", "error")]


def test_the_plans_checks_decide_what_the_log_cannot(bench):
    doubt = Finding("dsp-dependency-missing", Severity.WARNING, "libc++.so.1 may be missing")
    assert causes(run(bench, SKEL_FAILED, findings=(doubt,))) == [("dsp-dependency-missing", "error")]


def test_alarming_lines_do_not_fail_a_run_that_worked(bench):
    noise = f"echo '{NO_LIBCXX.format(1).strip()}' | tee -a /rig/logcat.txt >&2"
    assert run(bench, f"{noise}; loaded HTP0; echo Paris", backend=Backend.NPU).findings == ()


def test_the_cpu_in_place_of_the_npu_is_a_finding_despite_exit_code_0(bench):
    script = "echo 'load_tensors: offloaded 17/17 layers to GPU' >&2; loaded HTP0-HOST; echo Paris"
    outcome = run(bench, script, backend=Backend.NPU)
    assert (outcome.exit_code, outcome.text, causes(outcome)) == (0, "Paris", [("cpu-fallback", "error")])


def test_stopping_ends_a_runtime_that_ignores_signals(bench):
    device, job, before = bench.devices[0], Job(), bench.processes()
    with pytest.raises(Cancelled):
        generate_staged(device, scripted(device, STUBBORN), "Hi", job, lambda e: isinstance(e, Token) and job.cancel())
    wait_until(lambda: bench.processes() == before)
    assert not prompts_left(bench)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, 9])
def test_nothing_is_left_when_workbench_is_interrupted_or_killed(bench, ending):
    before = bench.processes()
    program = f"""
from tests.runtimes.plans import scripted
from workbench.job import Job
from workbench.running.generate import generate_staged
from workbench.session import Session
device = Session().device()
generate_staged(device, scripted(device, {STUBBORN!r}), "secret", Job(), lambda event: print(event, flush=True))
"""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen([sys.executable, "-c", program], **options) as workbench:
        assert any(line.startswith(b"Token") for line in workbench.stdout)
        workbench.send_signal(ending)
        threading.Thread(target=workbench.stdout.read, daemon=True).start()
        workbench.wait(10)
    wait_until(lambda: bench.processes() == before and not prompts_left(bench))


def test_a_cable_pulled_at_any_point_leaves_nothing_and_the_next_run_works(bench):
    device, before = bench.devices[0], bench.processes()
    launch = scripted(device, "loaded; for n in 1 2 3 4 5 6 7 8; do printf '%300s' $n; sleep 0.01; done")

    def carried():
        return bench.sent() + bench.received()

    def answer():
        return generate_staged(device, launch, "secret", Job()).text.split()

    expected, start = answer(), carried()
    assert answer() == expected == list("12345678")
    lost = 0
    for point in random.Random(8).sample(range(carried() - start), 25):
        bench.unplug(after_bytes=point)
        try:
            assert answer() == expected
        except DeviceLost:
            lost += 1
        bench.plug()
        wait_until(lambda: bench.processes() == before)
        assert answer() == expected
        assert not prompts_left(bench)
    assert lost >= 12


def test_a_run_is_ended_before_the_device_runs_out_of_memory(bench):
    def use_up_memory(event):
        if isinstance(event, Loaded):
            (bench.root() / "proc/meminfo").write_text("MemTotal: 12000000 kB\nMemFree: 1 kB\nMemAvailable: 97700 kB\n")

    outcome = run(bench, STUBBORN, listener=use_up_memory)
    assert causes(outcome)[0] == ("out-of-memory", "error")
    assert "Workbench ended the program" in outcome.findings[0].title
    assert "100 MB left" in outcome.findings[0].evidence[0]
    wait_until(lambda: not bench.processes())


def test_another_processs_line_is_only_a_note_beside_the_runs_own_ending(bench):
    killed = (
        "01-01 00:00:09.000  300  300 I lowmemorykiller: Kill 'com.example.maps' (9), uid 1, oom_score_adj 0 to free\n"
    )
    camera = "01-01 00:00:09.000  400  400 E com.example.camera: Error 0x72: apps_dev_init failed for domain 3\n"
    (bench.tmp() / "others.txt").write_text(killed + camera)
    outcome = run(bench, "cat /data/local/tmp/others.txt >>/rig/logcat.txt; echo 'my own complaint' >&2; exit 3")
    first, *rest = outcome.findings
    assert (first.title, first.evidence) == ("The program failed with exit code 3", ("my own complaint",))
    assert {finding.severity for finding in rest} == {Severity.NOTE}


def test_a_known_cause_still_says_how_the_run_ended(bench):
    assert "The program failed with exit code 1." in run(bench, SKEL_FAILED).findings[0].analysis


def test_a_help_that_never_comes_is_an_error_and_not_a_launch_with_fewer_flags(bench, monkeypatch):
    monkeypatch.setattr("workbench.runtimes.helptext.HELP_SECONDS", 0.2)
    monkeypatch.setattr("tests.runtimes.plans.PRELUDE", "#!/bin/sh\nsleep 600\n")
    with pytest.raises(DeviceTimeout, match="llama-completion did not finish"):
        run(bench, "")
