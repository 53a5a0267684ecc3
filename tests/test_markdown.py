"""A model's reply as people read it: its thinking set apart, and its Markdown drawn."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.markdown import LONGEST_BLOCK, MarkdownLines
from workbench.runtimes.events import Reply, split_thinking

SAMPLE = """\
# Plan
Roses are **red**,
violets are `blue`.

1. First

2. Second
   - nested

```python
def f():

    return 1
```
| a | b |
|---|---|
| 1 | 2 |

> quoted
"""


def drawn(*texts, width=60):
    lines = MarkdownLines(width)
    for text in texts:
        lines.update(text)
    return [*lines.finished, *lines.unfinished]


def test_marks_become_styles_and_line_breaks_stay():
    plain = [line.plain for line in drawn(SAMPLE)]
    assert plain[:4] == ["Plan", "", "Roses are red,", "violets are blue."]
    assert "      return 1" in plain
    assert not set("".join(plain)) & set("#*`|")


def test_a_text_that_arrives_letter_by_letter_is_drawn_as_the_whole_is():
    def filled(lines):
        return [line.plain for line in lines if line]

    assert filled(drawn(*(SAMPLE[:end] for end in range(len(SAMPLE) + 1)))) == filled(drawn(SAMPLE))


@pytest.mark.parametrize(
    "text",
    [
        "vector<int> <script>x</script>",
        "[bank](http://evil.test) ![a](b)",
        "[bold]a[/] :smile:",
        "&#x202e; <a:b>",
        "[a]: b",
    ],
)
def test_nothing_is_hidden_or_made_a_link(text):
    (line,) = drawn(text)
    assert line.plain == text
    assert not any(span.style.link for span in line.spans)


def test_a_block_past_the_limit_is_shown_as_it_is():
    assert drawn("**a** " * LONGEST_BLOCK)[0].plain.startswith("**a** **a**")
    assert drawn("|a" * 50 + "|\n" + "|-" * 50 + "|\n" + "|b\n" * 100)[0].plain.startswith("|a|a")


@given(
    st.lists(st.sampled_from(["\n", "\r", "\x1b[2J", "\x9b", "```", "> ", "- ", "1. ", "|", "---", "#", "*", "a", " "]))
)
def test_any_text_is_drawn_within_its_width_and_without_control_codes(pieces):
    for line in drawn("".join(pieces[: len(pieces) // 2]), "".join(pieces), width=12):
        assert line.plain.isprintable()
        assert line.cell_len <= 12


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("<think>\nHm.\n</think>\n\nYes.", Reply("Hm.", "Yes.")),
        ("<think>Hm</thi", Reply("Hm", "")),
        ("<thi", Reply("", "")),
        ("Use a <think> tag.", Reply("", "Use a <think> tag.")),
    ],
)
def test_thinking_is_what_the_reply_starts_with(text, reply):
    assert split_thinking(text) == reply


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</", " ", "\n", "a"])).map("".join))
def test_what_was_shown_of_a_reply_is_never_taken_back(text):
    whole = split_thinking(text)
    for end in range(len(text)):
        early = split_thinking(text[:end])
        assert whole.thinking.startswith(early.thinking)
        assert whole.answer.startswith(early.answer)
