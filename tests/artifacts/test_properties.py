"""Whatever the bytes, a parser gives an answer that can be shown, and reads and allocates little."""

import json
import tempfile
import tracemalloc
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.artifacts.helpers import BUILD, LFS_POINTER, InMemory, windows_dll, write, write_zip
from workbench.artifacts import describe
from workbench.artifacts.identify import identify
from workbench.artifacts.inspect import inspect
from workbench.artifacts.kinds import Elf
from workbench.artifacts.models import open_model
from workbench.job import Job
from workbench.runtimes.registry import read_model
from workbench.simulator.builders import context_binary, elf, write_gguf
from workbench.simulator.kit import write_powerserve_model

EXTREMES = [b"\0" * 8, b"\xff" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0\0\0\x03", b"\x01"]


@cache
def samples():
    skel = elf("v68", soname="a.so", needs=["b.so"], exports=["qnn_skel_handle_invoke"], strings=[BUILD])
    with tempfile.TemporaryDirectory() as folder:
        vocabulary = {"tokenizer.ggml.tokens": ["a", "b"]}
        gguf = write_gguf(Path(folder, "m"), tensors={"a": ("Q4_0", (32, 2))}, metadata=vocabulary).read_bytes()
        archive = write_zip(Path(folder, "z"), {"lib/a.so": skel}).read_bytes()
    return {
        "skel": skel,
        "program": elf(program=True, needs=["libc.so"], imports=["puts"], runpath="$ORIGIN"),
        "context": context_binary(blob_size=8),
        "old context": context_binary(info_version=1, blob_size=8),
        "gguf": gguf,
        "dll": windows_dll(),
        "pointer": LFS_POINTER,
        "zip": archive,
    }


@st.composite
def damaged(draw, name):
    data = bytearray(samples()[name])
    places = st.integers(0, len(data.rstrip(b"\0")) - 1)
    patches = st.sampled_from(EXTREMES) | st.binary(min_size=1, max_size=4)
    for place, patch in draw(st.lists(st.tuples(places, patches), min_size=1, max_size=4)):
        data[place : place + len(patch)] = patch
    return bytes(data[: draw(st.none() | places)])


def assert_can_be_shown(found):
    assert describe.summary(found)
    assert all(label and value for label, value in describe.details(found, str))
    assert json.loads(msgspec.json.encode(describe.record(found)))["kind"] == found.kind


@pytest.mark.parametrize("name", [name for name in samples() if name != "zip"])
@given(data=st.data())
def test_a_damaged_file(name, data):
    source = InMemory(data.draw(damaged(name)))
    identify(InMemory(samples()[name]))  # Imports are not the parser's memory.
    tracemalloc.start()
    try:
        found = identify(source)
        if isinstance(found, Elf):
            with suppress(OSError):
                found.symbols()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_can_be_shown(found)
    assert peak < 2_000_000
    assert source.bytes_read < 10 * source.size + 100


@given(data=damaged("zip"))
def test_a_damaged_archive(data):
    with tempfile.TemporaryDirectory() as folder:
        for found in inspect(write(Path(folder, "a.zip"), data), Job()):
            assert_can_be_shown(found)
        assert [path.name for path in Path(folder).iterdir()] == ["a.zip"]


@given(needs=st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), unique=True))
def test_names_come_back_as_they_were_written(needs):
    found = identify(InMemory(elf(needs=needs, imports=needs)))
    assert (found.needs, found.symbols().imports) == (tuple(needs), set(needs))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@given(data=st.data())
def test_any_value_anywhere_in_powerserves_json(data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_powerserve_model(Path(scratch), context_binary())
        path = folder / data.draw(st.sampled_from(["model.json", "qnn/config.json"]))
        document = json.loads(path.read_text())
        table = data.draw(st.sampled_from([document, document.get("llm_config") or document["graphs"][0]]))
        table[data.draw(st.sampled_from(sorted(table)))] = data.draw(VALUES)
        path.write_text(json.dumps(document))
        model = open_model(folder, read_model)
        assert_can_be_shown(model)
        assert all(file.path.startswith(scratch) for file in model.files.values())
