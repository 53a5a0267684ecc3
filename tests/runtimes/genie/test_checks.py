import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.artifacts.helpers import LFS_POINTER
from tests.planning.boards import faults, finding, placed, plan_for, planner
from tests.runtimes.genie.bundles import (
    CONFIG,
    HTP,
    MODEL,
    PARTS,
    REMOVED,
    SETTINGS,
    edit,
    planned,
    setup_of,
    staged_bytes,
)
from workbench.artifacts import describe
from workbench.artifacts.source import HostFolder
from workbench.errors import BadInput
from workbench.runtimes.genie import GENIE, config
from workbench.runtimes.genie.bundle import read_bundle
from workbench.setups.setup import Backend
from workbench.simulator.builders import context_binary
from workbench.simulator.kit import write_genie_bundle

CTX_BINS = f"{MODEL}.binary.ctx-bins"


def test_a_bundle_and_an_sdk_are_a_whole_setup(bundle):
    (bundle / "notes.bin").write_bytes(b"not named in the config")
    plan = planned(bundle)
    assert (plan.runtime, plan.findings) == (GENIE, ())
    assert set(placed(plan)) == {
        "bin/genie-t2t-run",
        *(f"lib/lib{name}.so" for name in ("Genie", "QnnHtp", "QnnSystem", "QnnHtpNetRunExtensions", "QnnHtpV68Stub")),
        *(f"dsp/{name}" for name in ("libQnnHtpV68Skel.so", "libc++.so.1", "libc++abi.so.1")),
        *(f"bundle/{name}" for name in (CONFIG, SETTINGS, "tokenizer.json", *PARTS)),
    }


def test_the_program_comes_from_the_same_sdk_as_the_libraries(bundle, kit):
    origins = placed(planned(bundle, libs=(kit.old_sdk, kit.sdk, kit.hexagon_tools)))
    assert all("2.47.0" in origin for path, origin in origins.items() if path.startswith(("bin/", "lib/")))


def write(name, contents):
    return lambda bundle: (bundle / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())


def set_to(path, value):
    return lambda bundle: edit(bundle, path, value)


def part_two(**header):
    return write(PARTS[1], context_binary(graphs=["token_ar1_cl2048_2_of_3"], **header))


CORRECTABLE = {
    "placeholder <TODO>": (write(SETTINGS, '{"devices": [{"soc_model": <TODO>, "dsp_arch": "<TODO>"}]}'), ""),
    'has soc_model 31, dsp_arch "v66"': (write(SETTINGS, '{"devices": [{"soc_model": 31, "dsp_arch": "v66"}]}'), "?"),
    "settings file that the bundle lacks": (lambda bundle: (bundle / SETTINGS).unlink(), ""),
    "in the order 2, 1, 3": (set_to(CTX_BINS, [PARTS[1], PARTS[0], PARTS[2]]), "?"),
    "lacks part 3 of the model's 3": (set_to(CTX_BINS, PARTS[:2]), ""),
    "lists a part twice": (set_to(CTX_BINS, [*PARTS, PARTS[2]]), ""),
    "ctx-bins is empty": (set_to(CTX_BINS, []), ""),
    "names other_1.bin, which the bundle lacks": (set_to(CTX_BINS, ["other_1.bin"]), ""),
    "the bundle's file is tokenizer.json": (set_to("dialog.tokenizer.path", ".\\Tokenizer.json"), ""),
    "names /data/local/tmp/b/": (set_to(CTX_BINS, [f"/data/local/tmp/b/{PARTS[0]}", *PARTS[1:]]), "?"),
    "is 4096, but the model was compiled for 2048": (set_to("dialog.context.size", 4096), "?"),
    "positions are set twice": (set_to(f"{HTP}.pos-id-dim", 64), ""),
    "config.json has 8.0": (write("config.json", '{"rope_scaling": {"factor": 8.0}}'), "?"),
    "lacks dialog.engine.backend.QnnHtp.mmap-budget": (set_to(f"{HTP}.mmap-budget", REMOVED), ""),
    "refuses the key dialog.max_num_tokens": (set_to("dialog.max_num_tokens", 9), ""),
}
NOT_CORRECTABLE = {
    f"names {PARTS[2]}, which the bundle lacks": (lambda bundle: (bundle / PARTS[2]).unlink(), ""),
    "cut off": (lambda bundle: write(PARTS[0], (bundle / PARTS[0]).read_bytes()[:-9])(bundle), ""),
    "Git LFS pointer": (write("tokenizer.json", LFS_POINTER), ""),
    "not a Hugging Face tokenizer": (write("tokenizer.json", "{}"), ""),
    "not a QNN context binary": (write(PARTS[1], b"\1" * 99), ""),
    "made for v68 by v2.46": (part_two(build_id="v2.46.0.260101000000"), ""),
    "eos-token 258 is not among the 258 tokens": (set_to("dialog.context.eos-token", [257, 258]), "?"),
    "not valid JSON at line 2": (write(CONFIG, '{"dialog":\n{,}}'), ""),
    "an empty file": (write(CONFIG, ""), ""),
    "it is missing": (lambda bundle: (bundle / CONFIG).unlink(), ""),
    "it is over 1.0 MB": (write(CONFIG, "{}" + " " * config.MOST_BYTES), ""),
    "nested more than 32 deep": (write(CONFIG, '{"dialog":' + "[" * 5000 + "]" * 5000 + "}"), ""),
    "more than 64 parts": (set_to(CTX_BINS, PARTS * 22), ""),
    "must be text in quotes": (set_to(f"{HTP}.cpu-mask", 224), ""),
    "no key that Workbench knows": (set_to(f"{HTP}.turbo", True), "?"),
    "stages only QnnHtp": (set_to("dialog.engine.backend", {"version": 1, "type": "QnnGpu"}), ""),
    "names ../../outside.json, which": (set_to("dialog.tokenizer.path", "../../outside.json"), ""),
}


