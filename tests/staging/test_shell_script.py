import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.staging.shell_script import read_script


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
        ("A=1 \\\n  ADSP_LIBRARY_PATH=/a \\\n  ./run", "/a"),
        ('D=/d\nexport ADSP_LIBRARY_PATH="${D}/lib;$D"', "/d/lib;/d"),
        ('D="$(cd "$(dirname "$0")" && pwd)"; cd /; ADSP_LIBRARY_PATH=$D/lib', "/here/lib"),
        ('D=$(dirname "$(realpath "$0")"); ADSP_LIBRARY_PATH=$D/lib', "/here/lib"),
        ("D=$(cd $(dirname $0)/.. && pwd); ADSP_LIBRARY_PATH=$D/lib", None),
        ("cd bin && ADSP_LIBRARY_PATH=$PWD ./run", "/here/bin"),
        ("ADSP_LIBRARY_PATH=/a\nunset ADSP_LIBRARY_PATH", None),
        ('echo "ADSP_LIBRARY_PATH=/a"', None),
        pytest.param("A=aa\n" + "A=$A$A\n" * 99 + "ADSP_LIBRARY_PATH=$A", None, id="doubling"),
    ],
)
def test_plain_assignments_are_read_as_a_shell_would(script, value):
    assert read_script(script, "/here").search_paths.get("ADSP_LIBRARY_PATH") == value


@given(noise=st.text(), value=st.text(st.characters(min_codepoint=32, max_codepoint=126, exclude_characters="$`")))
def test_a_quoted_value_survives_whatever_comes_before_it(noise, value):
    script = f"{noise}\nexport LD_LIBRARY_PATH={shlex.quote(value)}"
    assert read_script(script, "/here").search_paths["LD_LIBRARY_PATH"] == value


@pytest.mark.parametrize(
    ("script", "cwd"),
    [("./run", "/here"), ("cd bin || exit", "/here/bin"), ("cd /a; cd ../b", "/b"), ("cd $1; cd ..", None)],
)
def test_the_working_folder_is_followed(script, cwd):
    assert read_script(script, "/here").cwd == cwd


def test_a_flags_value_is_known_only_if_it_is_spelt_out():
    script = read_script("D=HTP0\n./run --device $D \\\n --lib-folder $1", "/here")
    assert (script.option("-dev", "--device"), script.option("--lib-folder")) == ("HTP0", None)
