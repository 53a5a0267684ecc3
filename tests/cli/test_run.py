import json

import pytest

QUESTION, ANSWER = "What is the capital of France?", "The capital of France is Paris."


def test_the_answer_alone_goes_to_stdout(cli):
    done = cli("--simulate", "run", "phone", "-p", QUESTION)
    assert (done.exit_code, done.stdout) == (0, f"{ANSWER}\n")
    assert all(part in done.stderr for part in ("Simulated", "Chose the NPU", "NPU 9", "tokens/s"))
    assert "$ cd " not in done.stderr


def test_json(cli):
    result = json.loads(cli("--simulate", "run", "sa8295", "-p", QUESTION, "--json").stdout)
    assert (result["text"], result["placement"]) == (ANSWER, {"npu": 1, "gpu": 0, "cpu": 0})
    assert result["simulated"] and result.keys() >= {"findings", "prefill_tps", "decode_tps"}


def test_a_blocked_run_has_findings_and_no_figures(cli):
    done = cli("--simulate", "run", "sa8295-first-try", "-p", QUESTION, "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["text"], result["decode_tps"], result["placement"]) == (1, "", None, None)
    assert result["findings"][0].keys() >= {"cause", "severity", "title", "evidence", "fix"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_prompt_from_a_file_or_stdin(cli, tmp_path, encoding):
    (file := tmp_path / "prompt.txt").write_bytes(QUESTION.encode(encoding))
    assert cli("--simulate", "run", "phone", "-f", file).stdout == f"{ANSWER}\n"
    assert cli("--simulate", "run", "phone", "-f", "-", stdin=file.read_bytes()).stdout == f"{ANSWER}\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "one prompt"),
        (("-p", " \n"), "empty"),
        (("-p", "a", "-f", "-"), "one prompt"),
        (("-p", "x" * 4_000_001), "longer"),
    ],
    ids=["none", "blank", "two", "huge"],
)
def test_a_prompt_that_cannot_be_used(cli, words, message):
    done = cli("--simulate", "run", "phone", *words)
    assert done.exit_code == 2
    assert message in done.stderr


def test_check_fails_a_backend_that_writes_gibberish(cli):
    assert "gives the known answer" in cli("--simulate", "run", "phone", "--check").stderr
    done = cli("--simulate", "run", "headset", "--backend", "vulkan", "--check", "--json")
    assert (done.exit_code, json.loads(done.stdout)["findings"][0]["cause"]) == (1, "garbled-output")


def test_a_prompt_file_in_an_unknown_encoding_is_refused_and_not_mangled(cli):
    done = cli("--simulate", "run", "phone", "-f", "-", stdin="café".encode("latin-1"))
    assert (done.exit_code, "Save it as UTF-8" in done.stderr) == (2, True)
