"""Several combinations in one bench, on simulated devices."""

import csv
import io
import json
import shutil
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from workbench.bench import history, measure
from workbench.bench.measure import Batch, Bench
from workbench.bench.workload import Workload
from workbench.device.telemetry import Sample
from workbench.errors import Cancelled
from workbench.job import Job, in_background
from workbench.running.stage import stage
from workbench.simulator.builders import write_gguf
from workbench.simulator.hub import SimulatedHub, serial_for
from workbench.simulator.kit import practice_setups
from workbench.staging.space import usage

pytestmark = pytest.mark.usefixtures("as_if_real")
BENCH = ("--simulate", "bench", "phone", "-n", 8, "--cool", 0)


@pytest.fixture
def runs(monkeypatch):
    """The thread count of each run so far. Set `runs.stop_at` to press Ctrl+C during that run."""

    class Runs(list):
        stop_at = None

    def generate_staged(device, staged, *rest):
        seen.append(staged.plan.setup.threads)
        if len(seen) == seen.stop_at:
            raise KeyboardInterrupt
        return real(device, staged, *rest)

    seen, real = Runs(), measure.generate_staged
    monkeypatch.setattr(measure, "generate_staged", generate_staged)
    return seen


def test_every_combination_is_measured_and_named(cli):
    flags = ("--backend", "npu", "--backend", "cpu", "--prompt-tokens", "64,300", "-r", 1)
    results = json.loads(cli(*BENCH, *flags, "--json").stdout)
    assert [each["backend"] for each in results] == ["npu", "npu", "cpu", "cpu"]
    assert [each["prompt_tokens"] for each in results] == pytest.approx([64, 300, 64, 300], rel=0.05)
    assert all(each["device"] and each["model"] and each["decode_tps"] and each["fingerprint"] for each in results)
    assert [run.decode_tps for run in history.load().runs] == [each["decode_tps"] for each in results]


def test_runs_go_back_and_forth_after_one_warm_up(cli, runs):
    shown = cli(*BENCH, "--threads", "1,2", "--threads", "3", "-r", 3).stdout
    assert runs == [1, *(1, 2, 3), *(3, 2, 1), *(1, 2, 3)]
    assert all(text in shown for text in ("#3 3 threads", "no difference", "━"))


def test_a_failed_combination_does_not_stop_the_rest(cli, tmp_path):
    model = practice_setups()["phone"].model
    other = shutil.copy(model, tmp_path / "other.gguf")
    flags = ("--model", "absent.gguf", "--model", model, "--model", other, "-r", 1)
    result = cli(*BENCH, *flags, "--csv")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [(row["model"], row["setup"], bool(row["decode_tps"])) for row in rows] == [
        ("absent", "phone", False),
        (model.stem, "phone", True),
        ("other", "phone", True),
    ]
    assert (result.exit_code, "absent.gguf" in rows[0]["failure"]) == (1, True)
    assert "| absent | " in cli(*BENCH, *flags, "--markdown").stdout


def test_ctrl_c_keeps_and_prints_what_was_measured(cli, runs):
    runs.stop_at = 5
    result = cli(*BENCH, "--threads", "1,2", "--json")
    assert (result.exit_code, [len(each["runs"]) for each in json.loads(result.stdout)]) == (130, [1, 2])
    assert [run.repeats for run in history.load().runs] == [1, 2]


def test_files_cannot_be_replaced_between_the_runs_of_a_bench(tmp_path):
    device, setup = SimulatedHub(paced=False).open(serial_for("phone")), practice_setups()["phone"]
    other = replace(setup, model=shutil.copy(setup.model, tmp_path / "other.gguf"))
    waits = []

    def stage_another_model():
        job = Job(lambda now: now.waiting and (waits.append(now.label), job.cancel()))
        with pytest.raises(Cancelled):
            stage(device, other, job)

    Bench(device, [setup], [Workload(2, 8)], Batch()).run(Job(), stage_another_model)
    assert ["workbench bench" in each for each in waits] == [True] * 3


@pytest.fixture
def other_model(tmp_path):
    return write_gguf(tmp_path / "other.gguf", layers=16)


@pytest.mark.parametrize("stop_at", [None, 3])
def test_a_sweep_leaves_one_folder_and_sends_no_model_twice(other_model, runs, stop_at):
    device, setup = SimulatedHub(paced=False).open(serial_for("phone")), practice_setups()["phone"]
    other, runs.stop_at = replace(setup, model=other_model), stop_at
    with suppress(KeyboardInterrupt):
        Bench(device, [setup, other], [Workload(1, 8)], Batch()).run(Job())
    assert [item.name for item in usage(device).items if item.kind == "setup"] == ["phone"]
    assert not [path for path in stage(device, other, Job()).staged.sent if path.endswith(".gguf")]


def test_two_sweeps_that_need_each_others_folders_both_end(other_model, monkeypatch):
    device, setup = SimulatedHub(paced=False).open(serial_for("phone")), practice_setups()["phone"]
    orders = {"ab": setup.model, "ba": other_model}
    benches = [
        Bench(device, [replace(setup, name=name, model=model) for name in names], [Workload(1, 8)], Batch())
        for names, model in orders.items()
    ]
    first_holds, second_waits, real = threading.Event(), threading.Event(), measure.in_use
    jobs = Job(), Job(lambda now: now.waiting and second_waits.set())

    @contextmanager
    def in_use(device, setup, job, **rest):
        with real(device, setup, job, **rest) as staged:
            if job is jobs[0]:
                first_holds.set()
                assert second_waits.wait(60)
            yield staged

    monkeypatch.setattr(measure, "in_use", in_use)
    first = in_background(lambda: benches[0].run(jobs[0]))
    assert first_holds.wait(60)
    second = in_background(lambda: benches[1].run(jobs[1]))
    try:
        first.result(60), second.result(60)
    finally:
        for job in jobs:
            job.cancel()
    assert [len(bench.records) for bench in benches] == [2, 2]


def test_each_turn_waits_for_the_device_to_cool(monkeypatch, runs):
    degrees = iter([40, 60, 50, 44, 70, 45])
    monkeypatch.setattr(measure, "sample", lambda device: Sample(temperature=next(degrees)))
    monkeypatch.setattr(Job, "sleep", lambda job, seconds: seconds == 1 and runs.append("wait"))
    setups = [replace(practice_setups()["phone"], threads=threads) for threads in (1, 2)]
    bench = Bench(SimulatedHub(paced=False).open(serial_for("phone")), setups, [Workload(1, 8)], Batch())
    bench.run(Job())
    assert runs == [1, "wait", "wait", 1, "wait", 2]
    assert [run.start_temperature for run in bench.records] == [40, 40]


@pytest.mark.parametrize(
    "flags",
    [
        ("--threads", "2,x"),
        ("--prompt-tokens", "0"),
        ("--threads", ",".join(map(str, range(1, 300)))),
        ("-p", "Hi", "--prompt-tokens", 64),
        ("--tolerance", 5),
        ("--tune", "--threads", 4),
        ("--tune", "--prompt-tokens", "64,128"),
        ("--minutes", "nan"),
        ("--minutes", 1, "-r", 2),
        ("--label", "two\nlines"),
        ("--csv", "--markdown"),
        ("--model", ""),
    ],
)
def test_a_flag_that_cannot_be_followed_is_refused(cli, flags):
    assert cli("--simulate", "bench", "phone", *flags).exit_code == 2
