"""Staging on real adbd when the cable, the server, Workbench itself or a disk fails."""

import json
import random
import subprocess
import sys

import pytest

from tests.planning.plans import MB, library, on_device, package, plan_of, write, wrong_files
from tests.rig.profiles import PROFILES, ROOT
from tests.rig.rig import wait_until
from workbench.device.adb import sync
from workbench.device.requests import FreeSpace, Hash
from workbench.errors import Cancelled, DeviceLost
from workbench.job import Job
from workbench.simulator.builders import write_gguf
from workbench.simulator.kit import make_kit
from workbench.staging.space import Selection, clean
from workbench.staging.transfer import NotStaged, apply, pending
from workbench.staging.upload import Damaged

PARTIAL = f"{ROOT}/drafts"


def recover(bench, plan):
    """Nothing is half there or still running, and a retry works."""
    assert wrong_files(bench, plan, absent_is_fine=True) == []
    staged = apply(bench.devices[0], plan, Job())
    assert wrong_files(bench, plan) == []
    assert pending(bench.devices[0], plan).files == ()
    assert list(on_device(bench, PARTIAL).iterdir()) == []
    wait_until(lambda: not bench.processes())
    return staged


def after(sent_bytes, act):
    """A job that acts once, when that much has been sent."""
    acts = [act]
    return Job(lambda progress: progress.done >= sent_bytes and acts and acts.pop()())


def drafted(bench):
    return sum(path.stat().st_size for path in on_device(bench, PARTIAL).glob("*"))


@pytest.mark.parametrize("stretch", range(3), ids=["early", "anywhere", "late"])
def test_the_cable_is_pulled(rig, tmp_path, stretch):
    bench, plan = rig("sa8295"), plan_of(package(tmp_path))
    device = bench.devices[0]
    before = bench.sent() + bench.received()
    apply(device, plan, Job())
    whole = bench.sent() + bench.received() - before

    # The steps before and after the bulk are few bytes, but most of what can go wrong.
    start, stop = [(0, 5000), (0, whole), (whole - 25_000, whole - 1500)][stretch]
    for seed in range(stretch, 25, 3):
        assert not clean(device, Job(), Selection(everything=True)).kept
        bench.unplug(after_bytes=random.Random(seed).randrange(start, stop))
        with pytest.raises(DeviceLost, match="Lost the connection"):
            apply(device, plan, Job())
        bench.plug()
        recover(bench, plan)


def test_resuming_sends_little_twice(rig, tmp_path):
    bench, plan = rig("sa8295"), plan_of({"m.gguf": write(tmp_path / "m.gguf", 80 * MB)})
    for _ in range(2):
        bench.unplug(after_bytes=35 * MB)
        with pytest.raises(DeviceLost):
            apply(bench.devices[0], plan, Job())
        bench.plug()
    wait_until(lambda: pending(bench.devices[0], plan).send_bytes < 20 * MB)
    recover(bench, plan)
    assert bench.sent() < 90 * MB


@pytest.mark.parametrize("side", ["host", "device"])
def test_a_draft_that_is_no_longer_the_start_of_its_file_is_not_kept(rig, tmp_path, side):
    bench, model = rig("sa8295"), write(tmp_path / "m.gguf", 8 * MB)
    bench.unplug(after_bytes=6 * MB)
    with pytest.raises(DeviceLost):
        apply(bench.devices[0], plan_of({"m.gguf": model}), Job())
    bench.plug()
    (partial,) = on_device(bench, PARTIAL).iterdir()
    changed = model if side == "host" else partial
    write(changed, changed.stat().st_size, seed=1)
    assert recover(bench, plan_of({"m.gguf": model})).sent_bytes == 8 * MB


def test_a_retry_waits_for_what_a_cancelled_transfer_still_had_on_its_way(rig, tmp_path):
    bench, plan = rig("sa8295", mbps=8), plan_of({"m.gguf": write(tmp_path / "m.gguf", 14 * MB)})
    job = after(10 * MB, lambda: job.cancel())
    with pytest.raises(Cancelled):
        apply(bench.devices[0], plan, job)
    recover(bench, plan)
    assert bench.sent() < 15 * MB


@pytest.mark.parametrize("size", [1000, MB])
def test_bytes_that_arrive_changed_get_no_final_name(rig, tmp_path, size):
    corrupting_tee = '#!/system/bin/sh\ntr A B | toybox tee "$@"\n'
    bench = rig(PROFILES["sa8295"].plus(files={"/system/bin/tee": corrupting_tee}))
    with pytest.raises(Damaged):
        apply(bench.devices[0], plan_of({"m.gguf": b"A" * size}), Job())
    assert not on_device(bench, f"{ROOT}/setups").exists()


