import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.logs.formats import LEVELS, Record, parse

TIME = "03-14 09:26:53.589"
STUDIO_TIME = f"2025-{TIME}"
WHOLE = Record("open: failed", TIME, 812, 815, "E", "QnnDsp")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{TIME}   812   815 E QnnDsp  : open: failed", WHOLE),
        (f"{TIME} shell   812   815 E QnnDsp  : open: failed", WHOLE),
        (f"{TIME} 10234   812   815 E QnnDsp  : open: failed", WHOLE),
        (f"{TIME}123 +0900   812   815 E QnnDsp  : open: failed", WHOLE._replace(time=f"{TIME}123 +0900")),
        ("         1710408413.589   812   815 E QnnDsp  : open: failed", WHOLE._replace(time="1710408413.589")),
        (f"{TIME}   812   815 E a::b /c d: open: failed", WHOLE._replace(tag="a::b /c d")),
        (f"{TIME}   812   815 E QnnDsp  :", WHOLE._replace(message="")),
        (f"{TIME} E/QnnDsp  (  812): open: failed", WHOLE._replace(tid=None)),
        ("E/QnnDsp  (shell:  812): open: failed", WHOLE._replace(time="", tid=None)),
        ("E/QnnDsp  : open: failed", WHOLE._replace(time="", pid=None, tid=None)),
        ("E(  812) open: failed  (QnnDsp)", WHOLE._replace(time="", tid=None)),
        ("E(  812:  815) open: failed", WHOLE._replace(time="", tag="")),
        ("E( root:  812:  815) open: failed", WHOLE._replace(time="", tag="")),
        (f"[ {TIME}   812:  815 E/QnnDsp   ]", WHOLE._replace(message="")),
        (
            f"{STUDIO_TIME}   812-815   QnnDsp                  com.example.chat                     E  open: failed",
            WHOLE._replace(time=STUDIO_TIME, package="com.example.chat"),
        ),
        (
            f"{STUDIO_TIME}   812-815   [Qnn Delegate]          pid-812                              A  open: failed",
            WHOLE._replace(time=STUDIO_TIME, package="pid-812", tag="[Qnn Delegate]", level="F"),
        ),
        ("QnnDsp                   E  open: failed", WHOLE._replace(time="", pid=None, tid=None)),
        (f"{TIME} 812-815/com.example.chat E/QnnDsp: open: failed", WHOLE._replace(package="com.example.chat")),
        ("[   12.345678][  T93] cdsp: down", Record("cdsp: down", "12.345678", tag="kernel")),
        ("<3>[   12.345678] cdsp: down", Record("cdsp: down", "12.345678", level="E", tag="kernel")),
        ("Mar 14 09:26:53.589123 rb5 chat[812]: hello", Record("hello", "Mar 14 09:26:53.589123", 812, tag="chat")),
    ],
)
def test_each_format_gives_its_fields(line, expected):
    assert parse(line) == expected


@pytest.mark.parametrize(
    ("line", "level"),
    [("[ERROR] no skel", "E"), ("QnnDsp <W> slow", "W"), ("  0.0ms [ INFO  ] ready", "I"), ("load: 3 of 4", "")],
)
def test_bare_output_keeps_its_text_and_states_its_level(line, level):
    assert parse(line) == Record(line, level=level)


@given(
    st.builds(
        Record,
        message=st.text(st.characters(exclude_characters="\n")),
        time=st.just(TIME),
        package=st.just(""),
        pid=st.integers(1, 4_000_000),
        tid=st.integers(1, 4_000_000),
        level=st.sampled_from(LEVELS),
        tag=st.from_regex(r"[!-9;-~]([ -9;-~]{0,30}[!-9;-~])?", fullmatch=True),
    )
)
def test_threadtime_reads_back(record):
    assert parse(record.threadtime()) == record


@given(st.lists(st.sampled_from([TIME, *" :/()[]<>-", "  ", "E", "812", "1.234567", "tag", "é", "٣"])).map("".join))
def test_any_line_parses_and_its_message_is_part_of_it(line):
    record = parse(line)
    assert record.message in line
    assert record.level in LEVELS


def test_a_syslog_tag_may_have_spaces():
    record = parse("Mar  4 09:00:00 desk Some Helper 1.2[94]: assertion x failed")
    assert (record.tag, record.pid, record.message) == ("Some Helper 1.2", 94, "assertion x failed")
