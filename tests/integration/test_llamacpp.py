"""Real llama.cpp builds and a real model, through real adbd."""

import json
import re
from contextlib import closing
from dataclasses import replace

import openai
import pytest

from tests.rig.rig import wait_until
from tests.runtimes.serving import serving, user
from workbench.errors import BadInput, DeviceLost
from workbench.job import Job
from workbench.running import recording
from workbench.running.chat import Conversation
from workbench.running.generate import generate, generate_staged
from workbench.running.library_test import load_libraries
from workbench.running.model import LoadedModel
from workbench.running.openai import Served
from workbench.running.serve import Serving
from workbench.running.stage import stage
from workbench.runtimes.events import LogLine, Message, Shares, Started, Token
from workbench.runtimes.helptext import FlagProbe
from workbench.runtimes.llamacpp.launcher import LlamaLauncher
from workbench.setups.location import OnDevice
from workbench.setups.setup import Setup

QUESTION = "What is the capital of France?"


@pytest.fixture
def board(rig, package, smol_model):
    """It sees the package and the model where they lie, so that only the first test need send them."""
    return rig("linux-board", mounts=(package, smol_model))


@pytest.fixture
def package(request):
    return request.getfixturevalue(getattr(request, "param", "llama_package"))


def both_builds(test):
    return pytest.mark.parametrize("package", ["llama_package", "old_llama_package"], indirect=True)(test)


@pytest.fixture
def setup(package, smol_model):
    return Setup(
        runtime=OnDevice(str(package)),
        model=OnDevice(str(smol_model)),
        threads=1,
        temperature=0,
        max_tokens=8,
        context=256,
    )


@both_builds
def test_run_stages_answers_and_leaves_a_script_that_does_the_same(board, cli, package, smol_model):
    flags = ("--runtime", package, "--model", smol_model, "--threads", 1, "--temperature", 0, "-n", 7, "--json")
    done = cli("run", *flags, "-p", QUESTION)
    result = json.loads(done.stdout)
    assert (done.exit_code, result["text"]) == (0, "The capital of France is Paris.")
    assert result["placement"] == {"npu": 0, "gpu": 0, "cpu": 1}
    assert all(result[key] > 0 for key in ("prefill_tps", "decode_tps", "first_token_seconds", "peak_memory"))
    assert result["build"]

    (script,) = board.tmp().glob("workbench/setups/*/run.sh")
    typed = f"/data/local/tmp/{script.relative_to(board.tmp()).as_posix()} '{QUESTION}'"
    assert board.adb("shell", typed, capture_output=True, text=True).stdout.strip() == result["text"]

    too_long = cli("run", *flags, "--context", 256, "-f", "-", stdin="one two " * 12_500)
    assert (too_long.exit_code, json.loads(too_long.stdout)["findings"][0]["cause"]) == (1, "context-full")


def test_a_cable_pulled_in_mid_answer_is_reported_and_the_next_run_works(board, setup):
    device, before = board.devices[0], board.processes()
    with pytest.raises(DeviceLost):
        generate(
            device, replace(setup, max_tokens=99), QUESTION, Job(), lambda e: isinstance(e, Token) and board.unplug()
        )
    wait_until(lambda: board.processes() == before)
    board.plug()
    assert "Paris" in generate(device, setup, QUESTION, Job()).text
    assert load_libraries(device, setup, Job()) == []


@pytest.mark.parametrize("program", ["llama-cli", "llama-server"])
def test_a_package_with_one_other_program_runs_too(board, setup, program):
    device = board.devices[0]
    launch = with_only(device, replace(setup, max_tokens=7), program)
    outcome = generate_staged(device, launch, QUESTION, Job())
    assert (outcome.text, outcome.placement) == ("The capital of France is Paris.", Shares(cpu=1))
    assert outcome.decode_tps > 0


@both_builds
def test_chat_remembers_stops_and_recovers(board, setup):
    events, on_token, before = [], [], board.processes()

    def listener(event):
        events.append(event)
        if isinstance(event, Token) and on_token:
            on_token.pop()()

    with closing(Conversation(board.devices[0], replace(setup, max_tokens=12), listener)) as chat:
        first = chat.ask(QUESTION, Job())
        assert "Paris" in first.text
        assert (first.placement, first.findings) == (Shares(cpu=1), ())
        assert min(first.prefill_tps, first.decode_tps, first.first_token_seconds) > 0
        assert "Rome" in chat.ask("And of Italy?", Job()).text

        job = Job()
        on_token.append(job.cancel)
        assert chat.ask("Tell a long story.", job).stopped
        assert chat.ask("one two " * 500, Job()).findings[0].cause == "context-full"
        assert len(chat.messages) == 6
        assert sum(isinstance(event, Started) for event in events) == 1

        on_token.append(board.unplug)
        with pytest.raises(DeviceLost):
            chat.ask("Tell a long story.", Job())
        board.plug()
        chat.reset()
        assert chat.ask(QUESTION, Job()).text == first.text
    wait_until(lambda: board.processes() == before)


