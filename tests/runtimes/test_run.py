"""The NPU and GPU paths, on the simulated devices."""

import shutil
from dataclasses import replace

import pytest

from tests.runtimes.plans import make_plan
from workbench.artifacts.kinds import Gguf, Tensor
from workbench.findings import Finding, Severity
from workbench.job import Job
from workbench.running.generate import generate, known_answer_check
from workbench.running.library_test import load_libraries
from workbench.running.review import reviewed
from workbench.runtimes.events import Loaded, Outcome, Planned, Shares, Started, Token
from workbench.setups.setup import Backend

QUESTION = "What is the capital of France?"


def serious(findings):
    return [(found.cause, str(found.severity)) for found in findings if found.severity is not Severity.NOTE]


@pytest.mark.parametrize(
    ("device", "name", "processor"),
    [
        ("phone", "phone", "npu"),
        ("phone", "phone-powerserve", "npu"),
        ("sa8295", "sa8295", "npu"),
        ("headset", "headset", "gpu"),
    ],
)
def test_each_practice_setup_answers_on_its_accelerator(hub, setups, device, name, processor):
    events = []
    outcome = generate(hub.open(f"simulated-{device}"), setups[name], QUESTION, Job(), events.append)
    assert (outcome.text, outcome.placement.largest) == ("The capital of France is Paris.", processor)
    assert outcome.simulated and not serious(outcome.findings)
    kinds = [kind for kind in dict.fromkeys(map(type, events)) if kind in (Planned, Started, Loaded, Token)]
    assert kinds == [Planned, Started, Loaded, Token]
    assert "".join(event.text for event in events if isinstance(event, Token)) == outcome.text


def test_the_qnn_fork(phone, setups, kit):
    fork = replace(setups["phone"], runtime=kit / "llama.cpp-qnn", backend=Backend.NPU, libs=(kit.sdk,))
    outcome = generate(phone, fork, QUESTION, Job())
    assert "--device qnn-npu" in outcome.command
    assert (outcome.ok, outcome.placement.largest) == (True, "npu")


def test_a_quantisation_that_the_npu_lacks_is_a_fallback(phone, setups, kit):
    setup = replace(setups["phone"], backend=Backend.NPU, model=kit / "models/practice-q4_k_m.gguf")
    outcome = generate(phone, setup, QUESTION, Job())
    assert (outcome.exit_code, serious(outcome.findings)) == (0, [("cpu-fallback", "error")])


def test_gibberish_is_flagged_and_the_cpu_shows_the_backend_to_be_at_fault(hub, setups):
    headset, vulkan = hub.open("simulated-headset"), replace(setups["headset"], backend=Backend.VULKAN)
    assert ("garbled-output", "warning") in serious(generate(headset, vulkan, QUESTION, Job()).findings)
    (finding,) = known_answer_check(headset, vulkan, Job())
    assert (finding.cause, finding.severity) == ("garbled-output", Severity.ERROR)
    assert finding.remedy.setup == replace(vulkan, backend=Backend.CPU)
    assert known_answer_check(headset, replace(vulkan, backend=Backend.OPENCL), Job()) == []


def test_a_blocked_setup_is_not_launched_unless_forced(hub, setups, kit):
    board, setup = hub.open("simulated-sa8295"), replace(setups["sa8295"], libs=(kit.sdk, kit / "decoys/arm64"))
    blocked = generate(board, setup, QUESTION, Job())
    assert (blocked.command, serious(blocked.findings)) == (None, [("dsp-dependency-missing", "error")])
    forced = generate(board, setup, QUESTION, Job(), force=True)
    assert (forced.exit_code, serious(forced.findings)) == (134, [("dsp-dependency-missing", "error")])
    assert forced.text == ""


def test_libraries_are_tried_without_a_model(hub, setups, kit):
    board, setup = hub.open("simulated-sa8295"), setups["sa8295"]
    assert load_libraries(board, setup, Job()) == []
    findings = load_libraries(board, replace(setup, libs=(kit.sdk,)), Job(), force=True)
    assert serious(findings)[0] == ("dsp-dependency-missing", "error")
    assert load_libraries(hub.open("simulated-phone"), setups["phone"], Job()) == []


def review(placement, *, text="Paris.", **plan):
    outcome = Outcome(plan=make_plan(Backend.NPU, **plan), simulated=False, text=text, placement=placement)
    return reviewed(outcome, []).findings


@pytest.mark.parametrize(
    ("placement", "setup", "expected"),
    [
        (Shares(npu=0.69, cpu=0.31), {}, []),
        (Shares(npu=0.2, cpu=0.8), {}, ["warning"]),
        (Shares(npu=0.2, cpu=0.8), {"args": ("-ngl", "4")}, []),
        (Shares(npu=0.01, cpu=0.99), {}, ["error"]),
        (Shares(gpu=0.7, cpu=0.3), {}, ["error"]),
        (Shares(cpu=1), {"backend": Backend.AUTO}, ["warning"]),
        (None, {}, ["note"]),
    ],
)
def test_how_serious_a_fallback_is(placement, setup, expected):
    assert [finding.severity for finding in review(placement, setup=setup)] == expected


def test_a_large_embedding_table_on_the_cpu_is_no_fallback():
    tensors = (Tensor("token_embd.weight", "Q8_0", (1, 1), 750), Tensor("blk.0.ffn_up.weight", "Q4_0", (1, 1), 250))
    assert review(Shares(npu=0.25, cpu=0.75), artifact=Gguf(source=None, parts=(), tensors=tensors)) == ()


def test_a_foreseen_fallback_that_did_not_happen_is_dropped():
    foreseen = Finding("cpu-fallback", Severity.WARNING, "90% of the layers' weights would stay on the CPU")
    assert review(Shares(npu=0.9, cpu=0.1), findings=(foreseen,)) == ()


@pytest.mark.parametrize(
    "text",
    [
        "法国的首都是巴黎。巴黎位于塞纳河畔，是欧洲最大的城市之一。",
        "```c\n/* ---------------------------------------- */\nint a[] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};\n```",
    ],
)
def test_code_and_chinese_are_not_gibberish(text):
    assert review(Shares(npu=1), text=text) == ()


def test_dsp_memory_casts_doubt_on_build_options_that_could_not_be_checked(hub, setups, kit, tmp_path):
    shutil.copytree(kit / "powerserve-dummy/out", tmp_path / "out")
    setup = replace(setups["sa8295"], runtime=tmp_path / "out")
    failure, *_ = generate(hub.open("simulated-sa8295"), setup, QUESTION, Job()).findings
    assert failure.candidates == ("powerserve-build-options", "dsp-memory") and "USE_DUMMY" in failure.fix