def compressible(path, size):
    """A library that shrinks to about half."""
    path.write_bytes(b"\x7fELF" + random.Random(1).randbytes(size // 2 - 2).hex().encode())
    return path


def test_code_travels_compressed_and_resumes(rig, tmp_path):
    bench, plan = rig("sa8295"), plan_of({"lib/a.so": compressible(tmp_path / "a.so", 60 * MB)})
    bench.unplug(after_bytes=22 * MB)
    with pytest.raises(DeviceLost):
        apply(bench.devices[0], plan, Job())
    bench.plug()
    assert recover(bench, plan).sent_bytes < 40 * MB
    assert bench.sent() < 45 * MB


def test_a_bit_that_flips_in_compressed_bytes_is_noticed(rig, tmp_path):
    # Random bytes are stored in a frame as they are, so only its checksum can tell.
    bench, plan = rig("sa8295"), plan_of({"lib/a.so": library(tmp_path / "a.so", 5 * MB)})
    bench.corrupt(after_bytes=2 * MB)
    with pytest.raises(Damaged):
        apply(bench.devices[0], plan, Job())
    recover(bench, plan)


def test_a_device_that_cannot_decompress_gets_the_plain_bytes(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(sync, "FEATURE", "one that no adbd has")
    bench = rig("sa8295")
    recover(bench, plan_of({"lib/a.so": compressible(tmp_path / "a.so", 2 * MB)}))
    assert bench.sent() > 2 * MB


def test_the_adb_server_is_killed(rig, tmp_path):
    bench, plan = rig("sa8295", mbps=40), plan_of(package(tmp_path, 30 * MB))
    with pytest.raises(DeviceLost):
        apply(bench.devices[0], plan, after(15 * MB, bench.kill_server))
    bench.start_server()
    assert recover(bench, plan).sent_bytes < 30 * MB


def test_the_device_fills_up(rig, tmp_path):
    bench = rig(PROFILES["sa8295"].plus(disk_bytes=10 * MB))
    device, small = bench.devices[0], plan_of(package(tmp_path))
    apply(device, small, Job())
    free = device.ask(FreeSpace())[FreeSpace()]

    too_large = {
        "a model": {"m.gguf": write(tmp_path / "large.gguf", 60 * MB)},
        "a short model": {"m.gguf": write(tmp_path / "short.gguf", 7 * MB)},
        "a library": {"lib/large.so": library(tmp_path / "large.so", 30 * MB)},
        "small files": {f"{n}.raw": write(tmp_path / f"{n}.raw", 200_000) for n in range(20)},
        "copies": {f"lib/{n}.so": tmp_path / "libbig.so" for n in range(9)},
    }
    for files in too_large.values():
        plan = plan_of(files, "two")
        with pytest.raises(NotStaged) as stopped:
            apply(device, plan, Job())
        assert [finding.cause for finding in stopped.value.findings] == ["disk-full"]
        names = Hash(tuple(file.destination for file in plan.files))
        assert device.ask(names)[names] == {}
        assert device.ask(FreeSpace())[FreeSpace()] == free
    assert bench.sent() < 65 * MB
    assert pending(device, small).files == ()
    assert apply(device, plan_of({"m.gguf": write(tmp_path / "fits.gguf", 4 * MB)}, "two"), Job()).sent


@pytest.fixture
def stage_command(tmp_path):
    kit, model = make_kit(tmp_path / "kit"), tmp_path / "m.gguf"
    write_gguf(model, "Q8_0", layers=4, width=1024)
    assert 20 * MB < model.stat().st_size < 100 * MB
    setup = ["--runtime", kit / "llama.cpp", "--model", model, "--backend", "cpu"]
    return [sys.executable, "-m", "workbench", "stage", *setup, "--json"], model


def staged_model(bench, stdout):
    (file,) = (file for file in json.loads(stdout)["files"] if file["source"].endswith(".gguf"))
    return on_device(bench, file["destination"]).read_bytes()


def test_workbench_is_killed_mid_write(rig, stage_command):
    bench, (command, model) = rig("sm8750", mbps=30), stage_command
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as first:
        wait_until(lambda: drafted(bench) > 10 * MB)
        first.kill()
    assert list(bench.tmp().rglob("*.gguf")) == []
    second = subprocess.run(command, capture_output=True, check=True)
    assert staged_model(bench, second.stdout) == model.read_bytes()
    assert bench.sent() < model.stat().st_size + 5 * MB
    wait_until(lambda: not bench.processes())


def test_the_host_is_full(rig, stage_command, own_home):
    bench, (command, model) = rig("sm8750"), stage_command
    full_home = ["bwrap", "--dev-bind", "/", "/", "--size", "4096", "--tmpfs", own_home]
    fill = ["sh", "-c", 'cat /dev/zero >"$WORKBENCH_HOME/filler"; exec "$@"', "sh"]
    done = subprocess.run([*full_home, *fill, *command], capture_output=True, text=True)
    assert "No space left" in done.stderr
    assert done.returncode == 0, done.stderr
    assert staged_model(bench, done.stdout) == model.read_bytes()
