import json

import pytest

from workbench.diagnosis.catalogue import causes


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("0x80000406,", "AEE_EUNABLETOLOAD"),
        ("-2147482611", "AEE_EBADSTATE"),
        ("1008", "skel-load-failed"),
        ("DSP_CRASH", "--skel"),
    ],
)
def test_explains_codes_and_causes(cli, word, expected):
    result = cli("explain", word)
    assert result.exit_code == 0
    assert expected in result.stdout


def test_json_has_every_form(cli):
    (code,) = json.loads(cli("explain", "-2147482618", "--json").stdout)["codes"]
    assert (code["forms"], code["on_dsp"]) == (["0x80000406", "2147484678", "-2147482618"], True)


def test_lists_every_cause(cli):
    assert causes().keys() <= set(cli("explain").stdout.split())


@pytest.mark.parametrize(("word", "advice"), [("dsp-crush", "Did you mean dsp-crash?"), ("0x12345", "diagnose")])
def test_an_unknown_word_is_bad_input(cli, word, advice):
    result = cli("explain", word)
    assert result.exit_code == 2
    assert advice in result.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fp8", "hvx-fp8-unavailable"),
        ("output is Gibberish", "garbled-output"),
        ("vtcm", "vtcm-too-large"),
        ("ggml-hex: dspqueue_read failed: 0x72", "dsp-crash"),
    ],
)
def test_words_or_a_line_find_a_cause(cli, words, cause):
    assert json.loads(cli("explain", "--json", *words.split()).stdout)["causes"][0]["id"] == cause
