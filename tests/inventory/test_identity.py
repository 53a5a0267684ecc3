import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.inventory import socs
from workbench.inventory.facts import UNKNOWN, Fact
from workbench.inventory.identity import Clues, identify
from workbench.text import sanitize

PROPS = {
    "model": "ro.soc.model",
    "maker": "ro.soc.manufacturer",
    "platform": "ro.board.platform",
    "sku": "ro.boot.product.vendor.sku",
}


def chip(soc_id=None, arch=None, **said):
    props = {PROPS[name]: said.pop(name) for name in PROPS if name in said}
    clues = Clues(props=props, soc_id=Fact(soc_id, "sysfs"), **said)
    return identify(clues, Fact(arch, "header") if arch else UNKNOWN)


@pytest.mark.parametrize(
    ("said", "soc", "arch"),
    [
        ({"soc_id": 460, "platform": "msmnile"}, "SA8295P", "v68"),
        ({"model": "SA8650P"}, "SA8650P", "v73"),
        ({"model": "SA8650"}, "SA8650P", "v73"),
        ({"model": "SM8650"}, "SM8650", "v75"),
        ({"model": "sm8750-ac"}, "SM8750", "v79"),
        ({"model": "SM8550P", "soc_id": 536}, "SM8550", "v73"),
        ({"model": "SM8735P"}, "SM8735P", "v73"),
        ({"model": "SM8635", "platform": "pineapple", "sku": "cliffs"}, "SM8635", "v73"),
        ({"model": "SM8735", "platform": "sun", "sku": "tuna"}, "SM8735", "v73"),
        ({"model": "SM8845", "platform": "canoe", "sku": "alor"}, "SM8845", "v81"),
        ({"model": "SM7635"}, "SM7635", "v73"),
        ({"model": "SM6475"}, "SM6475", None),
        ({"model": "SM9999", "platform": "sun", "sku": "tuna"}, "SM9999", None),
        ({"model": "SM86501", "maker": "QTI"}, "SM86501", None),
        ({"soc_id": 9999, "sku": "tuna"}, None, None),
        ({"platform": "pineapple"}, None, None),
        ({"platform": "sun", "sku": "sun"}, None, None),
        ({"platform": "pineapple", "sku": "cliffs"}, None, "v73"),
        ({"compatible": "qcom,qcm6490"}, "QCM6490", "v68"),
        ({"hardware": "Qualcomm Technologies, Inc SM8150"}, "SM8150", "v66"),
        ({"soc_id": 498, "x86": Fact("AMD", "cpuinfo")}, "QCS6490", "v68"),
    ],
)
def test_the_right_chip_or_an_honest_unknown(said, soc, arch):
    facts = chip(**said)
    assert (facts.soc.value, facts.htp_arch.value, facts.soc.disagreements) == (soc, arch, ())


@pytest.mark.parametrize(
    ("said", "soc", "arch", "doubt"),
    [
        ({"soc_id": 614, "model": "SM8750-AC"}, "SM8635", "v73", "ro.soc.model says SM8750"),
        (
            {"soc_id": 519, "model": "Tensor G4", "maker": "Google", "qualcomm_driver": "/dev/x"},
            "SM8550",
            "v73",
            "Tensor",
        ),
        ({"model": "SM8650", "platform": "pineapple", "sku": "cliffs"}, "SM8650", None, "cliffs"),
        ({"model": "SM8750", "platform": "kona"}, "SM8750", None, "kona"),
        ({"model": "SM8650", "maker": "QTI", "platform": "mt6895"}, None, None, "SM8650"),
        ({"model": "SM8850", "soc_id": 704}, "SM8850", "v81", "704"),
    ],
)
def test_sources_that_disagree_are_shown(said, soc, arch, doubt):
    facts = chip(**said)
    assert (facts.soc.value, facts.htp_arch.value) == (soc, arch)
    assert doubt in facts.soc.disagreements[0]


def test_a_row_that_the_dsp_contradicts_gives_no_other_facts():
    facts = chip(model="SM8750", arch="v73")
    assert (facts.soc_model.value, facts.vtcm_mb.value, facts.marketing_name.value) == (None, None, None)
    assert "the DSP is v73" in facts.soc.disagreements[0]


def test_a_shared_soc_id_gives_only_what_its_chips_have_in_common():
    assert (chip(525).htp_arch.value, chip(525).soc_model.value) == ("v73", None)
    assert chip(525, model="SAR2130P").soc_model.value == 46


def test_a_value_from_the_same_die_says_that_it_is_inferred():
    assert chip(model="SM8650Q").htp_arch == Fact("v75", "SoC table, inferred from SM8650")


@pytest.mark.parametrize(
    "said",
    [
        {"model": "Tensor G3", "maker": "Google"},
        {"compatible": "rockchip,rk3588"},
        {"soc_id": 457, "soc0": {"family": "Tegra"}},
        {"x86": Fact("Intel", "cpuinfo")},
    ],
)
def test_another_makers_chip_has_no_hexagon_npu(said):
    facts = chip(**said)
    assert facts.has_htp is False
    assert "not a Qualcomm chip" in facts.htp_arch.source


def test_each_row_is_well_formed_and_found_by_its_own_name_and_ids():
    names = [name for soc in socs.socs() for name in (soc.name, *soc.aliases)]
    assert len(names) == len(set(names)) and len(socs.socs()) >= 100
    for soc in socs.socs():
        assert re.fullmatch(r"v\d\d|none|None", str(soc.arch))
        assert {chip(model=name).soc.value for name in (soc.name, *soc.aliases)} == {soc.name}
        assert all(chip(soc_id, model=soc.name).soc.value == soc.name for soc_id in soc.soc_ids)


@given(st.dictionaries(st.sampled_from(list(PROPS)), st.text() | st.from_regex(r"SM\d{4}[A-Z-]{0,4}")))
def test_any_properties_give_printable_facts_with_sources(said):
    for fact in vars(chip(**said)).values():
        text = f"{fact.value} {fact.source} {' '.join(fact.disagreements)}"
        assert fact.source and text == sanitize(text) and "\n" not in text
