"""The practice runner was written from Genie's documentation. These tests say nothing of a real one."""

import json
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.runtimes.genie.bundles import CONFIG, edit, planned, setup_of
from tests.runtimes.serving import serving, user
from workbench.artifacts.source import HostFolder
from workbench.device.requests import Find
from workbench.doctor.check import audit
from workbench.job import Job
from workbench.present.demo import DemoSession
from workbench.running.chat import Conversation
from workbench.running.generate import generate
from workbench.running.stage import stage
from workbench.runtimes.events import Message, Token
from workbench.runtimes.genie import GENIE
from workbench.runtimes.genie.bundle import read_bundle
from workbench.runtimes.genie.launcher import GenieLauncher
from workbench.runtimes.scanner import Scanner
from workbench.simulator.kit import write_genie_bundle

QUESTION, ANSWER, STORY = "What is the capital of France?", "The capital of France is Paris.", "Tell me a story."


@pytest.fixture
def board(hub):
    return hub.open("simulated-sa8295")


def test_a_run_streams_and_takes_its_speeds_from_the_profile(board, bundle):
    events = []
    outcome = generate(board, setup_of(bundle), QUESTION, Job(), events.append)
    assert (outcome.text, outcome.findings, outcome.placement.npu, outcome.cut_short) == (ANSWER, (), 1, False)
    assert sum(isinstance(event, Token) for event in events) == outcome.generated_tokens == 7
    assert (outcome.prefill_tps, outcome.decode_tps) == (pytest.approx(620, 0.03), pytest.approx(24, 0.03))
    assert "France" not in repr([event for event in events if not isinstance(event, Token)][1:])
    left = Find(f"{board.root}/prompts")
    assert board.ask(left)[left] == []


def test_chat_presenter_and_serve_work_with_no_server(board, bundle):
    with closing(Conversation(board, setup_of(bundle))) as chat:
        chat.messages = [Message("user", "old " * 3000), Message("assistant", "Yes.")]
        first, second = chat.ask(STORY, Job()), chat.ask(QUESTION, Job())
        assert second.text == ANSWER and second.prompt_tokens > first.generated_tokens and len(chat.messages) == 4
    demo = DemoSession(setup_of(bundle), lambda _: None, board)
    assert demo.warm(Job()).ok and demo.answer(QUESTION, Job()).text == ANSWER
    demo.unload()
    with serving(board, setup_of(bundle)) as (client, _):
        (cut,) = client.chat.completions.create(model="m", messages=user(QUESTION), max_tokens=2).choices
        assert (cut.message.content, cut.finish_reason) == ("The capital", "length")


def test_an_answer_that_fills_the_context_is_kept(board, bundle):
    outcome = generate(board, setup_of(bundle), "word " * 2020 + STORY, Job(), raw=True)
    assert outcome.ok and outcome.text and outcome.cut_short and outcome.findings[0].cause == "context-full"


def test_the_command_line_goes_from_a_faulty_bundle_to_a_bench(cli, kit):
    words = ["--simulate", "-s", "simulated-sa8295"]
    setup = ["--model", kit / "models/practice-genie-8295-by-hand", "--libs", kit.sdk, "--libs", kit.hexagon_tools]
    refused = cli(*words, "doctor", *setup)
    assert refused.exit_code == 1 and "<TODO>" in refused.stdout and "--fix-config" in refused.stdout
    assert cli(*words, "run", *setup, "--force", "-p", QUESTION).exit_code == 1
    ran = json.loads(cli(*words, "run", *setup, "--fix-config", "-p", QUESTION, "--json").stdout)
    assert (ran["runtime"], ran["text"]) == ("Genie", ANSWER)
    assert cli(*words, "bench", *setup, "--fix-config", "-r", 1).exit_code == 0


def test_a_model_for_another_chip_that_is_forced_is_diagnosed_from_the_log(board, tmp_path):
    outcome = generate(board, setup_of(write_genie_bundle(tmp_path / "b", 79, 69)), QUESTION, Job(), force=True)
    assert (outcome.ok, outcome.placement, outcome.findings[0].cause) == (False, None, "context-binary-incompatible")


def test_a_folder_on_the_device_is_checked_with_its_bundle(board, bundle):
    edit(bundle, "dialog.context.size", 512)
    plan = audit(board, stage(board, setup_of(bundle), Job()).plan.folder, Job())
    (fault,) = (each for each in plan.findings if each.cause == "genie-config")
    assert plan.runtime is GENIE and "context.size is 512" in fault.title and fault.remedy.setup.fix_config


def test_settings_go_into_the_runs_config_and_no_key_that_an_old_genie_would_refuse(bundle):
    plan = planned(bundle, temperature=0, max_tokens=9, seed=0)
    dialog = json.loads(GenieLauncher(plan, None).run_files()[".json"])["dialog"]
    assert (dialog["max-num-tokens"], dialog["sampler"]["top-k"], dialog["sampler"]["seed"]) == (9, 1, 0)
    old = GenieLauncher(replace(planned(bundle), qnn_sdk=(2, 28, 0)), None).run_files()[".json"]
    assert json.loads(old) == json.loads((bundle / CONFIG).read_text())


def test_the_best_template_that_the_bundle_has_is_applied(bundle):
    def applied():
        template = read_bundle(HostFolder(bundle)).template
        return template and template.apply([Message("user", "{{ Hi }}")])

    affixes = {"global_prefix": "<", "user_prefix": "U:", "user_suffix": ";", "assistant_prefix": "A:"}
    affixes |= {"system_prefix": "S:", "default_system_prompt": "Help."}
    (bundle / "metadata.json").write_text(json.dumps({"genie": {"chat_template": affixes}}))
    named = [{"name": "default", "template": "{{ bos_token }}{{ messages[0].content }}"}]
    (bundle / "tokenizer_config.json").write_text(json.dumps({"chat_template": named, "bos_token": {"content": "<s>"}}))
    assert applied() == "<S:Help.U:{{ Hi }};A:"
    (bundle / "metadata.json").write_text("{")
    assert applied() == "<s>{{ Hi }}"
    (bundle / "tokenizer_config.json").unlink()
    assert applied() == "<|im_start|>user\n{{ Hi }}<|im_end|>\n<|im_start|>assistant\n"
    edit(bundle, "added_tokens", [{"id": 257, "content": "</s>"}], "tokenizer.json")
    assert applied() is None and [each.cause for each in planned(bundle).findings] == ["no-chat-template"]


TRICKY = st.lists(st.sampled_from(["[END]", "[BEGIN]: ", "[PROMPT]: ", "\n", " ", "a", "é", "[EN"])).map("".join)
OLD_SPEEDS = """
[KPIS]:
Prompt Processing Time: 250000 us, Prompt Processing Rate : 88.5 toks/sec
Token Generation Time: 900000 us, Token Generation Rate: 12.25 toks/sec
"""


@given(TRICKY, TRICKY, st.integers(1, 9), st.sampled_from(["", OLD_SPEEDS]))
def test_markers_in_the_prompt_or_the_answer_are_only_text(prompt, answer, step, ending):
    printed = f"Using libGenie.so version 1.1.0\n\n[PROMPT]: {prompt}\n\n[BEGIN]: {answer}[END]\n{ending}"
    launcher, log = GenieLauncher(None, None), []
    pieces = Scanner(printed[at : at + step] for at in range(0, len(printed), step))
    assert "".join(launcher.answer(pieces, prompt, log.append)) == answer
    assert launcher.build(log) == "libGenie 1.1.0" and "é" not in "".join(log)
    assert launcher.speeds(log).decode_tps == (12.25 if ending else None)
