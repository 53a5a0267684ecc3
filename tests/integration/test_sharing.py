"""Cleaning takes only what Workbench made, and nothing that is in use is replaced or cleaned."""

import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.planning.plans import MB, on_device, package, plan_of, write, wrong_files
from tests.rig.profiles import ROOT
from tests.rig.rig import wait_until
from workbench.device.protocol import Command
from workbench.errors import BadInput, Cancelled, DeviceLost
from workbench.job import Job
from workbench.planning.builder import setup_folder
from workbench.planning.plan import DevicePath
from workbench.running.model import LoadedModel
from workbench.session import Session
from workbench.setups import file as setups_file
from workbench.setups.setup import Setup
from workbench.simulator.builders import write_gguf
from workbench.simulator.kit import practice_kit
from workbench.staging.space import Selection, clean, find_setups, results
from workbench.staging.transfer import apply, holding

ONE = f"{ROOT}/setups/one"


@pytest.fixture
def bench(rig):
    return rig("sa8295")


def named_plan(files, name, model="m.gguf", saved=True):
    """A plan in the folder that the planner would choose."""
    setup = Setup(runtime=Path("/runtime"), model=Path(model), name=name if saved else None)
    return replace(plan_of(files, setup_folder(setup, ROOT).rpartition("/")[2]), setup=setup)


def test_only_an_exact_name_is_cleaned(bench, cli):
    plans = {name: named_plan({"a": b"1"}, name) for name in ("llama-中文", "café", "模型")}
    for plan in (*plans.values(), named_plan({"a": b"1"}, None, "qwen.gguf", saved=False)):
        apply(bench.devices[0], plan, Job())
    for name in ("llama-日本語", "cafè", "qwen-测试"):
        assert "No setup named" in cli("clean", name).stderr
    assert cli("clean", "模型").exit_code == 0
    assert not on_device(bench, plans["模型"].folder).exists()
    assert len(list(on_device(bench, f"{ROOT}/setups").iterdir())) == 3

    apply(bench.devices[0], named_plan({"a": b"1"}, "café", "other.gguf"), Job())
    assert "2 setups named café" in cli("clean", "café").stderr


@pytest.mark.parametrize("what", ["one", "--all"])
def test_results_are_listed_and_stay_unless_asked_for(bench, cli, tmp_path, what):
    apply(bench.devices[0], plan_of(package(tmp_path)), Job())
    result = write(on_device(bench, f"{ONE}/out/result.raw"), 10)
    write(on_device(bench, f"{ONE}/run.sh"), 10)
    shown = cli("clean", what).stdout
    assert "setups/one/out/result.raw" in shown and "--results" in shown
    assert [path for path in bench.tmp().rglob("*") if path.is_file() and path.name != "manifest.json"] == [result]

    done = json.loads(cli("clean", what, "--results", "--json").stdout)
    assert (done["kept"], done["freed_bytes"], done["used_bytes"]) == ([], 10, 0)


def test_a_file_that_the_user_put_beside_the_setups_outlasts_clean_all(bench, cli):
    apply(bench.devices[0], plan_of({"a": b"1"}), Job())
    theirs = {write(on_device(bench, f"{ROOT}/{name}"), 10) for name in ("notes.txt", "store/m.gguf", "setups/x")}
    assert len(json.loads(cli("clean", "--all", "--unused", "--json").stdout)["kept"]) == 3
    assert {path for path in bench.tmp().rglob("*") if path.is_file()} == theirs
    cli("clean", "--all", "--results")
    assert list(on_device(bench, ROOT).iterdir()) == []


@pytest.mark.parametrize("lent", ["q4.gguf", "models/model.gguf"])
def test_a_file_that_another_setup_uses_is_never_removed(bench, cli, tmp_path, lent):
    device = bench.devices[0]
    apply(device, plan_of(package(tmp_path)), Job())
    write(on_device(bench, f"{ONE}/q4.gguf"), 100)
    data = on_device(bench, f"{ONE}/{lent}").read_bytes()
    apply(device, plan_of({"m.gguf": DevicePath(f"{ONE}/{lent}")}, "two"), Job())
    apply(device, plan_of({"a": b"1"}), Job())
    assert "used by two" in cli("clean", "one", "--results", "--unused").stdout
    assert on_device(bench, f"{ONE}/{lent}").read_bytes() == data
    assert json.loads(cli("clean", "one", "two", "--results", "--unused", "--json").stdout)["used_bytes"] == 0


