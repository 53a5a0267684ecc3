"""Every sample is tried against every rule, so that a new rule cannot take another's lines unnoticed."""

import re
import runpy
import string
from pathlib import Path

import pytest

from workbench.diagnosis import advice, patterns
from workbench.diagnosis.catalogue import Role, areas, causes, downstream, rules
from workbench.diagnosis.context import RUNTIMES, Setting
from workbench.diagnosis.engine import diagnose
from workbench.diagnosis.matcher import matcher, tidy
from workbench.diagnosis.operations import operations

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


@pytest.mark.parametrize("operation", operations(), ids=lambda operation: operation.name)
def test_an_operations_samples_give_their_causes(operation):
    assert {*operation.family, *operation.otherwise} <= causes().keys()
    for cause, samples in operation.samples.items():
        for sample in samples:
            assert matcher().match(sample).failure.operation is operation, sample
            for line in (wrapper.format(sample) for wrapper in WRAPPERS):
                (finding,) = diagnose(line.encode())
                assert finding.cause == cause, line
                assert finding.check or not finding.candidates, line


def test_advice_is_for_known_topics_settings_and_runtimes():
    named = {rule.advice for _, _, rule in rules() if rule.advice}
    assert named <= advice.topics().keys() <= named | causes().keys()
    assert {key for texts in advice.topics().values() for key in texts} <= {*Setting, *RUNTIMES}


def test_no_advice_adds_the_vendors_folder_to_the_path_except_for_termuxs_opencl():
    texts = [cause.fix for cause in causes().values()] + [rule.fix or "" for _, _, rule in rules()]
    texts += [text for topic in advice.topics() for text in advice.all_advice(topic)]
    (adds,) = [text for text in texts if "/vendor/lib64" in text and "/vendor/lib64 off" not in text]
    assert adds.startswith("In Termux: ")
    assert "libOpenCL" in adds


def test_a_cause_fix_names_no_runtimes_flags():
    for cause in causes().values():
        if cause.evidence or cause.symptom:
            assert not re.search(r"--device|-ngl|GGML_", cause.fix), cause.id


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


def test_top_level_alternatives_are_refused():
    with pytest.raises(ValueError, match="separate patterns"):
        patterns.anchors("one thing|another")


def test_the_page_of_causes_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs/make_causes.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run: python docs/make_causes.py"
