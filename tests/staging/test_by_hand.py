import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.staging.by_hand import search_paths_in


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ('export ADSP_LIBRARY_PATH="$PWD/lib;/vendor/dsp"\r\n', "/here/lib;/vendor/dsp"),
        ("ADSP_LIBRARY_PATH=$(pwd)/lib ./run", "/here/lib"),
        ("exec env 'ADSP_LIBRARY_PATH=/a;/b' ./run", "/a;/b"),
        ("export ADSP_LIBRARY_PATH=/a;/b", "/a"),
        ('ADSP_LIBRARY_PATH=/a\nADSP_LIBRARY_PATH="/b;$ADSP_LIBRARY_PATH"', "/b;/a"),
        ("ADSP_LIBRARY_PATH=/a\nADSP_LIBRARY_PATH=$SDK/lib", None),
        ("# ADSP_LIBRARY_PATH=/a", None),
        ("CADSP_LIBRARY_PATH=/a", None),
    ],
)
def test_plain_assignments_are_read_as_a_shell_would(script, value):
    assert search_paths_in(script, "/here").get("ADSP_LIBRARY_PATH") == value


@given(noise=st.text(), value=st.text(st.characters(min_codepoint=32, max_codepoint=126, exclude_characters="$`")))
def test_a_quoted_value_survives_whatever_comes_before_it(noise, value):
    script = f"{noise}\nexport LD_LIBRARY_PATH={shlex.quote(value)}"
    assert search_paths_in(script, "/here")["LD_LIBRARY_PATH"] == value
