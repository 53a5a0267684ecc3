from hypothesis import given
from hypothesis import strategies as st

from workbench.device.protocol import Output
from workbench.runtimes.scanner import Scanner, stdout_text, trimmed


@st.composite
def cut_up(draw, whole):
    whole = draw(whole)
    cuts = sorted(draw(st.lists(st.integers(0, len(whole)))))
    return whole, [whole[start:end] for start, end in zip([0, *cuts], [*cuts, len(whole)], strict=True)]


@given(cut_up(st.text("ab[]\n ")))
def test_reading_up_to_a_marker_does_not_depend_on_the_packets(case):
    whole, pieces = case
    scanner = Scanner(pieces)
    before, marker, after = whole.partition("[a]")
    assert "".join(scanner.until("[a]")) == before
    assert "".join(scanner.until()) == marker + after


def test_text_that_cannot_begin_a_marker_is_not_held_back():
    def pieces():
        yield "Paris [e"
        raise AssertionError("waited for more")

    assert next(Scanner(pieces()).until(" [end of text]")) == "Paris"


@given(cut_up(st.text().map(str.encode)))
def test_characters_survive_being_split_between_packets(case):
    whole, pieces = case
    outputs = [Output("stdout", piece) for piece in pieces]
    assert "".join(stdout_text(outputs, False, print)) == whole.decode()


@given(cut_up(st.text("a\r\n中").map(lambda text: text.replace("\n", "\r\n").encode())))
def test_a_terminals_line_ends_are_undone_exactly(case):
    whole, pieces = case
    text = "".join(stdout_text([Output("stdout", piece) for piece in pieces], True, print))
    assert text.replace("\n", "\r\n") == whole.decode()


def test_stderr_comes_as_whole_lines_and_a_cut_character_is_left_out():
    lines = []
    outputs = [Output("stderr", b"one\ntw\xc3"), Output("stdout", b"ok\xe4\xb8"), Output("stderr", b"\xb6\nend")]
    assert "".join(stdout_text(outputs, False, lines.append)) == "ok"
    assert lines == ["one", "twö", "end"]


def test_an_endless_line_is_broken_up():
    lines = list(Scanner(["x" * 4096] * 100).lines())
    assert "".join(lines) == "x" * 409_600
    assert max(map(len, lines)) < 70_000


@given(cut_up(st.text("a \n")))
def test_only_the_final_white_space_is_trimmed(case):
    whole, pieces = case
    assert "".join(trimmed(pieces)) == whole.rstrip()