def test_serve_speaks_to_the_openai_client_without_a_forward(board, setup):
    events = []
    with serving(board.devices[0], setup, events.append) as (client, served):
        assert client.base_url.host == "127.0.0.1"
        assert [model.id for model in client.models.list()] == ["smol"]
        whole = client.chat.completions.create(model="smol", messages=user(QUESTION))
        assert "Paris" in whole.choices[0].message.content
        chunks = client.chat.completions.create(model="smol", messages=user(QUESTION), stream=True)
        assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        assert not board.adb("forward", "--list", capture_output=True).stdout.strip()
        board.unplug()
        with pytest.raises(openai.InternalServerError, match="Lost the connection"):
            client.chat.completions.create(model="smol", messages=user(QUESTION))
        board.plug()
        wait_until(lambda: sum(isinstance(event, Serving) for event in events) == 2, 120)
        assert (
            "Paris" in client.chat.completions.create(model="smol", messages=user(QUESTION)).choices[0].message.content
        )
        assert not served.done()
    answered = [event.speeds for event in events if isinstance(event, Served) and event.status == 200]
    assert len(answered) == 3 and all(speeds.decode_tps and speeds.prompt_tokens for speeds in answered)


def test_the_server_on_the_device_refuses_callers_without_the_key_and_nothing_shows_it(board, setup):
    device, events, key_modes = board.devices[0], [], []

    def listener(event):
        events.append(event)
        if isinstance(event, Started):
            key_modes.extend(file.stat().st_mode & 0o777 for file in board.tmp().glob("workbench/prompts/*"))

    with closing(Conversation(device, replace(setup, args=("-lv", "4")), listener)) as chat:
        outcome = chat.ask(QUESTION, Job())
        server = chat.model.server.http
        with server.request("POST", "/completion", b'{"prompt": "Hi"}', {}, Job()) as reply:
            assert reply.status == 401
        shown = repr([outcome.command, list(device.journal), [e for e in events if isinstance(e, LogLine)]])
        assert "Paris" in outcome.text and server.key not in shown and f"*{server.key[-4:]}" not in shown
        assert key_modes == [0o600] and not list(board.tmp().glob("workbench/prompts/*"))


def test_raw_text_is_continued_and_a_package_with_no_server_still_chats(board, setup):
    device = board.devices[0]
    for programs in (["llama-completion"], ["llama-server"]):
        outcome = generate_staged(device, with_only(device, setup, *programs), "1, 2, 3, 4,", Job(), raw=True)
        assert outcome.text.startswith(" 5, 6"), programs
    turns = [Message("user", "My name is Quentin."), Message("assistant", "Hello, Quentin.")]
    with closing(LoadedModel(device, with_only(device, setup, "llama-completion"))) as model:
        assert "Quentin" in model.generate([*turns, Message("user", "What is my name?")], Job()).text


def test_a_server_that_freezes_in_mid_answer_is_ended_and_the_chat_goes_on(board, setup, monkeypatch):
    pids, frozen = [], []

    def freeze(event):
        if isinstance(event, Started):
            pids.append(event.pid)
        elif isinstance(event, Token) and not frozen:
            frozen.append(board.adb("shell", f"kill -s STOP {pids[0]}"))

    with closing(Conversation(board.devices[0], replace(setup, max_tokens=200), freeze)) as chat:
        with monkeypatch.context() as impatient:
            impatient.setattr(recording, "NEXT_TOKEN_SECONDS", 0)
            (finding,) = chat.ask("A story", Job()).findings
        assert (finding.cause, "hung" in finding.title) == ("runtime-failed", True)
        assert "Paris" in chat.ask(QUESTION, Job()).text


@both_builds
def test_a_run_uses_its_draft_model(board, setup):
    events = []
    drafted = replace(setup, draft_model=setup.model, max_tokens=24)
    outcome = generate(board.devices[0], drafted, "Count from one to twenty.", Job(), events.append)
    log = "\n".join(event.text for event in events if isinstance(event, LogLine))
    assert outcome.ok and outcome.placement == Shares(cpu=1)
    assert re.search(r"draft acceptance.*\( *[1-9]\d* accepted", log)
    (script,) = board.tmp().glob("workbench/setups/*/run.sh")
    assert re.search("llama-server .* --model-draft .* --device-draft none", script.read_text())


def with_only(device, setup, *programs):
    launch = stage(device, setup, Job())
    plan = replace(launch.plan, programs={name: launch.plan.programs[name] for name in programs})
    return replace(launch, plan=plan, launcher=LlamaLauncher(plan, FlagProbe(device, plan, Job())))


def test_the_chat_program_is_the_last_resort_and_its_errors_are_no_answer(board, setup):
    device = board.devices[0]
    served = generate_staged(device, with_only(device, setup, "llama-cli", "llama-server"), "/clear skies?", Job())
    assert served.text and "llama-server" in served.command
    alone = with_only(device, setup, "llama-cli")
    with pytest.raises(BadInput, match="its command /clear"):
        generate_staged(device, alone, "/clear skies?", Job())
    too_long = generate_staged(device, alone, "one two " * 500, Job())
    assert (too_long.text, too_long.findings[0].cause) == ("", "context-full")


def test_the_answers_length_is_as_asked_and_as_reported(board, setup):
    device = board.devices[0]
    assert generate(device, replace(setup, max_tokens=1), QUESTION, Job()).generated_tokens == 1
    launch = with_only(device, replace(setup, args=("-n", "3")), "llama-server")
    assert generate_staged(device, launch, QUESTION, Job()).generated_tokens == 3
