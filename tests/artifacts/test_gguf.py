import struct

import pytest

from tests.artifacts.helpers import LFS_POINTER, InMemory, identified
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Flaw
from workbench.artifacts.models import open_model
from workbench.simulator.builders import write_gguf


def test_tensor_types_and_hyperparameters(tmp_path):
    tensors = {"a": ("Q4_0", (64, 10)), "b": ("F32", (8,)), "c": ("Q6_K", (256, 4)), "d": ("Q4_0", (32,))}
    model = open_model(write_gguf(tmp_path / "named-q8_0.bin", layers=3, tensors=tensors))
    assert list(model.tensor_types.items()) == [("Q6_K", 840), ("Q4_0", 378), ("F32", 32)]
    assert (model.architecture, model.layers, model.context_length, model.vocabulary) == ("llama", 3, 2048, 256)
    assert model.has_chat_template and model.whole


@pytest.mark.parametrize(
    ("metadata", "values"),
    [
        ({}, 2 * 4 * (64 + 64)),
        ({"llama.attention.head_count_kv": 1}, 2 * (64 + 64)),
        ({"llama.attention.key_length": 128, "llama.attention.value_length": 32}, 2 * 4 * 160),
        ({"llama.attention.kv_lora_rank": 512}, None),
        ({"llama.attention.head_count": 0}, None),
        ({"llama.attention.head_count": "four"}, None),
    ],
)
def test_the_size_of_the_kv_cache(tmp_path, metadata, values):
    assert open_model(write_gguf(tmp_path / "m.gguf", metadata=metadata)).kv_values_per_token == values


def test_a_real_model(smol_model):
    model = open_model(smol_model)
    assert (model.layers, model.vocabulary, model.kv_values_per_token) == (30, 49152, 30 * 3 * 128)
    assert 0.98 * model.size < model.tensor_types["Q8_0"] < model.size


def test_only_the_header_is_read_even_with_a_large_vocabulary(tmp_path):
    tokens = {"tokenizer.ggml.tokens": [f"tökén{number}" for number in range(250_000)]}
    path = write_gguf(tmp_path / "m.gguf", tensors={"a": ("F32", (5_000_000,))}, metadata=tokens)
    source = InMemory(path.read_bytes())
    assert identify(source).vocabulary == 250_000
    assert source.bytes_read < source.size - 17_000_000


def test_a_type_newer_than_workbench_is_sized_by_its_place(tmp_path):
    data = write_gguf(tmp_path / "m.gguf", tensors={"a": ("F16", (64,)), "b": ("F32", (8,))}).read_bytes()
    model = identified(data.replace(struct.pack("<IQI", 1, 64, 1), struct.pack("<IQI", 1, 64, 77)))
    assert model.tensor_types == {"type 77": 128, "F32": 32}


def test_a_file_cut_anywhere_is_named_as_cut_off(tmp_path):
    whole = write_gguf(tmp_path / "m.gguf", tensors={"a": ("F32", (64,))}).read_bytes()
    assert {identified(whole[:length]).flaw for length in range(4, len(whole), 3)} == {Flaw.CUT_OFF}


@pytest.fixture
def parts(tmp_path):
    return [
        write_gguf(
            tmp_path / f"m-{number + 1:05}-of-00003.gguf",
            tensors={f"t{number}": ("F32", (8,))},
            metadata={"split.no": number, "split.count": 3},
        )
        for number in range(3)
    ]


def test_any_part_opens_the_whole_model(parts):
    model = open_model(parts[1])
    assert [part.name for part in model.parts] == [part.name for part in parts]
    assert (model.source.name, model.whole, model.tensor_types) == (parts[0].name, True, {"F32": 96})


def test_a_missing_part_is_named(parts):
    parts[2].unlink()
    model = open_model(parts[0])
    assert (model.whole, model.missing) == (False, (parts[2].name,))


def test_a_broken_or_misplaced_part_is_the_answer(parts):
    parts[2].write_bytes(LFS_POINTER)
    found = open_model(parts[0])
    assert (found.source.name, found.flaw) == (parts[2].name, Flaw.LFS_POINTER)
    parts[2].write_bytes(parts[1].read_bytes())
    assert open_model(parts[0]).what == "not part 3 of 3 of this model"


def test_a_renamed_part_is_told_the_name_that_it_needs(parts):
    assert "-00001-of-00003.gguf" in open_model(parts[0].rename(parts[0].with_name("m.gguf"))).what
