import json
import os
import subprocess
import sys
from pathlib import Path

import click
import pytest

from workbench.cli.main import COMMANDS, workbench

NAMES = [name for section in COMMANDS.values() for name in section]


@pytest.mark.parametrize("name", NAMES)
def test_every_command_has_help(cli, name):
    assert cli(name, "--help").stdout.startswith(f"Usage: workbench {name}")


@pytest.mark.parametrize("words", [["--help"], ["explain", "1008"], ["diagnose", os.devnull]])
def test_light_commands_import_neither_textual_nor_adbutils(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "workbench", *words], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"textual", "adbutils"}


def test_a_mistyped_command_gets_the_nearest(cli):
    result = cli("docter")
    assert result.exit_code == 2
    assert "Did you mean doctor?" in result.stderr


def test_an_error_is_json_too_when_json_was_asked_for(cli):
    result = cli("run", "--model", "hf:m", "-p", "hi", "--json")
    assert result.exit_code == 2
    assert json.loads(result.stdout)["error"]["title"] == "hf:m names no model"


@pytest.fixture
def parsed(monkeypatch, cli):
    """The setup that a command line gives."""
    Path("workbench.toml").write_text('[setups.demo]\nruntime="r"\nmodel="m"\nargs=["-a"]\nenv={A="1"}\nthreads=2\n')
    setups = []
    monkeypatch.setattr("workbench.cli.present.open_app", lambda _, presenting: setups.append(presenting))
    return lambda *words: cli("present", *words).exit_code or setups.pop()


def test_flags_add_to_a_saved_setup(parsed):
    setup = parsed("Demo", "--env", "B=x=y", "--threads", "3", "--backend", "CPU", "--", "-b", "--threads")
    assert (setup.name, setup.env, setup.threads, setup.backend) == ("demo", {"A": "1", "B": "x=y"}, 3, "cpu")
    assert setup.args == ("-a", "-b", "--threads")


def test_words_after_the_dashes_are_never_a_name(parsed):
    assert parsed("--runtime", "r", "--model", "m", "--", "demo").args == ("demo",)


@pytest.mark.parametrize("words", [("dem",), ("demo", "extra"), ("demo", "--env", "B"), ("demo", "--top-p", "2")])
def test_bad_setups_are_bad_usage(parsed, words):
    assert parsed(*words) == 2


@pytest.mark.parametrize(("typed", "offered"), [("doc", "doctor"), ("run de", "demo"), ("run --backend v", "vulkan")])
def test_shell_completion(parsed, typed, offered):
    words = {"COMP_WORDS": f"workbench {typed}", "COMP_CWORD": str(len(typed.split()))}
    environment = os.environ | words | {"_WORKBENCH_COMPLETE": "bash_complete"}
    done = subprocess.run([sys.executable, "-m", "workbench"], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [f"plain,{offered}"]


@pytest.mark.parametrize("name", NAMES)
def test_no_command_drops_a_repeated_flag(cli, name):
    command = workbench.get_command(None, name)
    for option in command.params:
        if isinstance(option, click.Option) and not (option.is_flag or option.multiple):
            result = cli(name, option.opts[0], "1", option.opts[-1], "2")
            assert (result.exit_code, "is given more than once" in result.stderr) == (2, True), option.name


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["-P", "1", "-P", "2", "devices"], "-P is given more than once"),
        (["-P", "1", "devices", "-P", "2"], "-P is given more than once"),
        (["run", "--env", "A=1", "--env", "A=2"], "A two values"),
        (["run", "--model", ""], "--model is empty"),
        (["-s", "phone", "explain", "1008"], "-s has no effect"),
        (["--simulate", "-s", "absent", "devices", "-s", "simulated-phone"], "absent is not attached"),
    ],
)
def test_no_flag_is_ignored_in_silence(cli, words, complaint):
    assert complaint in cli(*words).stderr


def test_flags_after_the_dashes_may_repeat(parsed):
    assert parsed("demo", "--seed", "1", "--seed", "1", "--", "--seed", "2").args == ("-a", "--seed", "2")


def test_help_lists_a_commands_own_options_before_the_shared_ones(cli):
    text = cli("run", "--help").stdout
    places = [text.index(word) for word in ("\nOptions:", "--prompt", "\nSetup:", "--model", "\nDevice:", "--serial")]
    assert places == sorted(places)
    assert "<=" not in text
