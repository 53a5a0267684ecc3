import io
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from workbench.simulator import headers
from workbench.simulator.builders import context_binary, elf, write_gguf
from workbench.simulator.kit import practice_kit, practice_setups

names = st.lists(st.from_regex(r"[a-z_+.]{1,20}", fullmatch=True), max_size=5, unique=True)


@pytest.mark.parametrize(
    ("target", "machine", "bits", "flags"),
    [
        ("android", "EM_AARCH64", 64, 0),
        ("android-arm32", "EM_ARM", 32, 0x5000200),
        ("linux-x86_64", "EM_X86_64", 64, 0),
        ("v79", "EM_QDSP6", 32, 0x79),
    ],
)
def test_each_target_has_its_real_header(target, machine, bits, flags):
    file = ELFFile(io.BytesIO(elf(target)))
    assert (file["e_machine"], file.elfclass, file["e_flags"]) == (machine, bits, flags)
    assert bool(file.get_section_by_name(".note.android.ident")) == target.startswith("android")


@given(st.sampled_from(["android", "v68"]), names, names, names)
def test_the_dynamic_segment_alone_gives_back_names_and_symbols(target, needs, exports, imports):
    file = ELFFile(io.BytesIO(elf(target, soname="libx.so", needs=needs, exports=exports, imports=imports)))
    (dynamic,) = file.iter_segments("PT_DYNAMIC")
    assert [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")] == needs
    assert [tag.soname for tag in dynamic.iter_tags("DT_SONAME")] == ["libx.so"]
    assert [symbol.name for symbol in dynamic.iter_symbols()] == ["", *imports, *exports]


@pytest.mark.skipif(not shutil.which("readelf"), reason="needs readelf: install binutils")
def test_readelf_has_no_complaint_about_the_kit(kit):
    files = [path for path in kit.folder.rglob("*") if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]
    result = subprocess.run(["readelf", "--all", "--enable-checks", *files], capture_output=True, text=True)
    assert len(files) > 100
    assert (result.returncode, result.stderr) == (0, "")


def test_a_context_binary_records_its_chip_from_info_version_3():
    new = context_binary(arch=75, vtcm_mb=4, build_id="v2.40.0.251030114326_189385")
    old = context_binary(arch=75, info_version=1, build_id="v2.25.0.240728104910_97711")
    assert headers.read_context(io.BytesIO(new)) == headers.Context(40, 75, 4 << 20)
    assert headers.read_context(io.BytesIO(old)) == headers.Context(25, 0, 0)


@given(st.sampled_from(["elf", "context", "gguf"]), st.integers(0, 1200), st.binary(min_size=1, max_size=8))
def test_a_damaged_file_is_read_or_called_unreadable(kit, kind, place, damage):
    whole, read = {
        "elf": (elf(needs=["libc.so"], exports=["f"]), lambda data: headers.read_elf("x", data)),
        "context": (context_binary(), lambda data: headers.read_context(io.BytesIO(data))),
        "gguf": (kit.gguf.read_bytes(), lambda data: headers.read_gguf(io.BytesIO(data))),
    }[kind]
    with suppress(headers.Unreadable):
        assert read(whole[:place] + damage + whole[place + len(damage) :]) is not None


def test_a_gguf_holds_exactly_its_tensors(tmp_path):
    tensors = {"a": ("Q8_0", (64, 32)), "b": ("F32", (64,))}
    with write_gguf(tmp_path / "m.gguf", tensors=tensors).open("rb") as file:
        assert headers.read_gguf(file) == [headers.Tensor("a", "Q8_0", 2176), headers.Tensor("b", "F32", 256)]


def test_racing_first_uses_all_see_a_whole_kit():
    def count_files(_):
        return sum(path.is_file() for path in practice_kit().folder.rglob("*"))

    with ThreadPoolExecutor(4) as pool:
        counts = set(pool.map(count_files, range(4)))
    assert counts == {count_files(None)}


def test_a_half_made_kit_is_made_again():
    kit = practice_kit()
    kit.gguf.unlink()
    (kit / ".edition").unlink()
    assert practice_setups()["phone"].model == kit.gguf
    assert kit.gguf.exists()
