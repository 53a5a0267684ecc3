"""Bench and tune on real llama.cpp, through real adbd."""

import json

import pytest

from workbench.session import Session


@pytest.mark.timeout(900)
def test_tune_saves_the_fastest_and_bench_measures_it(rig, cli, llama_package, smol_model):
    bench = rig("linux-board", mounts=(llama_package, smol_model))
    short = ("-n", 4, "-p", "Tell a story.", "--context", 256, "--json")
    in_place = ("--runtime", f"device:{llama_package}", "--model", f"device:{smol_model}")
    tuned = json.loads(cli("bench", *in_place, "--tune", "-r", 1, *short).stdout)
    ran = [trial for trial in tuned["trials"] if not trial["rejected"]]
    assert {trial["backend"] for trial in ran} == {"cpu"}
    assert len(ran) > 1
    best = min(ran, key=lambda trial: trial["answer_seconds"])
    saved = Session().setup("smol")
    assert (saved.backend, saved.threads, saved.cpu_mask) == ("cpu", best["threads"], best["cpu_mask"])
    assert (saved.max_tokens, saved.seed) == (None, None)
    assert [path.name for path in (bench.tmp() / "workbench/setups").iterdir()] == ["smol"]

    measured = json.loads(cli("bench", "smol", "-r", 3, *short).stdout)
    speeds = sorted(run["decode_tps"] for run in measured["runs"])
    assert [measured["spread"]["decode"][name] for name in ("low", "median", "high")] == speeds
    assert measured["bandwidth"] == pytest.approx(smol_model.stat().st_size * speeds[1], rel=0.02)
    assert (measured["findings"], measured["placement"]["cpu"]) == ([], 1)

    kept = json.loads(cli("history", "--json").stdout)
    assert [run["kind"] for run in kept] == ["tune"] * len(ran) + ["bench"]
    assert (kept[-1]["decode_tps"], kept[-1]["model"], bool(kept[-1]["build"])) == (speeds[1], "smol", True)
    assert kept[-1]["fingerprint"] == measured["fingerprint"] is not None
    assert (measured["first_token_seconds"] > 0, measured["peak_memory"] > 10**7) == (True, True)

    sized = json.loads(cli("bench", "smol", "-r", 1, "-n", 2, "--prompt-tokens", 64, "--threads", 1, "--json").stdout)
    assert sized["prompt_tokens"] == 64
