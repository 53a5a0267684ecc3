from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.planning.plans import write
from workbench.errors import BadInput
from workbench.planning import named_files
from workbench.planning.named_files import find_named_files


def test_each_form_of_argument(tmp_path):
    for name in ("a.bin", "sub/b.bin", "lib/c.json", "x/libop.so", "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"):
        write(tmp_path / name, 5)
    words = ["--in=./a.bin,sub/b.bin", "x/libop.so:Provider", "libQnnCpu.so", "m-00001-of-00002.gguf", "new.bin"]
    named = find_named_files([*words, "lib/c.json", str(tmp_path / "a.bin")], tmp_path)
    assert named.arguments[:5] == ("--in=a.bin,sub/b.bin", "lib/libop.so:Provider", *words[2:])
    assert all(path.startswith("inputs/") for path in named.arguments[5:])
    assert set(named.data) == {"a.bin", "sub/b.bin", words[3], "m-00002-of-00002.gguf", *named.arguments[5:]}
    assert {name: bool(file) for name, file in named.libraries.items()} == {"libop.so": True, "libQnnCpu.so": False}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_names_files_and_a_prompt_does_not(tmp_path, encoding):
    for name in ("0.raw", "1.raw", "secret.json"):
        write(tmp_path / name, 5)
    (tmp_path / "list.txt").write_text("#out\r\nx:=0.raw y:=1.raw\r\n", encoding)
    (tmp_path / "prompt.txt").write_text("What is in secret.json", encoding)
    named = find_named_files(["list.txt", "prompt.txt", "What is in secret.json"], tmp_path)
    assert set(named.data) == {"list.txt", "0.raw", "1.raw", "prompt.txt"}


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(named_files, "MOST_FILES", 2)
    with pytest.raises(BadInput, match="more than 2 files"):
        find_named_files([write(tmp_path / f"{number}.raw", 1).name for number in range(3)], tmp_path)


PIECES = st.lists(st.sampled_from(["a.json", "../", "/", "=", ",", ":", "l.so", '"', "\\", "\0", "é", ".", "\n"]))


@given(PIECES.map("".join), PIECES.map("".join))
def test_nothing_is_placed_outside_the_folder(tmp_path_factory, argument, config):
    cwd = tmp_path_factory.getbasetemp() / "named/cwd"
    for folder in (cwd, cwd.parent):
        write(folder / "a.json", 0).write_text(config, "utf-8")
    named = find_named_files([argument, "a.json"], cwd)
    assert all(".." not in Path(path).parts and not path.startswith("/") for path in named.data)
    assert "a.json" in argument or named.arguments[0] == argument


def test_a_name_that_json_escapes_is_found(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/modèle.bin").write_bytes(b"1")
    (tmp_path / "config.json").write_text(r'{"odd": "\q", "model": "data\/mod\u00e8le.bin",}')
    assert list(find_named_files(["config.json"], tmp_path).data) == ["config.json", "data/modèle.bin"]
