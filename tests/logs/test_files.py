import bz2
import codecs
import gzip
import json
import lzma
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.errors import BadInput
from workbench.logs import files, lines
from workbench.logs.formats import parse

CLEAN = "03-14 09:26:53.589   812   815 E QnnDsp  : 模型 failed\n\nsecond line\n"


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "log").write_bytes(data.encode() if isinstance(data, str) else data)
        return b"".join(files.read_chunks(tmp_path / "log")).decode()

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.rstrip("\n"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r\n").removesuffix("\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("E Q", "\x1b[38;5;196mE\x1b[0m Q"),
        CLEAN + "\0" * 4000,
        CLEAN.replace(" ", "\xa0"),
        CLEAN.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + CLEAN.replace("\n", "\r\n").encode("utf-16-le"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        gzip.compress(CLEAN.encode("utf-16"), mtime=0),
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
    ],
    ids=lambda _: "",
)
def test_however_it_was_saved_it_reads_the_same(read, saved):
    assert read(saved) == CLEAN


def test_an_empty_file_has_no_lines(read):
    assert read("") == ""


def test_long_format_names_the_tag_on_each_line_and_keeps_numbers(read):
    text = read("title\n[ 03-14 09:26:53.589   812:  815 E/QnnDsp   ]\nfirst\nsecond\n\n")
    assert [(r.tag, r.pid, r.message) for r in map(parse, text.splitlines())] == [
        ("", None, "title"),
        ("", None, ""),
        ("QnnDsp", 812, "first"),
        ("QnnDsp", 812, "second"),
        ("", None, ""),
    ]


def test_a_studio_paste_fills_in_what_it_left_out(read):
    start = "2025-03-14 09:26:53.589   812-815   "
    text = read(f"{start}{'QnnDsp':24}{'com.a':37}E  one\n{' ' * 100}two\n{start}{'':24}{'com.a':37}W  three\n")
    assert [(r.tag, r.package, r.level, r.message) for r in map(parse, text.splitlines())] == [
        ("QnnDsp", "com.a", "E", "one"),
        ("QnnDsp", "com.a", "E", "two"),
        ("QnnDsp", "com.a", "W", "three"),
    ]


def export(seconds=86_400):
    header = {"logLevel": "ASSERT", "pid": 8, "tid": 9, "applicationId": "com.a", "tag": "libc"}
    header["timestamp"] = {"seconds": seconds, "nanos": 5_000_000}
    return json.dumps({"metadata": {"device": {}}, "logcatMessages": [{"header": header, "message": "a\nb"}]}, indent=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_studio_export_becomes_lines(read, encoding):
    records = list(map(parse, read(export().encode(encoding)).splitlines()))
    assert records == [(text, "1970-01-02 00:00:00.005", 8, 9, "F", "libc", "com.a") for text in "ab"]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (export()[:-20], "not a whole Android Studio export"),
        (export(seconds=10**17), "not a whole Android Studio export"),
        (gzip.compress(CLEAN.encode() * 999)[:-12], "damaged or cut short"),
        (random.Random(0).randbytes(100_000), "not text"),
    ],
    ids=["cut export", "absurd time", "cut gzip", "junk"],
)
def test_what_cannot_be_read_is_refused_with_the_reason(read, data, complaint):
    with pytest.raises(BadInput, match=complaint):
        read(data)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    for path in (tmp_path / "none", tmp_path):
        with pytest.raises(BadInput, match="Cannot read"):
            list(files.read_chunks(path))


@pytest.mark.parametrize("bomb", [b"x" * 9_000_000, b"\n" * 20_000], ids=["bytes", "lines"])
def test_a_bomb_is_refused_at_the_limit(read, monkeypatch, bomb):
    monkeypatch.setattr(files, "FREE_EXPANSION", 1_000_000)
    assert len(read(gzip.compress(b"x\n" * 9000))) == 18_000
    with pytest.raises(BadInput, match="unpacks to far more"):
        read(gzip.compress(bomb))


def test_a_huge_line_is_continued_and_nothing_is_lost(read):
    line = "aé模" * 300_000
    parts = read(line).splitlines()
    assert "".join(parts) == line
    assert max(len(part.encode()) for part in parts) <= lines.LINE_LIMIT


@given(st.lists(st.sampled_from([b"\r", b"\n", b"a", b"\0", b"\x1b[", b"31m", b"\xe6", b"\xa8\xa1", b"\xff"])))
def test_where_the_pieces_are_cut_makes_no_difference(pieces):
    piecemeal = list(lines.chunks([b"start", *pieces]))
    assert b"".join(piecemeal) == b"".join(lines.chunks([b"start" + b"".join(pieces)]))
    assert all(chunk.decode().endswith("\n") and b"\r" not in chunk for chunk in piecemeal)
