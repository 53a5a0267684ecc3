"""Staging on every kind of device. Files are checked and changed only through the device, so a real one will do."""

import hashlib
import random

import pytest

from tests.planning.plans import MB, package, plan_of, write
from tests.rig.rig import wait_until
from workbench.device import requests as r
from workbench.device import strays
from workbench.device.protocol import Command
from workbench.errors import Cancelled, DeviceLost
from workbench.job import Job
from workbench.staging.space import Selection, clean, usage
from workbench.staging.transfer import apply, holding, pending


def stage(device, files, name="one", job=None):
    plan = plan_of(files, name, root=device.root)
    staged = apply(device, plan, job or Job())
    assert hashes_there(device, plan) == hashes_here(files, plan)
    return staged


def hashes_here(files, plan):
    contents = {name: what if isinstance(what, bytes) else what.read_bytes() for name, what in files.items()}
    return {f"{plan.folder}/{name}": hashlib.sha256(data).hexdigest() for name, data in contents.items()}


def hashes_there(device, plan):
    request = r.Hash(tuple(file.destination for file in plan.files))
    return device.ask(request)[request]


def test_files_are_sent_once_mended_shared_and_cleaned(bench, tmp_path):
    device, files = bench.device, package(tmp_path)
    files["a b/$(exit 9) 模型 'q' \"d\" \\;*"] = write(tmp_path / "odd", 3000)
    folder = f"{device.root}/setups/one"
    assert len(stage(device, files).sent) == len(files)
    assert device.ask(program := r.Stat(f"{folder}/bin/run"))[program].executable
    assert stage(device, files).sent == ()

    device.ask(r.Remove((f"{folder}/lib/libsmall.so",))).check()
    assert stage(device, files).sent == (f"{folder}/lib/libsmall.so",)
    assert stage(device, files, "two").sent_bytes < MB

    clean(device, Job(), Selection(everything=True))
    assert usage(device).items == ()


def test_a_cancelled_transfer_is_finished_by_the_next(bench, tmp_path):
    files = {"m.gguf": write(tmp_path / "m.gguf", 12 * MB)}
    job = Job(lambda progress: progress.done >= 6 * MB and job.cancel())
    with pytest.raises(Cancelled):
        stage(bench.device, files, job=job)
    stage(bench.device, files)


def test_a_library_that_compresses_arrives_whole(bench):
    stage(bench.device, {"lib/liba.so": b"\x7fELF" + random.Random(1).randbytes(2 * MB).hex().encode()})


def test_a_setup_in_use_is_waited_for(bench):
    device, job = bench.device, Job(lambda progress: "workbench chat" in progress.label and job.cancel())
    with holding(device, plan_of({"a": b"1"}, root=device.root), Job(), "chat"), pytest.raises(Cancelled):
        stage(device, {"a": b"2"}, job=job)
    stage(device, {"a": b"2"})


def test_a_daemon_that_keeps_the_terminal_neither_hangs_its_command_nor_ends_with_it(shell_bench):
    device = shell_bench.device
    stage(
        device, {"bin/go": b"#!/bin/sh\nsetsid sh -c ': >up; exec sleep 777' &\nuntil [ -e up ]; do :; done; exit 7\n"}
    )
    owner = strays.daemon_owner(folder := f"{device.root}/setups/one")
    try:
        with device.start(Command(("bin/go",), cwd=folder, pty=True, owner=owner)) as process:
            assert (list(process.output(30)), process.exit_code) == ([], 7)
        strays.end_strays(device)
        assert len(strays.owned_by(device, owner)) == 1
    finally:
        clean(device, Job(), Selection((folder,)))
    wait_until(lambda: not strays.owned_by(device, owner))


def test_a_staged_script_runs(shell_bench):
    device = shell_bench.device
    stage(device, {"bin/hello": b"#!/bin/sh\necho hello\n"})
    assert device.ask(hello := r.Run((f"{device.root}/setups/one/bin/hello",)))[hello].stdout == "hello\n"


def test_seeded_link_drops_lose_nothing(cabled_bench, tmp_path):
    device, files = cabled_bench.device, package(tmp_path, 6 * MB)
    plan = plan_of(files, root=device.root)
    # While it asks what is there, among the small files, and in the model.
    for seed, stretch in enumerate([(0, 8000), (20_000, MB), (4 * MB, 5 * MB)]):
        cabled_bench.unplug(after_bytes=random.Random(seed).randrange(*stretch))
        with pytest.raises(DeviceLost):
            apply(device, plan, Job())
        cabled_bench.plug()
        assert hashes_there(device, plan).items() <= hashes_here(files, plan).items()
    assert stage(device, files).sent_bytes < 6 * MB
    assert pending(device, plan).files == ()
    wait_until(lambda: not cabled_bench.processes())


def test_a_command_that_may_leave_daemons_is_a_stray_if_its_workbench_goes_unnoticed(shell_bench, monkeypatch):
    device = shell_bench.device
    owner = strays.daemon_owner(f"{device.root}/setups/one")
    with device.start(Command(("sh", "-c", "trap '' HUP; echo up; exec sleep 777"), pty=True, owner=owner)) as process:
        next(process.output(30))
        strays.end_strays(device)
        assert strays.owned_by(device, owner)
        monkeypatch.setattr(strays, "_in_use", set())
        assert strays.end_strays(device) > 0
        wait_until(lambda: not strays.owned_by(device, owner))
