"""The search, on simulated devices that are passed off as real so that their made-up speeds count."""

import json
from dataclasses import replace

import pytest

from tests.bench.runs import bench
from workbench.bench import history, tune
from workbench.bench.measure import Batch, Measurement
from workbench.bench.tune import Trial, Tune, core_choices, fastest, winners
from workbench.bench.workload import Workload
from workbench.inventory.facts import Cluster, Fact, Facts
from workbench.job import Job
from workbench.runtimes.cores import Cores
from workbench.session import Session
from workbench.setups.setup import Backend, Setup
from workbench.staging.space import usage

pytestmark = pytest.mark.usefixtures("as_if_real")


def tuned(name, model=None, backends=tune.BACKENDS):
    session = Session(simulate=True)
    setup = session.setups.open(name)
    if model:
        setup = replace(setup, model=setup.model.with_name(model))
    device = session.open(f"simulated-{name.partition('-')[0]}")
    search = Tune(device, setup, session.setups, replace(tune.WORKLOAD, repeats=1), backends, Batch(cooling_seconds=0))
    search.run(Job())
    return search


def rejections(search):
    return {trial.backend: trial.rejection.cause for trial in search.trials if trial.rejection}


def test_the_whole_answer_decides_and_the_winner_changes_with_the_prompt():
    def trial(backend, prefill, decode):
        record = bench(decode, prefill_tps=prefill)
        return Trial(Backend(backend), Cores(), Measurement(Setup(), Workload(), record=record))

    cpu, npu = trials = trial("cpu", 100, 25), trial("npu", 500, 20)
    assert (fastest(trials, 512, 128), fastest(trials, 32, 128), fastest(trials, 512, 2000)) == (npu, cpu, cpu)
    # The NPU loses 1.3 s on 130 tokens of answer, and gains 8 ms on each token of prompt.
    assert winners(trials, 130) == [(1, "cpu"), (168, "npu")]


def test_the_best_backend_and_the_cpu_get_other_cores():
    search = tuned("phone")
    assert search.answer_seconds(search.best) == min(filter(None, map(search.answer_seconds, search.trials)))
    for backend in (search.best.backend, "cpu"):
        cores = [trial.cores for trial in search.trials if trial.backend == backend]
        assert len(set(cores)) == len(cores) > 3
    assert {run.kind for run in history.load().runs} == {"tune"}
    assert [item.name for item in usage(search.device).items if item.kind == "setup"] == ["phone"]


def test_gibberish_never_wins():
    search = tuned("headset", backends=[Backend.VULKAN])
    assert (rejections(search), search.best, search.saved) == ({"vulkan": "garbled-output"}, None, None)


def test_a_fallback_never_wins():
    assert rejections(tuned("phone", "practice-q4_k_m.gguf", [Backend.NPU])) == {"npu": "cpu-fallback"}


def test_a_runtime_that_cannot_pin_is_only_given_thread_counts():
    search = tuned("phone-powerserve", backends=[Backend.NPU])
    assert search.best
    assert {trial.cores.mask for trial in search.trials} == {None}


def test_cores_are_taken_from_the_fastest_cluster_down():
    clusters = (Cluster((0, 1)), Cluster((2, 3, 4, 5, 6)), Cluster((7,)))
    pinned = [Cores(6, "0xfc"), Cores(8, "0xff")]
    assert core_choices(Facts(cpu_clusters=Fact(clusters, "test"))) == [Cores(4), Cores(6), Cores(8), *pinned]
    assert core_choices(Facts()) == [Cores(2), Cores(4)]


def test_only_what_was_tuned_is_saved_into_the_file_as_it_is_by_then(cli, monkeypatch):
    setups = Session(simulate=True).setups
    setups.save(replace(setups.open("phone"), name="mine"))

    def check_while_the_user_edits(*arguments):
        setups.path.write_text(setups.path.read_text() + "top_k = 7  # mine\n")
        return check(*arguments)

    check = tune.check
    monkeypatch.setattr(tune, "check", check_while_the_user_edits)
    flags = ("--tune", "--backend", "cpu", "-r", 1, "--cool", 0, "--env", "HF_TOKEN=hf_abc", "--env", "DEBUG=1")
    result = cli("--simulate", "-s", "simulated-phone", "bench", "mine", *flags, "--json")
    saved, text = Session(simulate=True).setups.open("mine"), setups.path.read_text()
    best = json.loads(result.stdout)["best"]
    assert (saved.backend, saved.threads, saved.env, saved.seed) == ("cpu", best["threads"], {}, None)
    assert "top_k = 7  # mine" in text
    assert "hf_abc" not in text + result.stdout + history.path().read_text()