def only_fault(plan, words, mark):
    (cause,) = faults(plan)
    assert cause.endswith("?") == bool(mark) and words in plan.findings[0].title
    return plan.findings[0]


@pytest.mark.parametrize("words", CORRECTABLE)
def test_one_key_corrects_the_staged_copy_and_leaves_the_users_files(bundle, words):
    spoil, mark = CORRECTABLE[words]
    spoil(bundle)
    before = {file: file.read_bytes() for file in bundle.iterdir()}
    spoilt = planned(bundle)
    assert staged_bytes(spoilt, CONFIG) == before[bundle / CONFIG]

    plan = plan_for("sa8295", only_fault(spoilt, words, mark).remedy.setup)
    assert faults(plan) == [] and words in finding(plan, "config-corrected").title
    assert before == {file: file.read_bytes() for file in bundle.iterdir()}
    assert plan.folder == spoilt.folder
    # What is staged must pass as a bundle of its own.
    copy = shutil.copytree(bundle, bundle.with_name("copy"))
    for name in (CONFIG, SETTINGS):
        (copy / name).write_bytes(staged_bytes(plan, name))
    assert planned(copy).findings == ()
    assert json.loads((copy / SETTINGS).read_text())["devices"] == [{"soc_model": 39, "dsp_arch": "v68"}]


@pytest.mark.parametrize("words", NOT_CORRECTABLE)
def test_what_only_the_user_can_mend_is_named_once(bundle, words):
    spoil, mark = NOT_CORRECTABLE[words]
    spoil(bundle)
    assert only_fault(planned(bundle), words, mark).remedy is None
    only_fault(planned(bundle, fix_config=True), words, mark)


def test_the_headers_decide_the_chip_and_the_sdk_whatever_the_configs_say(tmp_path, kit):
    for_a_phone = write_genie_bundle(tmp_path / "phone/a", 79, 69)
    edit(for_a_phone, "devices", [{"soc_model": 39, "dsp_arch": "v68"}], SETTINGS)
    wrong = finding(planned(for_a_phone), "context-binary-incompatible")
    assert "compiled for v79" in wrong.title and "--chipset qualcomm-sa8295p" in wrong.command
    newer = write_genie_bundle(tmp_path / "newer/a", 68, 39, build_id="v2.51.0.260929181845")
    only_fault(planned(newer), "needs QNN 2.51 or newer", "")
    only_fault(planned(write_genie_bundle(tmp_path / "vtcm/a", 68, 39, vtcm_mb=16)), "16 MB of VTCM", "")


