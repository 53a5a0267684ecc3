import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.logs import word_search
from workbench.logs.word_search import WordSearch

SEARCH = WordSearch(["qnn", "Context create failed", "a.b"])
PIECES = ["QNN", "qn", "n", "context create", " failed", "a.b", "axb", "模", "\n", "\n", " " * 300]


def lines_found(chunk):
    return [line for start, end in SEARCH.stretches(chunk) for line in chunk[start:end].splitlines()]


@pytest.mark.skipif(not word_search.HAS_HYPERSCAN, reason="Hyperscan has no wheel for this host")
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_both_libraries_find_the_same_lines(text):
    chunk = f"{text}\n".encode()
    expected = [
        line for line in chunk.splitlines() if any(w in line.lower() for w in (b"qnn", b"context crea", b"a.b"))
    ]
    assert lines_found(chunk) == expected
    assert lines_found(chunk + b"-" * 70_000 + b"\n") == expected


def test_a_chunk_in_which_every_line_has_a_word_is_one_stretch():
    assert SEARCH.stretches(b"qnn\n" * 20_000) == [(0, 80_000)]
