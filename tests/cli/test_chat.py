import io
import random

import pytest

from workbench.errors import BadInput
from workbench.running.prompts import LONGEST_PROMPT, read_turns

TURNS = "What is the capital of France?\n\nWrite a haiku"


def test_each_line_is_a_turn_and_only_answers_reach_stdout(cli):
    done = cli("--simulate", "chat", "phone", stdin=TURNS)
    assert done.exit_code == 0
    assert done.stdout.startswith("The capital of France is Paris.\nWarm chip")
    assert "is running on the NPU" in done.stderr
    assert done.stderr.count("tokens/s") == 2
    assert "llama-server" not in done.stderr


def test_thinking_goes_to_stderr(cli):
    done = cli("--simulate", "chat", "phone", stdin="Write some Python")
    assert done.stdout.startswith("This function reverses a string:\n\n```python")
    assert "Thinking: A short function" in done.stderr
    assert "think>" not in done.stdout + done.stderr


def test_a_blocked_setup_is_refused_before_any_turn(cli):
    done = cli("--simulate", "chat", "sa8295-first-try", stdin=TURNS)
    assert (done.exit_code, done.stdout) == (1, "")
    assert "wrong-abi" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_turns_as_people_save_them(encoding):
    saved = "café?\r\n\r\n 東京 \u0a0a\r\nlast".encode(encoding)
    assert list(read_turns(io.BytesIO(saved))) == ["café?", "東京 \u0a0a", "last"]


@pytest.mark.parametrize("data", [random.Random(1).randbytes(200), b"x" * (LONGEST_PROMPT + 1)], ids=["binary", "long"])
def test_input_that_is_no_text_or_too_long_is_refused(data):
    with pytest.raises(BadInput):
        list(read_turns(io.BytesIO(data)))


def test_a_real_model_remembers_the_turn_before(cli, rig, llama_package, smol_model):
    rig("linux-board", mounts=(llama_package, smol_model))
    setup = ("--runtime", f"device:{llama_package}", "--model", f"device:{smol_model}")
    setup += ("--temperature", 0, "--threads", 1, "-n", 16)
    done = cli("chat", *setup, "--system", "Be brief.", stdin="What is the capital of France?\nAnd of Italy?\n")
    assert done.exit_code == 0, done.stderr
    assert done.stdout.index("Paris") < done.stdout.index("Rome")
    assert "smol is running on the CPU." in done.stderr