def test_what_the_setup_lacks_or_cannot_have(bundle, kit):
    assert "softwarecenter" in finding(planned(bundle, libs=(kit.sdk / "lib", kit.hexagon_tools)), "no-runtime").fix
    assert finding(planned(bundle, backend=Backend.CPU), "genie-backend").remedy.setup.backend is Backend.NPU
    assert "soc-unsupported" in faults(planned(bundle, "kona"))
    only_fault(planned(kit.gguf, runtime=kit.sdk), "is a GGUF file", "")
    assert "is a Genie bundle" in planned(bundle, runtime=kit / "llama.cpp").findings[0].title
    with pytest.raises(BadInput, match="is one file of a Genie bundle"):
        planned(bundle / CONFIG)


def test_settings_that_only_explain_heat_are_notes(bundle):
    edit(bundle, f"{HTP}.poll", True)
    edit(bundle, "devices", [{"soc_model": 39, "cores": [{"perf_profile": "burst"}]}], SETTINGS)
    plan = planned(bundle)
    assert faults(plan) == [] and [each.cause for each in plan.findings] == ["genie-tuning"] * 2


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_files_saved_by_windows_are_staged_as_utf8(bundle, encoding):
    clean = {name: (bundle / name).read_text().replace("\n", "\r\n") for name in (CONFIG, SETTINGS, "tokenizer.json")}
    for name, text in clean.items():
        (bundle / name).write_bytes(text.encode(encoding))
    plan = planned(bundle)
    assert plan.findings == () and all(staged_bytes(plan, name) == text.encode() for name, text in clean.items())


def test_a_config_of_any_name_is_found_and_what_else_it_names_is_staged(bundle):
    edit(bundle, "dialog.embedding", {"lut-path": "table.bin"})
    (bundle / CONFIG).rename(bundle / "mine.json")
    only_fault(planned(bundle), "names table.bin", "")
    (bundle / "table.bin").write_bytes(b"rows")
    assert {"bundle/mine.json", "bundle/table.bin"} <= placed(planned(bundle)).keys()


def test_inspect_describes_a_bundle_and_its_faults(cli, bundle):
    edit(bundle, "dialog.context.size", 512)
    (record,) = json.loads(cli("inspect", bundle.parent, "--json").stdout)
    assert (record["kind"], record["hexagon_arch"], record["context_length"]) == ("genie-bundle", "v68", 2048)
    assert "context.size is 512" in record["problems"][0]
    assert "Genie bundle · v68 · SDK 2.47.0" in cli("inspect", bundle).stdout


def test_every_chip_gets_complete_commands_for_a_bundle():
    for chip, words in (("sa8295", "export llama"), ("sm8750", "fetch qwen3"), ("xr2", "qai-hub-models chipsets")):
        (route,) = GENIE.routes(planner(chip).facts)
        assert words in " ".join(route.get_model.commands) and "account" in route.get_model.text


KEYS = ["dialog", "dialog.context", "dialog.context.size", "dialog.context.eos-token", "dialog.tokenizer.path"]
KEYS += ["dialog.engine", "dialog.engine.backend.type", "dialog.engine.backend.extensions", HTP, f"{HTP}.cpu-mask"]
KEYS += [CTX_BINS, f"{MODEL}.positional-encoding", "dialog.type", "dialog.embedding", "dialog.sampler"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from([*PARTS, CONFIG, ".", "<X>"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["type", "soc_model", "x"]), inner),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.sampled_from(KEYS), VALUES, VALUES, st.booleans())
def test_any_value_anywhere_gives_a_plan_that_stays_in_its_folder(key, value, devices, fix):
    with tempfile.TemporaryDirectory() as folder:
        bundle = write_genie_bundle(Path(folder, "b"), 68, 39)
        edit(bundle, key, value)
        edit(bundle, "devices", devices, SETTINGS)
        plan = planner("sa8295").plan(replace(setup_of(bundle), fix_config=fix, temperature=0, threads=2))
        assert all(".." not in path.split("/") for path in placed(plan))
        assert json.dumps(describe.record(read_bundle(HostFolder(bundle))))
        assert json.loads(GENIE.launcher(plan, None).run_files()[".json"]) is not None


@given(st.text('{}[]":,<>\\ 1e9aTODO\n'))
def test_any_text_is_an_object_or_a_clear_refusal(text):
    try:
        document, placeholders = config.parse(text)
    except ValueError as refusal:
        assert str(refusal).startswith("it ") or "JSON allows" in str(refusal)
    else:
        assert placeholders or document == json.loads(text)
