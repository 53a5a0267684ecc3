import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.diagnosis.logs import NOISE, crash, logcat
from workbench.diagnosis.engine import Diagnoser, diagnose
from workbench.diagnosis.symbols import Skel
from workbench.errors import BadInput
from workbench.simulator.builders import elf

OVERFLOW = crash(pc=0x187384, sp=0xF5B81A00, fp=0xF5B88228, bad=0xF5B819F8, code=0)
SOURCE = "int other(void) { return 1; }\nint blur(int *p)\n{\n  return *p;\n}\n"
HEXAGON = (164).to_bytes(2, "little")


def report(log, *skels):
    diagnoser = Diagnoser(skels)
    diagnoser.feed(log.encode())
    (finding,) = diagnoser.findings()
    return finding


def test_a_stack_overflow_comes_with_its_arithmetic():
    finding = report(OVERFLOW)
    assert finding.title == "The DSP crashed in blur (libblur_skel.so): probably a stack overflow"
    analysis = "\n".join(finding.analysis)
    for part in ("SP - 8", "26,664 bytes", "16,384", "fastrpc_shell_unsigned_3+0x87384", "libblur_skel.so+0x1010"):
        assert part in analysis


def test_interleaved_and_mangled_dumps_read_the_same():
    aftermath = logcat("Error 0x8000040d: remote_handle64_invoke failed for handle 0x686061e0, method 5")
    mangled = OVERFLOW.replace("Fault PC   :    0x187384", "__Fault PC : 0x18738_4_").replace("FP  ", "**FP**")
    mangled = mangled.replace("[<", "[&lt;").replace(">]", "&gt;]").replace("_skel", "\\_skel")
    finding = report(mangled.replace("\n", f"\n{aftermath}{NOISE}"))
    assert (finding.title, finding.analysis) == (report(OVERFLOW).title, report(OVERFLOW).analysis)
    assert len(finding.consequences) == 1


@pytest.mark.parametrize(
    ("code", "bad", "ending"),
    [
        (0x7003, 0, "probably a null pointer"),
        (0x7103, 0xDEAD0000, "a write to an unmapped address"),
        (0x2001, 0xABCDDCC2, "a misaligned load"),
        (0x2701, 0, ": a stack overflow"),
        (0x1501, 0, "an invalid instruction"),
        (0x428, 0, "a DMA error"),
        (0, 0, "(libblur_skel.so)"),
    ],
)
def test_the_reason_follows_the_error_code(code, bad, ending):
    assert report(crash(code=code, bad=bad)).title.endswith(ending)


def test_different_crashes_are_separate_and_repeats_are_counted():
    findings = diagnose((crash() * 2 + crash(trace=[("sharpen", 0x2000, 4)])).encode())
    assert [(finding.title.split()[4], finding.occurrences) for finding in findings] == [("blur", 2), ("sharpen", 1)]


@given(st.lists(st.sampled_from(OVERFLOW.splitlines(keepends=True)), max_size=30))
def test_any_part_of_a_dump_is_a_crash_or_nothing(lines):
    assert {finding.cause for finding in diagnose("".join(lines).encode())} <= {"dsp-crash"}


@pytest.fixture
def build(tmp_path):
    """A library with real debug data. The host's compiler makes it, and only its header says Hexagon."""
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")

    def make(*flags):
        (tmp_path / "blur.c").write_text(SOURCE)
        subprocess.run(["gcc", "-shared", "-fPIC", *flags, "blur.c", "-o", "libblur_skel.so"], cwd=tmp_path, check=True)
        path = tmp_path / "libblur_skel.so"
        path.write_bytes(path.read_bytes()[:18] + HEXAGON + path.read_bytes()[20:])
        return Skel(path)

    return make


def crash_in(skel, name, moved=0):
    at = skel.address_of("blur") + moved
    return crash(pc=0x2000_0000 + at + 8, trace=[(name, at, 8)])


@pytest.mark.parametrize("dwarf", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("name", ["blur", "??"])
def test_a_skel_gives_the_function_and_the_line(build, dwarf, name):
    skel = build(dwarf)
    finding = report(crash_in(skel, name), skel)
    assert " in blur " in finding.title
    assert finding.analysis[-1].endswith("blur.c:4")


def test_another_build_gives_no_lines_and_says_why(build):
    skel = build("-g")
    analysis = "\n".join(report(crash_in(skel, "blur", moved=-4), skel).analysis)
    assert "blur.c" not in analysis
    assert "is not the build" in analysis


def test_a_skel_without_debug_data_says_so(build):
    skel = build("-s")
    assert "no debug data" in report(crash_in(skel, "blur"), skel).analysis[-1]


@pytest.mark.parametrize("data", [b"", b"text", b"\x7fELF\x01\x01\x01" + bytes(20), elf("android")])
def test_a_file_that_is_no_skel_is_refused(tmp_path, data):
    (tmp_path / "x.so").write_bytes(data)
    with pytest.raises(BadInput, match=r"x\.so"):
        Skel(tmp_path / "x.so")
