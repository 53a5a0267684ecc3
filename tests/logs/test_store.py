import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.errors import BadInput
from workbench.job import Job
from workbench.logs import store as store_module
from workbench.logs.formats import NOTICE
from workbench.logs.query import EVERYTHING, parse_query
from workbench.logs.store import Store
from workbench.logs.view import View


def numbered(start, end):
    return b"".join(b"line %d %b\n" % (number, b"." * 990) for number in range(start, end))


def filled(count):
    store = Store()
    for start in range(1, count + 1, 100):
        store.append(numbered(start, start + 100))
    return store


def of(*lines):
    store = Store()
    store.append("".join(f"{line}\n" for line in lines).encode())
    return store


def test_old_lines_move_to_disk_and_can_still_be_filtered(monkeypatch):
    monkeypatch.setattr(store_module, "MEMORY_LIMIT", 2_000_000)
    tracemalloc.start()
    store = filled(20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000
    assert store.dropped == 0
    assert b"".join(block.read() for block in store.blocks()) == numbered(1, 20_001)
    assert list(View(store, parse_query('"line 7 "')).catch_up().rows) == [7]


@pytest.mark.parametrize("cause", ["TEXT_LIMIT", "LINE_LIMIT", "no disk"])
def test_lines_that_cannot_be_kept_are_counted(cause, monkeypatch, own_home, tmp_path):
    monkeypatch.setattr(store_module, "MEMORY_LIMIT", 2_000_000)
    if cause == "no disk":
        (own_home / "cache").touch()
    else:
        monkeypatch.setattr(store_module, cause, 3000 if cause == "LINE_LIMIT" else 3_000_000)
    store = filled(1000)
    view = View(store, EVERYTHING).catch_up()
    store.append(numbered(1001, 10_001))

    assert 0 < len(store) <= 3000
    assert store.line(1) == ""
    assert store.line(store.dropped + 1).startswith(f"line {store.dropped + 1} ")
    assert list(view.catch_up().rows) == list(range(store.dropped + 1, 10_001))
    view.save(tmp_path / "saved", Job())
    assert (tmp_path / "saved").read_text().startswith(f"{NOTICE}{store.dropped:,} older lines")


def test_no_filter_hides_a_gap_and_none_shows_a_blank_line():
    store = of("a", "", f"{NOTICE}a gap", "b")
    assert list(View(store, parse_query("-a")).catch_up().rows) == [3, 4]


def test_repeats_fold_whatever_their_time(tmp_path):
    store = of(*(f"03-14 09:26:5{n}.000   812   815 E QnnDsp  : {text}" for n, text in enumerate("xxxyx")))
    view = View(store, EVERYTHING, fold=True).catch_up()
    assert (list(view.rows), view.repeats) == ([1, 4, 5], {1: 3})
    assert view.save(tmp_path / "saved", Job()) == 5


@given(st.lists(st.lists(st.sampled_from("xyyyyz"), min_size=1), min_size=1), st.integers(0, 3), st.booleans())
def test_a_view_that_grew_is_what_grep_would_give(batches, context, fold):
    store = Store()
    view = View(store, parse_query("x"), context=context, fold=fold)
    for batch in batches:
        store.append("".join(f"{line}\n" for line in batch).encode())
        view.catch_up()
    lines = [line for batch in batches for line in batch]
    near = [n for n in range(len(lines)) if "x" in lines[max(0, n - context) : n + context + 1]]
    kept = [n for at, n in enumerate(near) if not (fold and at and lines[near[at - 1]] == lines[n])]
    assert list(view.rows) == [n + 1 for n in kept]
    assert sum(view.repeats.get(row, 1) for row in view.rows) == len(near)


def test_find_stays_in_the_view_and_goes_round():
    view = View(filled(2000), parse_query('-"line 900 "')).catch_up()
    hundreds = parse_query(r'line~:"line (1|9|19)00 "')
    assert [view.find(hundreds, start, Job()) for start in (1, 100, 1900)] == [100, 1900, 100]
    assert [view.find(hundreds, start, Job(), backwards=True) for start in (2001, 1900, 100)] == [1900, 100, 1900]
    assert view.find(parse_query("absent"), 1, Job()) is None


def test_saving_never_replaces_a_file(tmp_path):
    (tmp_path / "mine").write_text("precious")
    with pytest.raises(BadInput, match="Cannot create"):
        View(of("a"), EVERYTHING).catch_up().save(tmp_path / "mine", Job())
    assert (tmp_path / "mine").read_text() == "precious"
