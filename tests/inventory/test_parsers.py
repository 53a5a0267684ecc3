import json
import subprocess

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.inventory import reports
from tests.inventory.native import need
from workbench.inventory import describe, opencl, probe, sources, vulkan
from workbench.inventory.basics import parse_props
from workbench.inventory.cpu import CpuInfo
from workbench.inventory.facts import Cluster, Facts, Vulkan, gpu_name
from workbench.inventory.survey import Inventory
from workbench.runtimes.registry import verdicts
from workbench.text import sanitize

PARSERS = [
    (vulkan.from_vkjson, reports.vkjson()),
    (vulkan.from_vulkaninfo, reports.VULKANINFO_SUMMARY),
    (opencl.from_clinfo, reports.CLINFO),
    (probe.from_dsp_probe, reports.probe_dsp()),
    (probe.from_opencl_probe, reports.PROBE_OPENCL),
    (sources.from_llama_log, reports.LLAMA_HEALTHY),
    (sources.from_validator, "  Core Version      : Hexagon Architecture V73\n"),
    (sources.from_surfaceflinger, "GLES: Qualcomm, Adreno (TM) 710, OpenGL ES 3.2 V@0800.70\n"),
]
each_parser = pytest.mark.parametrize(("parse", "text"), PARSERS, ids=[parse.__name__ for parse, _ in PARSERS])


@pytest.mark.parametrize("storage", ["16bitStorageFeatures", "bit16StorageFeatures"])
def test_vkjson(storage):
    facts = vulkan.from_vkjson(reports.vkjson(storage=storage))
    assert facts.vulkan.value == Vulkan(
        "Adreno (TM) 830", "1.3.0", "1.3.0", "Adreno Vulkan Driver", "512.800.70", True, True, True, 64, 1 << 30
    )
    assert facts.gpu.value == "Adreno 830"


def test_vulkaninfo_prefers_a_gpu_and_claims_no_feature_that_it_did_not_see():
    device = vulkan.from_vulkaninfo(reports.VULKANINFO_SUMMARY).vulkan.value
    assert (device.device, device.version, device.driver_version) == ("Turnip Adreno (TM) 643", "1.3.274", "24.0.5")
    assert device.storage_16bit is None


def test_real_vulkaninfo():
    need("vulkaninfo", packages="vulkan-tools and mesa-vulkan-drivers")
    device = vulkan.from_vulkaninfo(subprocess.getoutput("vulkaninfo")).vulkan.value
    assert device.storage_16bit and device.subgroup_size and device.max_allocation >= 1 << 30


def test_clinfo():
    facts = opencl.from_clinfo(reports.CLINFO)
    device = facts.opencl.value
    assert (device.c_version, device.fp16, device.subgroups, device.max_allocation) == ("2.0", True, False, 1 << 28)
    assert facts.gpu.value == "Adreno 640"


def test_the_first_platform_with_a_gpu_is_the_one_examined():
    assert probe.from_opencl_probe(reports.PROBE_OPENCL).gpu.value == "Adreno 730"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ("v79", 8, True)),
        ({"arch": 0x8D68, "unsigned_pd": 0}, ("v68", 8, False)),
        ({"vtcm_page": 8}, ("v79", None, True)),
        ({"arch": 0, "unsigned_pd": 0}, (None, None, None)),
        ({"arch": 0x8C7A}, (None, None, None)),
    ],
)
def test_the_dsp_probe(changes, expected):
    facts = probe.from_dsp_probe(f"vendor noise\n{reports.probe_dsp(**changes)}\nmore noise")
    assert (facts.htp_arch.value, facts.vtcm_mb.value, facts.unsigned_pd.value) == expected


def test_llama_as_a_source():
    facts = sources.from_llama_log(reports.LLAMA_HEALTHY)
    assert (facts.htp_arch.value, facts.vtcm_mb.value, facts.gpu.value) == ("v75", 8, "Adreno 750")
    assert facts.opencl.value.max_allocation == 1 << 30
    assert (facts.vulkan.value.device, facts.vulkan.value.fp16) == ("Adreno (TM) 750", True)


@pytest.mark.parametrize(
    ("line", "arch"),
    [
        ("failed to query HTP version (err 1) defaulting to v73", None),
        ("Hexagon arch v68 is under supported range, capping at v73", "v68"),
    ],
)
def test_llamas_guess_at_the_arch_is_not_taken(line, arch):
    assert sources.from_llama_log(f"ggml-hex: {line}\nggml-hex: Hexagon Arch version v73").htp_arch.value == arch


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Adreno830v2", "Adreno 830"),
        ("Adreno (TM) 642L", "Adreno 642L"),
        ("Qualcomm(R) Adreno(TM) X1-85 GPU", "Adreno X1-85"),
        ("FD643", "Adreno 643"),
        ("Mali-G720-Immortalis MC12", "Mali-G720"),
        ("QUALCOMM Adreno(TM)", None),
        ("llvmpipe (LLVM 15.0.6, 256 bits)", None),
    ],
)
def test_gpu_names(text, name):
    assert gpu_name(text) == name


def test_properties_with_brackets_line_breaks_and_crlf():
    assert parse_props("[a]: [x [1]]\r\n[b]: [one\ntwo]\n[c]: []\n") == {"a": "x [1]", "b": "one", "c": ""}


def test_a_feature_counts_only_if_every_core_has_it_and_an_offline_core_is_kept():
    cpu = CpuInfo(
        "processor: 0\nFeatures: asimd asimddp\nCPU implementer: 0x41\nCPU part: 0xd05\n\n"
        "processor: 1\nFeatures: asimd asimddp i8mm\n"
    )
    assert cpu.features() == ("neon", "dotprod")
    assert cpu.clusters({0: 1_800_000, 1: 3_000_000, 2: 3_000_000}) == (
        Cluster((0,), "Cortex-A55", 1800),
        Cluster((1, 2), None, 3000),
    )


def assert_usable(facts):
    """It can be cached, judged and shown."""
    assert msgspec.json.decode(msgspec.json.encode(facts), type=Facts) == facts
    page = describe.markdown(Inventory("serial", False, facts), verdicts(facts).values())
    assert page == sanitize(page)


@each_parser
def test_line_ends_do_not_matter(parse, text):
    assert parse(text.replace("\n", "\r\n")) == parse(text) != Facts()


@each_parser
@given(data=st.data())
def test_damaged_output_never_raises(parse, text, data):
    junk = st.text() | st.sampled_from(["\x1b[2J", "9" * 5000, "-1", "1e999", "²", "\n", "[" * 5000, "0x"])
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        text = text[:start] + data.draw(junk) + text[start + data.draw(st.integers(0, 30)) :]
    assert_usable(parse(text))


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize(("parse", "text"), [each for each in PARSERS if each[1].startswith("{")], ids=lambda _: "")
@given(data=st.data())
def test_any_value_anywhere_in_the_json_never_raises(parse, text, data):
    def damaged(node):
        if isinstance(node, dict | list) and data.draw(st.integers(0, 5)):
            key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
            node[key] = damaged(node[key])
            return node
        return data.draw(_JSON)

    assert_usable(parse(json.dumps(damaged(json.loads(text)))))
