"""Saving changes only what the user changed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from workbench.errors import BadInput
from workbench.session import Session
from workbench.setups.fields import read_fields
from workbench.setups.setup import Backend, Setup

SAVED = """\
[setups.demo]
runtime = "$PKG"  # built nightly
model = "m.gguf"
libs = [
    "$QNN_SDK_ROOT",  # each of us has their own
]
threads = 2  # the big cores

[setups.demo.env]
A = 1  # why
"""


@pytest.fixture
def file(own_home, monkeypatch):
    monkeypatch.setenv("QNN_SDK_ROOT", "/opt/sdk")
    monkeypatch.setenv("PKG", "/opt/pkg")
    path = own_home / "workbench.toml"
    path.write_text(SAVED)
    return path


def test_keys_added_since_the_setup_was_opened_stay(file):
    session = Session()
    opened = session.setup("demo")
    edited = SAVED.replace("threads =", "context = 512\nthreads =").replace("m.gguf", "n.gguf") + 'B = "2"\n'
    file.write_text(edited)
    assert session.setups.all()["demo"].context == 512  # Listing the setups does not count as opening one.
    saved = session.setups.save(replace(opened, threads=6, env={"A": "1", "C": "3"}))
    assert file.read_text() == edited.replace("threads = 2", "threads = 6") + 'C = "3"\n'
    assert saved == Session().setup("demo")


def test_a_change_back_to_an_earlier_value_is_saved(file):
    session = Session()
    saved = session.setups.save(replace(session.setup("demo"), threads=6))
    session.setups.save(replace(saved, threads=2))
    assert file.read_text() == SAVED


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_adding_an_sdk_keeps_variables_and_comments(file, newline):
    file.write_text(SAVED, newline=newline)
    session = Session()
    opened = session.setup("demo")
    session.setups.save(replace(opened, libs=(file.parent / "tools", *opened.libs)))
    assert file.read_bytes() == SAVED.replace("= [\n", '= [\n    "tools",\n').replace("\n", newline).encode()


def test_a_copy_under_another_name_keeps_variables(file):
    session = Session()
    session.setups.save(replace(session.setup("demo"), name="copy"))
    assert file.read_text().startswith(SAVED)
    assert "/opt" not in file.read_text()


def test_a_file_in_a_code_page_is_refused_and_left_alone(file):
    file.write_bytes(data := ("# café\n" + SAVED).encode("cp1252"))
    with pytest.raises(BadInput) as error:
        Session().setups.save(Setup(name="new", model=Path("/m.gguf")))
    assert "save it as UTF-8" in error.value.remedy
    assert file.read_bytes() == data


def with_one_offs(setup, **changes):
    given = read_fields({"env": {"HF_TOKEN": "hf_abc", "B": "1"}, "args": ["--api-key", "k3y!", "-fa"]}, Path.cwd())
    return replace(setup, env={**setup.env, **given["env"]}, args=given["args"], **changes)


def test_tuning_saves_only_what_it_tuned(file):
    session = Session()
    named = session.setups.named_for_tuning(with_one_offs(session.setup("demo")))
    file.write_text(edited := SAVED.replace("threads =", "context = 512\nthreads ="))
    session.setups.save_tuned(replace(named, threads=4), "demo")
    assert file.read_text() == edited.replace("threads = 2", "threads = 4")


@pytest.mark.parametrize(("origin", "env"), [("demo", {"A": "1"}), (None, {})])
def test_a_setup_that_tuning_makes_has_no_one_off_values(file, origin, env):
    session = Session()
    named = session.setups.named_for_tuning(with_one_offs(session.setup("demo"), name=origin, context=128))
    saved = session.setups.save_tuned(replace(named, backend=Backend.CPU), origin)
    assert (saved.env, saved.args, saved.context, saved.backend) == (env, (), 128, "cpu")
    assert file.read_text().startswith(SAVED)


def test_a_possible_secret_is_saved_only_on_request(file):
    session = Session()
    setup = with_one_offs(session.setup("demo"))
    session.setups.save(setup)
    assert "hf_abc" not in file.read_text() and "k3y!" not in file.read_text()
    assert session.setups.save(setup, with_secrets=True).env["HF_TOKEN"] == "hf_abc"


def test_saves_at_the_same_time_lose_nothing(file):
    sessions = [Session() for _ in range(8)]
    opened = [session.setup("demo") for session in sessions]

    def add(number):
        setup = opened[number]
        libs = (*setup.libs, Path(f"/sdk{number}"))
        sessions[number].setups.save(replace(setup, env={**setup.env, f"V{number}": "1"}, libs=libs))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(8)))
    merged = Session().setup("demo")
    assert (len(merged.env), len(merged.libs)) == (9, 9)
