import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.artifacts.pte import pte
from workbench.artifacts.describe import record
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Broken, ExecuTorchModel, Flaw
from workbench.staging.host_files import Generated


def read(data):
    return identify(Generated("model.pte", data))


@pytest.mark.parametrize("wrapper", [20, 256])
def test_the_chip_and_the_sdk_come_from_the_binary_inside(wrapper):
    found = record(read(pte(arch=79, soc_model=69, wrapper=wrapper)))
    assert (found["hexagon_arch"], found["soc_model"], found["context_length"]) == ("v79", 69, 1024)
    assert found["methods"] == ("kv_forward", "prefill_forward")
    assert len(found["contexts"]) == 1 and found["build_id"].startswith("v2.")


def test_a_part_that_is_no_context_binary_has_an_unknown_chip():
    (context,) = read(pte(payload=b"a graph for several chips" * 4)).contexts
    assert context.hexagon_arch is None


def test_a_model_for_another_backend_has_no_npu_parts():
    found = read(pte(backend=b"XnnpackBackend"))
    assert (found.backends, found.contexts) == (("XnnpackBackend",), ())


@pytest.mark.parametrize("length", [10, 100, -1])
def test_a_cut_off_file(length):
    assert read(pte()[:length]).flaw is Flaw.CUT_OFF


@given(st.lists(st.tuples(st.integers(8, 800), st.binary(min_size=1, max_size=4)), min_size=1, max_size=4))
def test_any_damage_gives_a_model_or_a_broken_file(damages):
    data = bytearray(pte())
    for place, junk in damages:
        data[place : place + len(junk)] = junk
    assert isinstance(read(bytes(data)), ExecuTorchModel | Broken)
