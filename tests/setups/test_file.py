from dataclasses import replace
from pathlib import Path

import pytest

from workbench.errors import BadInput
from workbench.setups import file
from workbench.setups.location import OnDevice
from workbench.setups.setup import Backend, Setup

VERSION_1 = """\
version = 1

# The team's demo.
[setups.demo]
runtime = "pkg/llama.cpp"
model = "models/模型 1.gguf"  # from the wiki
backend = "npu"
libs = ["$SDK", "../tools"]
env = { GGML_HEXAGON_VERBOSE = "1" }
args = ["--no-warmup"]
htp_arch = "v68"
draft_model = "device:/data/local/tmp/draft.gguf"
threads = 4
cpu_mask = "0xf0"
context = 2048
max_tokens = 64
temperature = 0.5
top_k = 40
top_p = 0.9
seed = 0
prompts = ["Hello"]
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("SDK", str(tmp_path / "qairt"))
    (tmp_path / file.NAME).write_text(VERSION_1, encoding="utf-8")
    return tmp_path / file.NAME


def test_version_1_opens_whole(path):
    folder = path.parent
    assert file.load(path) == {
        "demo": Setup(
            name="demo",
            runtime=folder / "pkg/llama.cpp",
            model=folder / "models/模型 1.gguf",
            backend=Backend.NPU,
            libs=(folder / "qairt", folder.parent / "tools"),
            env={"GGML_HEXAGON_VERBOSE": "1"},
            args=("--no-warmup",),
            htp_arch="v68",
            draft_model=OnDevice("/data/local/tmp/draft.gguf"),
            threads=4,
            cpu_mask="0xf0",
            context=2048,
            max_tokens=64,
            temperature=0.5,
            top_k=40,
            top_p=0.9,
            seed=0,
            prompts=("Hello",),
        )
    }


@pytest.mark.parametrize(
    "saved",
    [
        VERSION_1.replace("\n", "\r\n").encode(),
        VERSION_1.encode("utf-8-sig"),
        VERSION_1.replace("\n", "\r\n").encode("utf-16"),
        VERSION_1.replace('backend = "npu"', 'Backend = "NPU"').replace("[setups", "[Setups").encode(),
        VERSION_1.replace('htp_arch = "v68"', "htp-arch = 68").replace('"0xf0"', "0xF0").encode(),
        VERSION_1.replace('"pkg/llama.cpp"', r"'pkg\llama.cpp'").replace('= "1"', "= 1").encode(),
        VERSION_1.replace('["Hello"]', '"Hello"').replace("threads = 4", 'threads = "4"').encode(),
    ],
    ids=["crlf", "bom", "utf-16", "case", "numbers", "backslash", "quoting"],
)
def test_a_file_as_people_type_it_reads_the_same(path, saved):
    clean = file.load(path)
    path.write_bytes(saved)
    assert file.load(path) == clean


@pytest.mark.parametrize(
    ("right", "wrong", "title", "remedy"),
    [
        ("threads", "treads", "setups.demo: treads is not a key", "Did you mean threads?"),
        ('"npu"', '"vulcan"', "backend cannot be 'vulcan'", "Did you mean vulkan?"),
        ("[setups.", "[setup.", "setup is not a top-level key", "Did you mean setups?"),
        ("[setups.demo]", "[setups.llama-3.2-1b]", "a dot needs quotes", '[setups."llama-3.2-1b"]'),
        ("threads = 4", "threads = 0", "threads cannot be 0", "from 1"),
        ("threads = 4", 'threads = "four"', "threads cannot be 'four'", "It takes a whole number from 1"),
        ('["--no-warmup"]', "true", "args cannot be True", "It takes a list of words"),
        ("GGML_HEXAGON_VERBOSE", '"A;B"', "env cannot be", "names"),
        ("pkg/llama.cpp", "hf:org/repo", "runtime cannot be", "release:latest"),
        ("version = 1", "version = 2", "format version 2", "Upgrade"),
        ('"npu"', "npu", "line 7", "quotes"),
        ("--no-warmup", r"\u0000", "args holds a NUL", "Remove"),
    ],
)
def test_a_mistake_is_named_and_never_saved_over(path, right, wrong, title, remedy):
    good = file.load(path)["demo"]
    path.write_text(mistaken := VERSION_1.replace(right, wrong), encoding="utf-8")
    with pytest.raises(BadInput) as error:
        file.save(path, good)
    assert title in error.value.title
    assert remedy in error.value.remedy
    assert path.read_text(encoding="utf-8") == mistaken


def test_saving_changes_only_what_changed(path):
    file.save(path, replace(file.load(path)["demo"], threads=6, top_k=None))
    expected = VERSION_1.replace("threads = 4", "threads = 6").replace("top_k = 40\n", "")
    assert path.read_text(encoding="utf-8") == expected


def test_a_new_file_is_portable_and_reads_back(path, tmp_path_factory):
    new = tmp_path_factory.mktemp("project") / file.NAME
    small = Setup(name="a.b", runtime=new.parent / "pkg", model=Path.home() / "m.gguf")
    full = file.load(path)["demo"]
    file.save(new, small)
    assert new.read_text() == 'version = 1\n\n[setups."a.b"]\nruntime = "pkg"\nmodel = "~/m.gguf"\n'
    file.save(new, full)
    assert file.load(new) == {"a.b": small, "demo": full}


def test_the_file_is_found_from_a_subfolder(path):
    assert file.find_file(path.parent / "a" / "b") == path


def test_a_staged_model_is_named_without_its_hash():
    assert Setup(model=OnDevice("/work/store/16f4326ee30b267d-smol.gguf")).model_name == "smol"
    assert Setup(model=OnDevice("/work/16f4326ee30b267d-smol.gguf")).model_name == "16f4326ee30b267d-smol"
