"""The checks against Qualcomm's own parts: the x86 libGenie.so, and context binaries that real QNN compiled."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import real_part
from tests.planning.boards import faults, finding, plan_for
from tests.rig import arm
from tests.runtimes.genie.bundles import CONFIG, HTP, MODEL, PARTS, REMOVED, changed, planned, setup_of
from workbench.findings import Severity
from workbench.runtimes.genie import GENIE, config
from workbench.simulator import kit as kits

JUDGE = """
import ctypes, json, sys
genie, handle = ctypes.CDLL("libGenie.so"), ctypes.c_void_p()
with open(sys.argv[1]) as texts, open(sys.argv[2], "w") as answers:
    create = genie.GenieDialogConfig_createFromJson
    json.dump([create(text.encode(), ctypes.byref(handle)) == 0 for text in json.load(texts)], answers)
"""
VALUES = [REMOVED, None, True, 0, 1, 2, -1, 1.5, 2**31, "x", [], [1], ["x"], {}]
OPTIONAL = ["dialog.max-num-tokens", "dialog.stop-sequence", "dialog.sampler.greedy", "dialog.max_num_tokens", "x"]
OPTIONAL += [f"dialog.context.{key}" for key in ("eot-token", "pad-token", "n-embd")]
OPTIONAL += [f"{HTP}.{key}" for key in ("pos-id-dim", "rope-theta", "batch-size", "allow-async-init", "turbo")]


@pytest.fixture
def accepted_by_genie(tmp_path):
    folder = arm.qnn("2.51-x86")

    def judge(texts):
        asked, answered = tmp_path / "asked", tmp_path / "answered"
        asked.write_text(json.dumps(texts))
        env = os.environ | {"LD_LIBRARY_PATH": str(folder)}
        subprocess.run([sys.executable, "-c", JUDGE, asked, answered], env=env, check=True, capture_output=True)
        return json.loads(answered.read_text())

    return judge


def paths_in(document, prefix=""):
    for key, value in document.items():
        yield prefix + key
        yield from paths_in(value, f"{prefix}{key}.") if isinstance(value, dict) else ()


def our_faults(text):
    """A file's faults, and its text after the corrections."""
    try:
        document, placeholders = config.parse(text)
    except ValueError:
        return [config.Fault("", "")], text
    found = [*config.check_keys(document, ""), *(config.Fault("", each) for each in placeholders)]
    return found, json.dumps(document)


def test_the_checks_refuse_exactly_the_configs_that_genie_refuses(bundle, accepted_by_genie):
    sound = json.loads((bundle / CONFIG).read_text())
    older = changed(changed(sound, f"{MODEL}.positional-encoding", REMOVED), f"{HTP}.pos-id-dim", 64)
    cases = {
        (path, "removed" if value is REMOVED else repr(value), base is older): json.dumps(changed(base, path, value))
        for base, paths in ((sound, [*paths_in(sound), *OPTIONAL]), (older, [f"{HTP}.pos-id-dim", f"{HTP}.rope-theta"]))
        for path in paths
        for value in VALUES
    }
    text = json.dumps(sound)
    cases |= {each: text.replace("0.95", each) for each in ("0.95,", "NaN", "1e999", "<TODO>", "0.95 /* a */", ".95")}
    judged = {case: our_faults(text) for case, text in cases.items()}
    real = dict(zip(cases, accepted_by_genie(list(cases.values())), strict=True))
    assert len(real) > 800 and 100 < sum(real.values()) < 400
    assert ", ".join(str(case) for case, (found, _) in judged.items() if real[case] == bool(found)) == ""
    # Only a key that Workbench has never heard of is left as a warning: a newer Genie may know it.
    warned = {case[0] for case, (found, _) in judged.items() if found and found[0].severity is Severity.WARNING}
    assert warned == {"x", f"{HTP}.turbo"}

    corrected = [text for found, text in judged.values() if found and all(fault.correction for fault in found)]
    assert len(corrected) > 10 and all(accepted_by_genie(corrected))


def test_genie_accepts_the_config_of_a_run_with_every_setting(bundle, accepted_by_genie):
    settings = {"max_tokens": 9, "top_k": 5, "top_p": 1.0, "seed": 2**32 - 1, "threads": 2, "cpu_mask": "0xf0"}
    plans = [planned(bundle, temperature=temperature, **settings) for temperature in (0, 1.5)]
    assert accepted_by_genie([GENIE.launcher(plan, None).run_files()[".json"].decode() for plan in plans]) == [True] * 2


def test_real_context_binaries_are_checked_against_the_chip_and_the_sdk(bundle, kit, tmp_path):
    contexts = real_part("contexts")
    kits._qairt(sdk := tmp_path / "2.51", "v2.51.0.260929181845")
    with_their_sdk = setup_of(bundle, libs=(sdk, kit.hexagon_tools))
    for name in PARTS:
        shutil.copy(contexts / "v68.bin", bundle / name)
    assert faults(plan_for("sa8295", with_their_sdk)) == []
    assert "needs QNN 2.51 or newer" in finding(planned(bundle), "context-binary-incompatible").title
    assert "compiled for v68 (SA8295P); this chip is v79" in plan_for("sm8750", with_their_sdk).findings[0].title
    shutil.copy(contexts / "v79.bin", bundle / PARTS[2])
    assert "made for v79" in finding(plan_for("sa8295", with_their_sdk), "model-file-invalid").title
