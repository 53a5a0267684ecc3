import struct

import pytest

from tests.artifacts.helpers import BUILD, InMemory, identified
from workbench.artifacts.identify import identify
from workbench.artifacts.kinds import Flaw, Unknown
from workbench.simulator.builders import context_binary


def test_the_header_gives_the_target():
    source = InMemory(context_binary(arch=75, soc_model=57, vtcm_mb=4, graphs=["a", "b"], blob_size=9_000_000))
    found = identify(source)
    assert (found.hexagon_arch, found.soc_model, found.vtcm_mb) == ("v75", 57, 4)
    assert (found.build_id, found.sdk, found.backend_api) == (BUILD, (2, 47, 0), (5, 47, 0))
    assert found.graphs == ("a", "b")
    assert source.bytes_read < 6000


def test_vtcm_stored_in_megabytes_is_understood():
    data = context_binary(vtcm_mb=8).replace(struct.pack("<I", 8 << 20), struct.pack("<I", 8))
    assert identified(data).vtcm_mb == 8


def test_an_old_header_has_no_target():
    found = identified(context_binary(info_version=1, build_id="v2.25.0.240728104910_97711"))
    assert (found.hexagon_arch, found.soc_model, found.vtcm_mb) == (None, None, None)
    assert (found.sdk, found.backend_api, found.graphs) == ((2, 25, 0), (5, 25, 0), ("batch_1",))


@pytest.mark.parametrize(
    "data",
    [context_binary(info_version=2), context_binary(info_version=4), b"\0\0\0\3" + context_binary()[4:]],
    ids=["info 2", "info 4", "another container"],
)
def test_a_version_that_was_never_measured_gives_only_its_build_id(data):
    found = identified(data)
    assert (found.build_id, found.hexagon_arch, found.soc_model, found.vtcm_mb) == (BUILD, None, None, None)


def test_a_file_one_byte_short_is_cut_off_but_still_names_its_arch():
    found = identified(context_binary(arch=75)[:-1])
    assert (found.flaw, found.header.hexagon_arch) == (Flaw.CUT_OFF, "v75")
    assert "lacks the last 1 B of 8.2 kB" in found.what


@pytest.mark.parametrize("length", [8, 39, 41, 200])
def test_a_file_cut_in_its_header(length):
    assert identified(context_binary()[:length]).flaw is Flaw.CUT_OFF


def test_padding_and_blank_metadata_are_damage():
    whole = context_binary()
    assert identified(whole + b"\0").flaw is Flaw.DAMAGED
    assert identified(whole[:40] + bytes(len(whole) - 40)).flaw is Flaw.DAMAGED


def test_other_first_bytes_are_no_context_binary():
    assert isinstance(identified(bytes(8) + context_binary()[8:]), Unknown)