@pytest.mark.parametrize("rival", ["stage", "clean", "clean all"])
def test_what_is_in_use_is_waited_for(bench, tmp_path, rival):
    device, files = bench.devices[0], package(tmp_path)
    mine, theirs = plan_of(files), plan_of(files | {"models/model.gguf": write(tmp_path / "other.gguf", MB)})
    work = {
        "stage": lambda job: apply(device, theirs, job),
        "clean": lambda job: clean(device, job, Selection((ONE,))),
        "clean all": lambda job: clean(device, job, Selection(everything=True)),
    }[rival]
    job = Job()
    with ThreadPoolExecutor() as pool:
        with holding(device, mine, Job(), "bench"):
            second = pool.submit(work, job)
            wait_until(lambda: "Waiting for workbench bench (in this window)" in job.progress.label)
            assert wrong_files(bench, mine) == []
            # Neither the same setup nor another has to wait.
            with holding(device, mine, Job(), "chat"), holding(device, plan_of(files, "two"), Job(), "run"):
                assert not second.done()
        second.result()
    assert wrong_files(bench, theirs) == [] if rival == "stage" else not on_device(bench, ONE).exists()


def test_equal_bytes_from_another_project_do_not_wait(bench, tmp_path):
    device, (mine, theirs) = bench.devices[0], (plan_of(package(tmp_path / name)) for name in "ab")
    with holding(device, mine, Job(), "bench") as first:
        job = Job(lambda progress: "bench" in progress.label and job.cancel())
        assert apply(device, theirs, job).fingerprint == first.fingerprint


def test_nothing_starts_from_a_folder_whose_hold_has_lapsed(bench):
    device = bench.devices[0]
    with holding(device, plan_of({"a": b"1"}), Job(), "bench"):
        bench.unplug()
        bench.plug()
        with pytest.raises(DeviceLost, match="may have been replaced"):
            device.start(Command(("true",), cwd=ONE))
    with device.start(Command(("true",), cwd=ONE)):
        pass


def test_a_second_project_waits_for_a_chat_and_says_so():
    session, kit = Session(simulate=True), practice_kit()
    setup = Setup(runtime=kit / "llama.cpp", model=kit.gguf, name="demo")
    write_gguf(other := Path("other.gguf").absolute(), "Q8_0")
    setups_file.save(Path("workbench.toml"), replace(setup, model=other))
    words = [sys.executable, "-m", "workbench", "--simulate", "-s", "simulated-phone", "stage", "demo"]
    with closing(LoadedModel(session.open("simulated-phone"), setup)) as model:
        model.load(Job())
        second = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert any(line.startswith("Waiting for workbench chat") for line in second.stderr)
    second.communicate()
    assert second.returncode == 0


def test_a_job_does_not_wait_for_itself_and_a_wait_can_be_cancelled(bench):
    device, job = bench.devices[0], Job()
    with holding(device, plan_of({"a": b"1"}), job, "bench"):
        with pytest.raises(BadInput, match="both be staged in the folder one"):
            apply(device, plan_of({"a": b"2"}), job)
        other = Job(lambda progress: "bench" in progress.label and other.cancel())
        with pytest.raises(Cancelled):
            apply(device, plan_of({"a": b"2"}), other)


def test_concurrent_stages_cleans_and_saves_under_random_names_lose_nothing(bench, tmp_path):
    seeded = random.Random(11)
    names = sorted({"m" + "".join(seeded.choices("éè中文-a", k=2)) + "x" for _ in range(7)})
    models = [write(tmp_path / f"{number}.gguf", 300_000) for number in range(3)]
    toml, written, saved = tmp_path / "workbench.toml", [], []
    starting = threading.Barrier(3)

    def work(seed):
        choose, device = random.Random(seed), bench.hub.open(bench.serials[0])
        starting.wait()
        for step in range(8):
            name, model = choose.choice(names), choose.choice(models)
            if choose.random() < 0.6:
                plan = named_plan({"models/m.gguf": model, "lib/liba.so": model.name.encode()}, name)
                with holding(device, plan, Job(), "run"):
                    written.append(write(on_device(bench, f"{plan.folder}/out/{seed}-{step}.so"), 10))
                    setups_file.save(toml, replace(plan.setup, name=f"{name}{seed}-{step}"))
                    saved.append(f"{name}{seed}-{step}")
                    assert wrong_files(bench, plan) == []
            elif choose.random() < 0.3:
                clean(device, Job(), Selection(everything=True))
            else:
                try:
                    folders = find_setups(device, Job(), [name])
                except BadInput:
                    continue
                assert folders == (named_plan({}, name).folder,)
                clean(device, Job(), Selection(folders, unused=True))

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, range(3)))
    assert len(written) > 8 and all(path.exists() for path in written)
    assert sorted(setups_file.load(toml)) == sorted(saved)
    left = results(bench.devices[0], Job(), Selection(everything=True))
    assert {on_device(bench, file.path) for file in left} == set(written)
