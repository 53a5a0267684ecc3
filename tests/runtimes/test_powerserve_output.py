import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.runtimes.base import Speeds
from workbench.runtimes.events import Shares
from workbench.runtimes.powerserve import output
from workbench.runtimes.scanner import Scanner

START = "[INFO ] Compiled on: Aug  7 2025 at 10:00:00\n[INFO ] n_threads   : 1\n[INFO ] batch_size   : 128\n"
END = (
    "\n[INFO ] prefill time: 0.5 s\n[INFO ] prefill speed (3 tokens): 6 tokens/s\n"
    "[INFO ] decode speed (7 tokens): 5333.333333333333 tokens/s\n[INFO ] total speed: 2000 tokens/s\n"
)


def read(printed, prompt, packet=3):
    log = []
    pieces = [printed[start : start + packet] for start in range(0, len(printed), packet)]
    return "".join(output.answer(Scanner(pieces), prompt, log.append)).rstrip("\n"), log


@pytest.mark.parametrize(
    ("prompt", "echo"),
    [
        ("Hi", "Hi"),
        ("Hi", " Hi"),
        (" Hi", "  Hi"),
        ("one\ntwo\n", "one\ntwo\n"),
        ("<|im_start|>user\nHi<|im_end|>\n<|im_start|>", "user\nHi\n"),
        ("<|user|>Hi<|end|>", "<|user|>Hi<|end|>"),
        ("<s>Hi", " Hi"),
        ("a\x04b", "ab"),
        ("why [INFO ] prefill time: 1 s [end of text]", "why [INFO ] prefill time: 1 s [end of text]"),
    ],
)
def test_the_answer_is_parted_from_the_echo_and_the_log(prompt, echo):
    text, log = read(f"{START}{echo} Hi, 世界\n[1] ok[end of text]{END}", prompt)
    assert text == " Hi, 世界\n[1] ok"
    assert log == (START + END.lstrip()).splitlines()


@given(st.text(min_size=1), st.text("ab \n中").map(str.rstrip), st.integers(1, 50))
def test_any_prompt_that_is_echoed_is_left_out(prompt, answer, packet):
    assert read(f"{START}{prompt}{answer}{END}", prompt, packet)[0] == answer


def test_qnn_errors_in_the_middle_of_an_answer_go_to_the_log():
    error = "QnnDsp <E> Graph execution failure returned with result 1007"
    last_words = "libc++abi: terminating due to uncaught exception of type powerserve::ModuleException"
    text, log = read(f"{START}Hi Once{error}\n upon{last_words}\nAborted\n", "Hi")
    assert text == " Once upon"
    assert log[-3:] == [error, last_words, "Aborted"]


def test_a_crash_that_overtakes_the_echo_is_logged_whole():
    text, log = read(f"{START}terminate called after throwing an instance\n", "tell me")
    assert (text, log[-1]) == ("", "terminate called after throwing an instance")


def test_speeds_of_a_run_and_of_the_server():
    assert output.speeds(END.splitlines()) == Speeds(4, 0.5, 7, 6, pytest.approx(5333.33, abs=0.01))
    server = [
        "[INFO ] prefill step: 20, prefill time: 0ms (inf token/s)",
        "[INFO ] decode  step: 9, decode  time: 300ms (30 token/s)",
    ]
    assert output.speeds(server) == Speeds(21, 0, 8, None, 30)


def test_placement_needs_a_loaded_model():
    qnn, loaded = "[INFO ] QNN core API version: 2.22.0", "[INFO ] after attn init: [Memory(MB)] VMS: 10, RSS: 6"
    binary = "[INFO ] load binary file qnn/a.bin (size: 512659464) into address space [0x1, 0x2)"
    assert output.placement([qnn, binary, loaded]) == Shares(npu=1)
    assert output.placement([loaded]) == Shares(cpu=1)
    assert output.placement([qnn, binary]) is None
    assert output.placement([qnn, loaded]) is None


def test_a_quoted_prompt_is_kept_out_of_the_log():
    log = ["[INFO ] seed: 0", "[DEBUG] Model input     : <|im_start|>user", "my secret", "[DEBUG] Model max token : 4"]
    assert list(map(output.PromptLines(), log)) == [False, True, True, False]
