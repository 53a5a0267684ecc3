"""Every sample is tried against every rule, so that a new rule cannot take another's lines unnoticed."""

import re
import runpy
import string
from pathlib import Path

import pytest

from workbench.diagnosis import patterns
from workbench.diagnosis.catalogue import Role, areas, causes, downstream, rules
from workbench.diagnosis.engine import diagnose
from workbench.diagnosis.matcher import matcher, tidy

RULES = [pytest.param(*entry, id=f"{entry[0] and entry[0].id}-{entry[1]}") for entry in rules()]
WRAPPERS = [
    "{}",
    "\x1b[31m{}\x1b[0m\r",
    "11-02 09:14:03.120  4242  4250 E llama-cli: {}",
    "2025-11-02 09:14:03.120  4242-4250  QnnRunner   com.example.app    E  {}",
]


@pytest.mark.parametrize(("cause", "role", "rule"), RULES)
def test_a_rule_wins_its_own_samples(cause, role, rule):
    for sample in rule.samples:
        match = matcher().match(sample)
        assert match, sample
        assert match.rule is rule, f"{sample} went to {match.pattern}"


@pytest.mark.parametrize(("cause", "role", "rule"), RULES)
def test_each_pattern_has_a_sample_and_a_long_enough_anchor(cause, role, rule):
    for pattern in rule.match:
        assert any(patterns.regex(pattern).search(tidy(sample)) for sample in rule.samples), pattern
        assert min(map(len, patterns.anchors(pattern))) >= 5, pattern


@pytest.mark.parametrize(("cause", "role", "rule"), RULES)
def test_a_sample_alone_raises_its_cause_or_nothing(cause, role, rule):
    expected = [cause.id] if role in (Role.EVIDENCE, Role.SYMPTOM) else []
    whole_line_only = [patterns.regex(pattern) for pattern in rule.match if re.search(r"(?<!\[)\^", pattern)]
    for sample in rule.samples:
        bare = any(regex.search(tidy(sample)) for regex in whole_line_only)
        for wrapper in WRAPPERS[:2] if bare else WRAPPERS:
            line = wrapper.format(sample)
            assert [finding.cause for finding in diagnose(line.encode())] == expected, line


@pytest.mark.parametrize(("cause", "role", "rule"), RULES)
def test_a_rules_wording_uses_only_what_it_captures(cause, role, rule):
    captured = {name for pattern in rule.match for name in patterns.regex(pattern).groupindex}
    used = {name for _, name, _, _ in string.Formatter().parse(f"{rule.title} {rule.fix}") if name}
    assert used <= captured
    assert bool(rule.note) == (role in (Role.HARMLESS, Role.HINT))


def test_ids_are_unique_and_references_resolve():
    assert len(causes()) == sum(len(area.causes) for area in areas())
    for cause in causes().values():
        assert downstream(cause.id) <= causes().keys()
        assert set(cause.candidates) <= causes().keys()
    for _, _, rule in rules():
        assert set(rule.candidates or ()) <= causes().keys()
        assert set(rule.explains or ()) <= causes().keys()


def test_undecided_findings_name_the_check_that_decides():
    for cause, _, rule in rules():
        if cause and (rule.candidates or cause.candidates):
            assert rule.check or cause.check, cause.id


def test_every_cause_that_the_code_raises_is_in_the_catalogue():
    sources = (Path(__file__).parents[2] / "workbench").rglob("*.py")
    raised = {
        cause
        for path in sources
        for cause in re.findall(r'Finding\(\s*(?:cause=)?"([a-z0-9-]+)"', path.read_text("utf-8"))
    }
    assert raised <= causes().keys()


@pytest.mark.parametrize(
    ("pattern", "anchors"),
    [
        ("cannot open {library}, errno", ["cannot open "]),
        (r"(?:a.*b|c) then\. more", [" then. more"]),
        ("colou?r of [a-z)]+ it", ["r of "]),
        ('say "{word}" not found', [" not found"]),
        (r"ab\d{2,30}cde", ["cde"]),
        ("(?:big|small) (?:red )?dog", ["big red dog", "big dog", "small red dog", "small dog"]),
        ("(?:big|small) but long enough alone", [" but long enough alone"]),
    ],
)
def test_an_anchor_is_in_every_match(pattern, anchors):
    assert patterns.anchors(pattern) == anchors


@pytest.mark.parametrize(
    ("anchor", "kept"),
    [("qnn_open failed for ", "qnn_open"), ("graph prepare failed", "graph prep"), (" not found", " not found")],
)
def test_an_anchor_loses_a_common_ending_only_if_it_stays_rare(anchor, kept):
    assert patterns.without_common_ending(anchor) == kept


def test_top_level_alternatives_are_refused():
    with pytest.raises(ValueError, match="separate patterns"):
        patterns.anchors("one thing|another")


def test_the_page_of_causes_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs/make_causes.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run: python docs/make_causes.py"
