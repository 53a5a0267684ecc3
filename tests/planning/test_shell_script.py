import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.planning.audit.shell_script import read_script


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
    script = f"{noise}\n\nexport LD_LIBRARY_PATH={shlex.quote(value)}"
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


@pytest.mark.parametrize(
    ("script", "value", "cwd"),
    [
        ("cd bin\nLD_LIBRARY_PATH=../lib ./run\ncd ..", "../lib", "/here/bin"),
        ("(cd bin && LD_LIBRARY_PATH=. taskset f0 ./run)", ".", "/here/bin"),
        ("(cd /sdcard; ls)\nexport LD_LIBRARY_PATH=lib; bin/run; chmod +x run", "lib", "/here"),
        ("LD_LIBRARY_PATH=lib\nexport LD_LIBRARY_PATH\nLD_LIBRARY_PATH=/x ./other\n./run", "lib", "/here"),
        ("set -ea; LD_LIBRARY_PATH=lib\nif true; then ./run; fi", "lib", "/here"),
        ("LD_LIBRARY_PATH=lib\n./run", "unset", "/here"),
        ("./run\nexport LD_LIBRARY_PATH=lib", "unset", "/here"),
        (". ./env.sh\nexport LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/system/lib64\n./run", "unknown", "/here"),
        ("cd bin; cd -; bin/$1", "unknown", None),
    ],
)
def test_what_counts_is_what_the_program_is_started_with(script, value, cwd):
    read = read_script(script, "/here", ["run"])
    otherwise = "unset" if "LD_LIBRARY_PATH" in read.left_unset else "unknown"
    assert (read.search_paths.get("LD_LIBRARY_PATH", otherwise), read.cwd) == (value, cwd)


def test_only_the_programs_own_flags_count_however_they_are_spelt():
    script = read_script('A="-m a --x=b"\n./run $A\nmkdir -m 755 out', "/here", ["run"])
    assert (script.option("-m"), script.option("--x"), script.is_spelt_out) == ("a", "b", True)
    assert not read_script('./run "$@"', "/here", ["run"]).is_spelt_out
