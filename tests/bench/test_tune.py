"""The search, on practice devices that are passed off as real so that their made-up speeds count."""

from dataclasses import replace

from workbench.bench import history
from workbench.bench.tune import core_choices, fastest, tune
from workbench.inventory.facts import Cluster, Fact, Facts
from workbench.job import Job
from workbench.runtimes.cores import Cores
from workbench.simulator.hub import PracticeHub, serial_for
from workbench.simulator.kit import practice_setups


def tuned(name, model=None):
    device, setup = PracticeHub(paced=False).open(serial_for(name)), practice_setups()[name]
    device.simulated = False
    if model:
        setup = replace(setup, model=setup.model.with_name(model))
    return tune(device, setup, Job())


def rejections(trials):
    return {trial.backend: trial.rejection.cause for trial in trials if trial.rejection}


def test_the_fastest_wins_and_its_cores_are_varied():
    trials = tuned("phone")
    best = fastest(trials)
    assert best.decode_tps == max(trial.measurement.decode.median for trial in trials if trial.measurement)
    for backend in (best.backend, "cpu"):
        cores = [trial.cores for trial in trials if trial.backend == backend]
        assert len(set(cores)) == len(cores) > 3
    assert {run.kind for run in history.load().runs} == {"tune"}


def test_gibberish_never_wins():
    trials = tuned("headset")
    assert rejections(trials)["vulkan"] == "garbled-output"
    assert fastest(trials).backend != "vulkan"


def test_a_fallback_never_wins():
    assert rejections(tuned("phone", "practice-q4_k_m.gguf"))["npu"] == "cpu-fallback"


def test_powerserve_is_not_pinned():
    trials = tuned("phone-powerserve")
    assert fastest(trials)
    assert {trial.cores.mask for trial in trials} == {None}


def test_cores_are_taken_from_the_fastest_cluster_down():
    clusters = (Cluster((0, 1)), Cluster((2, 3, 4, 5, 6)), Cluster((7,)))
    pinned = [Cores(6, "0xfc"), Cores(8, "0xff")]
    assert core_choices(Facts(cpu_clusters=Fact(clusters, "test"))) == [Cores(4), Cores(6), Cores(8), *pinned]
    assert core_choices(Facts()) == [Cores(2), Cores(4)]
