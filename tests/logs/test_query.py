import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.errors import BadInput
from workbench.logs.block import Block
from workbench.logs.formats import Record, parse
from workbench.logs.query import completed, parse_query, quoted

TIME = "03-14 09:26:53.589"
LINES = {
    "a": f"{TIME}   812   815 E QnnDsp  : Failed to load skel, error: -2147482611",
    "b": f"{TIME}   812   812 W QnnDspX : slow open() of 模型",
    "c": f"{TIME}    81    81 I chatty  : qnndsp expire 3 lines",
    "d": f"{TIME}   900   900 V ./my app: skel",
    "e": f"2025-{TIME}   700-701   libc                    com.example.chat                     A  Fatal signal 11",
    "f": "[ERROR] skel missing",
    "g": f"{TIME}     0     0 I run     : loaded",
}


def selected(query, lines=LINES):
    block = Block("".join(f"{line}\n" for line in lines.values()).encode(), first=0)
    return "".join(list(lines)[number] for number in block.numbers(parse_query(query).select(block)))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "abcdefg"),
        ("QNNDSP", "abc"),
        ("skel failed", "a"),
        ('"load skel"', "a"),
        ("'skel load'", ""),
        ("skel -failed", "df"),
        ("-2147482611", "a"),
        ("模型", "b"),
        ("open()", "b"),
        ("tag:qnn", "ab"),
        ("TAG: qnn", "ab"),
        ("tag=:qnndsp", "a"),
        ("tag~:^(chatty|libc)$", "ce"),
        ("-tag:qnn -tag:chatty", "defg"),
        ("tag:chatty tag:libc", "ce"),
        ("tag:chatty & tag:libc", ""),
        ("tag:qnn level:error", "a"),
        (r"tag:my\ app", "d"),
        ('tag=:"./my app"', "d"),
        ("message:qnndsp", "c"),
        ("message=:skel", "d"),
        ("message~:^(f|s)", "abde"),
        ("message~:^skel|11$", "ade"),
        ("message~:skel$", "d"),
        ("-message~:sk.l", "bceg"),
        (r"line~:\d{10}", "a"),
        (r"line~:lines\s+03", ""),
        (r"message~:expire[^x]*skel", ""),
        ("package:example", "e"),
        ("package:mine", "g"),
        ("pid:81", "c"),
        ("level:warn", "abef"),
        ("level:E", "aef"),
        ("level:verbose", "abcdefg"),
        ("is:warn", "b"),
        ("is:crash", "e"),
        ("name:mine pid:900", "d"),
        ("pid:81 | pid:812 & level:error", "ac"),
        ("(pid:81|pid:812) & level:error", "a"),
        ("skel pid:900 OR pid:81", "d"),
        ("tag:", "abcdefg"),
        (") of", "b"),
        ("(tag:qnn", ""),
    ],
)
def test_a_query_selects(query, expected):
    assert selected(query) == expected


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("level:eror", "no level eror"),
        ("pid:abc", "takes a number"),
        ("is:nothing", "no is:nothing"),
        ("age:5m", "not supported"),
        ("line~:[a", "regular expression"),
        (r"line~:(a)\1", "regular expression"),
        ("line~:((a{30}){30}){30}", "invalid repetition size"),
        ("x" * 501, "at most 500"),
    ],
)
def test_a_wrong_value_is_named(query, complaint):
    with pytest.raises(BadInput, match=complaint):
        parse_query(query)


@pytest.mark.timeout(20)
def test_a_regex_that_would_backtrack_finishes():
    assert selected("message~:^(a+)+$", {"x": "a" * 16_000 + "!", "y": "a" * 50}) == "y"


def test_matches_are_highlighted_by_character():
    (pattern,) = parse_query("tag:x -y message~:s.el+").highlights
    assert list(pattern.spans("模型 SKELL")) == [(3, 8)]


def test_a_key_is_completed():
    assert completed("skel -ta") == "skel -tag:"
    assert completed("level:w") == "level:warn"
    assert completed("skel") is None


FRAGMENTS = [*"()&|-\"'\\ :~=^$[]{}*+?.\0é\ud800", "tag:", "level:", "message~:", "line~:", "is:", "pid:", "e", "12"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_any_query_selects_lines_or_is_refused(query):
    with suppress(BadInput):
        assert set(selected(query)) <= set(LINES)


WORDS = st.text('ab: /E\\"', min_size=1, max_size=6)
SOME_LINES = st.lists(
    st.builds(Record, WORDS, st.just(TIME), st.just(1), st.just(2), st.just("E"), WORDS).map(Record.threadtime) | WORDS,
    min_size=1,
    max_size=8,
)


@given(SOME_LINES, st.sampled_from(["tag", "message"]), st.sampled_from(["", "="]), WORDS)
def test_the_fast_paths_agree_with_the_parser(lines, key, relation, value):
    test = re.fullmatch if relation else re.search
    named = dict(zip("abcdefgh", lines, strict=False))
    expected = "".join(name for name, line in named.items() if test(re.escape(value), getattr(parse(line), key), re.I))
    assert selected(f"{key}{relation}:{quoted(value)}", named) == expected
