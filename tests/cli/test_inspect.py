import json

import pytest

from tests.artifacts.helpers import BUILD, LFS_POINTER, write, write_zip
from workbench.simulator.builders import context_binary, elf
from workbench.simulator.kit import make_kit

KEYS = ("kind", "machine", "hexagon_arch", "build_id", "needs", "soc_model", "vtcm_mb")


@pytest.fixture
def kit(tmp_path):
    return make_kit(tmp_path / "kit")


def test_json_has_every_key_for_every_kind(cli, kit, tmp_path):
    paths = [
        kit.sdk / "lib/hexagon-v68/unsigned/libQnnHtpV68Skel.so",
        kit / "models/practice-8G3/qnn/practice_0.bin",
        kit / "models/practice-8295",
        kit.gguf,
        write(tmp_path / "pointer.gguf", LFS_POINTER),
        write(tmp_path / "notes", b"words"),
    ]
    result = cli("inspect", "--json", *paths)
    records = json.loads(result.stdout)
    assert result.exit_code == 0
    assert [record["path"] for record in records] == list(map(str, paths))
    assert [tuple(record[key] for key in KEYS) for record in records] == [
        ("elf", "hexagon", "v68", BUILD, ["libc++.so.1", "libc++abi.so.1"], None, None),
        ("context-binary", None, "v75", BUILD, None, 57, 8),
        ("powerserve-model", None, "v68", BUILD, None, 39, 8),
        *((kind, *[None] * 6) for kind in ("gguf", "lfs-pointer", "unknown")),
    ]


def test_one_file_is_shown_in_full_with_its_chip(cli, tmp_path):
    shown = cli("inspect", write(tmp_path / "a.bin", context_binary(arch=75, soc_model=57))).stdout
    assert "QNN context binary · v75 · 8 MB VTCM · SDK 2.47.0" in shown
    assert "SM8650" in shown


def test_a_folder_lists_each_model_once(cli, kit):
    records = json.loads(cli("inspect", "--json", kit / "models").stdout)
    assert (
        sorted(record["kind"] for record in records) == ["genie-bundle"] * 3 + ["gguf"] * 3 + ["powerserve-model"] * 5
    )


def test_an_archive_is_listed_by_folder(cli, tmp_path):
    archive = write_zip(tmp_path / "a.aar", {"jni/arm64-v8a/libc++.so.1": elf("v68", soname="libc++.so.1")})
    assert cli("inspect", archive).stdout.splitlines()[1:3] == [
        "  jni/arm64-v8a/",
        "    libc++.so.1  libc++ · Hexagon v68",
    ]


def test_a_broken_file_comes_with_its_fix(cli, tmp_path):
    shown = cli("inspect", write(tmp_path / "m.gguf", LFS_POINTER)).stdout
    assert "✗ m.gguf is a Git LFS pointer" in shown and "git lfs pull" in shown


def test_names_in_a_file_stay_text(cli, tmp_path):
    shown = cli("inspect", write(tmp_path / "a.so", elf(soname="[red]\x1b]0;title\x07a\nb"))).stdout
    assert "[red]a b" in shown and "title" not in shown


def test_a_path_that_is_not_there_is_bad_input(cli):
    result = cli("inspect", "absent.so")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Cannot open absent.so: No such file" in result.stderr
