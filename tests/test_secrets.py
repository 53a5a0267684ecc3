"""A one-off value reaches the program, and nothing that is printed or stored."""

import json
from pathlib import Path

import pytest

from workbench.secrets import drop_arguments, mark_arguments, shown_argument

SECRET = "hunter2hunter2"


@pytest.mark.parametrize("word", ["-t", "-Cr", "--no-mmap", "4", "0.8", "q8_0", "HTP0,HTP1", "--flash-attn=on"])
def test_flags_and_settings_are_harmless(word):
    assert shown_argument(word) == word


@pytest.mark.parametrize("word", ["hf_abcdef", "-aB3dE5fG7h", "c2VjcmV0", "c2VjcmV0MQ==", "1234567", '{"k":"v"}'])
def test_all_else_is_hidden(word):
    assert shown_argument(word) == "…"


def test_a_dropped_value_takes_its_flag_with_it():
    words = mark_arguments(["--no-mmap", f"--key={SECRET}", "--api-key", SECRET, "-t", "4"])
    assert drop_arguments(words) == ("--no-mmap", "-t", "4")


@pytest.mark.parametrize(
    "command",
    [
        "run -v -p Hello",
        "run --json -p Hello",
        "doctor -v",
        "doctor --json",
        "stage --dry-run",
        "stage --json",
        "bench --json",
        "bringup --json",
        "bringup --fix",
        "report",
    ],
)
@pytest.mark.parametrize("setup", ["phone", "sa8295-first-try"])
def test_no_command_prints_or_stores_a_one_off_value(cli, own_home, command, setup):
    result = cli("--simulate", *command.split(), setup, "--env", f"DB_PWD={SECRET}", "--", "--anything", SECRET)
    assert result.exit_code in (0, 1), result.stderr
    assert SECRET not in result.stdout + result.stderr
    assert not [path for path in own_home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_the_program_gets_the_value_and_run_sh_has_only_saved_ones(rig, cli, llama_package, smol_model):
    board = rig("linux-board", mounts=(llama_package, smol_model))
    Path("workbench.toml").write_text(
        f'[setups.smol]\nruntime = "device:{llama_package}"\nmodel = "device:{smol_model}"\nenv.KEPT = "my-own-value"\n'
    )
    grammar = f'root ::= "{SECRET}"'
    one_off = ("--env", f"HF_TOKEN={SECRET}", "--", "--grammar", grammar)
    result = cli("run", "smol", "-p", "Hi", "--threads", 1, "--json", *one_off)
    record = json.loads(result.stdout)
    assert record["text"].strip() == SECRET
    script = next(board.tmp().rglob("run.sh")).read_text()
    assert SECRET not in script + record["command"] + "".join(board.devices[0].journal)
    assert "KEPT=my-own-value" in script and "--grammar" not in script
