import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.downloads.quants import choose_files
from workbench.errors import BadInput
from workbench.setups.location import HubModel, parse_prefixed
from workbench.setups.setup import Backend

NAMES = ["mmproj-F16.gguf", "m-BF16.gguf", "m-Q4_0_4_4.gguf", "m-Q4_K_M.gguf", "m.f16.gguf", "m-Q8_0.gguf"]


@pytest.mark.parametrize(
    ("quant", "backend", "more", "chosen"),
    [
        (None, Backend.AUTO, ["m-Q4_0.gguf"], "m-Q4_0.gguf"),
        (None, Backend.NPU, [], "m-Q8_0.gguf"),
        (None, Backend.CPU, [], "m-Q4_K_M.gguf"),
        ("F16", Backend.AUTO, [], "m.f16.gguf"),
        ("iq2_m", Backend.AUTO, ["IQ2_M-m.gguf"], "IQ2_M-m.gguf"),
    ],
)
def test_a_quantisation_is_a_whole_word_and_the_default_suits_the_backend(quant, backend, more, chosen):
    assert choose_files(HubModel("o/r", quant), NAMES + more, backend) == [chosen]


def test_a_split_model_with_a_part_missing_is_refused():
    with pytest.raises(BadInput, match="lacks m-00002-of-00002"):
        choose_files(HubModel("o/r"), ["m-00001-of-00002.gguf"], Backend.AUTO)


@given(st.sampled_from(["hf:", "HF:a/b", "device:", "release:"]), st.text("ab1./:\\- é\n", max_size=12))
def test_a_location_reads_back_and_stays_inside_its_folder(prefix, rest):
    try:
        location = parse_prefixed(prefix + rest)
    except BadInput:
        return
    assert parse_prefixed(str(location)) == location
    assert ".." not in str(location).partition(":")[2].split("/")
