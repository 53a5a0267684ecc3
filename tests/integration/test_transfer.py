"""Staging when nothing breaks: on real adbd, or where that is not installed, on this computer."""

import hashlib
import os
import posixpath
import shutil
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.planning.plans import MB, library, on_device, package, plan_of, write, wrong_files
from tests.rig.profiles import PROFILES
from tests.rig.rig import installed, wait_until
from workbench.artifacts.source import DeviceFolder
from workbench.device import scripts, shell
from workbench.errors import BadInput, WorkbenchError
from workbench.findings import Finding, Severity
from workbench.job import Job
from workbench.planning.plan import DevicePath
from workbench.staging.host_files import SourceChanged
from workbench.staging.space import Selection, clean, find_setups, results, usage
from workbench.staging.transfer import NotStaged, Staged, apply, pending

EVERYTHING = Selection(everything=True)


@pytest.fixture(params=["adb" if installed() else "local"])
def bench(request):
    if request.param == "adb":
        return request.getfixturevalue("rig")("sa8295")
    device = request.getfixturevalue("local")
    # This computer has no cable, so only the runs on adb show how few bytes cross one.
    return SimpleNamespace(devices=[device], tmp=lambda number=0: Path(device.root).parent, sent=int, received=int)


def root(bench):
    return bench.devices[0].root


def home(bench):
    return posixpath.dirname(root(bench))


def plan_for(bench, *arguments, **details):
    return plan_of(*arguments, root=root(bench), **details)


@pytest.fixture
def files(tmp_path):
    return package(tmp_path)


def stage(bench, files, name="one", job=None):
    plan = plan_for(bench, files, name)
    staged = apply(bench.devices[0], plan, job or Job())
    assert wrong_files(bench, plan) == []
    assert pending(bench.devices[0], plan).files == ()
    return staged


def stored(bench):
    return sorted(path.name.partition("-")[2] for path in on_device(bench, f"{root(bench)}/store").iterdir())


def flip_a_byte(path):
    """Leaves the size and the modification time as they were."""
    before = path.stat()
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_first_stage_sends_everything_and_a_second_nothing(bench, files):
    total = 400_000 + MB + 5000 + 3 * MB + 2
    before = pending(bench.devices[0], plan_for(bench, files))
    assert (len(before.files), before.send_bytes, before.disk_bytes) == (5, total, total)
    assert list(bench.tmp().iterdir()) == []

    assert stage(bench, files).sent_bytes == total
    assert os.access(on_device(bench, f"{root(bench)}/setups/one/bin/run"), os.X_OK)
    assert list(on_device(bench, f"{root(bench)}/drafts").iterdir()) == []
    sent = bench.sent()
    assert stage(bench, files) == Staged()
    assert bench.sent() - sent < 10_000


def test_the_fingerprint_follows_the_bytes_and_not_the_names(bench, files, tmp_path):
    first = stage(bench, files)
    assert first.hashes["hparams.json"] == hashlib.sha256(b"{}").hexdigest()
    assert stage(bench, files).hashes == first.hashes
    files["models/other.gguf"] = Path(shutil.copy(files.pop("models/model.gguf"), tmp_path / "other.gguf"))
    before = stage(bench, files, "two")
    assert before.fingerprint == first.fingerprint
    flip_a_byte(files["lib/libbig.so"])
    after = stage(bench, files, "two")
    assert after.fingerprint != first.fingerprint
    assert [name for name in files if after.hashes[name] != before.hashes[name]] == ["lib/libbig.so"]


def test_the_fingerprint_follows_a_model_that_lies_on_the_device(bench):
    plan, fingerprints = plan_for(bench, {"a": b"1"}, model=f"{home(bench)}/m.gguf"), []
    for size in (10, 11):
        write(bench.tmp() / "m.gguf", size)
        fingerprints += [apply(bench.devices[0], plan, Job()).fingerprint for _ in range(2)]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2] == fingerprints[3]


def test_a_model_is_not_read_before_it_is_sent(bench, tmp_path):
    parts = {f"models/{name}.bin": write(tmp_path / f"{name}.bin", 2 * MB) for name in "ab"}
    labels = []
    stage(bench, parts, job=Job(lambda progress: progress.total and labels.append(progress.label)))
    assert set(labels) == {"Sending 2 files"}


def test_setups_share_a_model_and_copy_their_code(bench, files, tmp_path):
    stage(bench, files)
    (tmp_path / "elsewhere").mkdir()
    files["models/model.gguf"] = tmp_path / "elsewhere/renamed.gguf"
    shutil.copy(tmp_path / "model.gguf", files["models/model.gguf"])
    assert pending(bench.devices[0], plan_for(bench, files, "two")).disk_bytes == 400_000 + MB + 5002

    assert stage(bench, files, "two").sent_bytes == 5002
    assert stored(bench) == ["model.gguf"]
    linked = [name for name in files if on_device(bench, f"{root(bench)}/setups/two/{name}").is_symlink()]
    assert linked == ["models/model.gguf"]


def test_one_file_under_several_names_is_sent_once(bench, tmp_path):
    real, model = library(tmp_path / "libx.so.1.0"), write(tmp_path / "m.gguf", 2 * MB)
    (tmp_path / "libx.so.1").symlink_to(real)
    (tmp_path / "vocab.gguf").symlink_to(model)
    shutil.copy(real, tmp_path / "libx.so")
    names = ("libx.so.1.0", "libx.so.1", "libx.so", "m.gguf", "vocab.gguf")
    assert stage(bench, {name: tmp_path / name for name in names}).sent_bytes == 3 * MB


@pytest.mark.parametrize("name", ["lib/libbig.so", "lib/libsmall.so", "models/model.gguf"])
def test_a_change_of_the_same_size_is_noticed_on_either_side(bench, files, name):
    stage(bench, files)
    for changed in (on_device(bench, f"{root(bench)}/setups/one/{name}"), files[name]):
        flip_a_byte(changed)
        assert pending(bench.devices[0], plan_for(bench, files)).files == (f"{root(bench)}/setups/one/{name}",)
        assert stage(bench, files).sent == (f"{root(bench)}/setups/one/{name}",)
    assert stored(bench) == ["model.gguf"]


def test_what_was_only_touched_is_not_sent(bench, files):
    stage(bench, files)
    for name in ("lib/libbig.so", "lib/libsmall.so", "models/model.gguf"):
        on_device(bench, f"{root(bench)}/setups/one/{name}").touch()
        files[name].touch()
    assert pending(bench.devices[0], plan_for(bench, files)).disk_bytes == 0
    assert stage(bench, files).sent_bytes == 0


def test_deleted_files_and_lost_modes_come_back(bench, files):
    stage(bench, files)
    shutil.rmtree(on_device(bench, f"{root(bench)}/setups/one/lib"))
    on_device(bench, f"{root(bench)}/setups/one/models/model.gguf").unlink()
    on_device(bench, f"{root(bench)}/setups/one/bin/run").chmod(0o644)
    assert stage(bench, files).sent_bytes == MB + 5000
    assert os.access(on_device(bench, f"{root(bench)}/setups/one/bin/run"), os.X_OK)
    shutil.rmtree(on_device(bench, f"{root(bench)}/store"))
    assert stage(bench, files).sent_bytes == 3 * MB


def test_a_new_version_of_a_model_leaves_another_setup_the_old_one(bench, files):
    stage(bench, files)
    stage(bench, files, "two")
    old = files["models/model.gguf"].read_bytes()
    flip_a_byte(files["models/model.gguf"])
    stage(bench, files, "two")
    assert on_device(bench, f"{root(bench)}/setups/one/models/model.gguf").read_bytes() == old


def test_files_may_swap_names(bench, tmp_path):
    a, b = library(tmp_path / "a.so"), library(tmp_path / "b.so")
    stage(bench, {"lib/a.so": a, "dsp/a.so": b})
    assert stage(bench, {"lib/a.so": b, "dsp/a.so": a}).sent_bytes == 0


def test_stale_files_go_and_the_users_stay_or_are_set_aside(bench, files):
    stage(bench, files | {"dsp/old.cfg": b"x", "dsp/libskel.so": b"x", "edited.cfg": b"x"})
    untouched = (
        "run.sh",
        "dsp/run.farf",
        "output.raw",
        "out/model1.so",
        "out/libbig.so",
        "lib/libmine.so",
        "edited.cfg",
    )
    in_the_way = ("dsp/cdsp/libskel.so", "hparams.json", "libbig.so", "new.json", "wanted/result.raw")
    before = {
        name: write(on_device(bench, f"{root(bench)}/setups/one/{name}"), 10).read_bytes()
        for name in (*untouched, *in_the_way)
    }

    staged = stage(bench, files | {"dsp/libskel.so": b"x", "new.json": b"{}", "wanted": b""})
    assert staged.removed == (f"{root(bench)}/setups/one/dsp/old.cfg", f"{root(bench)}/setups/one/wanted")
    assert list(staged.set_aside) == [f"{root(bench)}/setups/one/{name}" for name in in_the_way]
    for name, data in before.items():
        assert (
            on_device(
                bench, staged.set_aside.get(f"{root(bench)}/setups/one/{name}", f"{root(bench)}/setups/one/{name}")
            ).read_bytes()
            == data
        )
    assert not on_device(bench, f"{root(bench)}/setups/one/dsp/old.cfg").exists()


def test_a_file_and_a_folder_may_trade_places(bench):
    stage(bench, {"a": b"1", "b/c": b"2"})
    stage(bench, {"a/c": b"1", "b": b"2"})


def test_a_users_own_folder_is_linked_to_and_never_written_through(bench, tmp_path):
    device, theirs = bench.devices[0], write(bench.tmp() / "mine/libx.so", 100)
    plan = plan_for(bench, {"model": DevicePath(f"{home(bench)}/mine")})
    assert apply(device, plan, Job()).sent_bytes == 0
    assert str(on_device(bench, f"{root(bench)}/setups/one/model").readlink()) == f"{home(bench)}/mine"
    assert pending(device, plan).files == ()

    before = theirs.read_bytes()
    stage(bench, {"model/libx.so": b"new"})
    clean(device, Job(), EVERYTHING)
    assert theirs.read_bytes() == before


def test_a_staged_model_may_be_named_as_being_on_the_device(bench, files):
    stage(bench, files)
    path = f"{root(bench)}/setups/one/models/model.gguf"
    for place in ("models/model.gguf", "models/other.gguf"):
        apply(bench.devices[0], plan_for(bench, {place: DevicePath(path)}), Job())
        assert on_device(bench, path).read_bytes() == files["models/model.gguf"].read_bytes()


def test_libraries_that_are_on_the_device_do_not_cross_the_cable(bench):
    theirs = {name: library(bench.tmp() / "by-hand" / name, size) for name, size in (("a.so", MB), ("b.so", 99))}
    plan = plan_for(bench, DeviceFolder(bench.devices[0], f"{home(bench)}/by-hand").files())
    assert apply(bench.devices[0], plan, Job()).sent_bytes == 0
    assert bench.received() < 200_000
    assert wrong_files(bench, plan_for(bench, theirs)) == []
    assert pending(bench.devices[0], plan).files == ()


def test_names_stay_names(bench, tmp_path):
    names = ["a b", "模型 é", "$(touch x) 'q' \"d\" `b`;*", "-rf", "back\\slash", "a|b", "模" * 80]
    sizes = {"small": 10, "data": 300_000}
    files = {f"{kind} ü/{name}": write(tmp_path / kind / name, sizes[kind]) for name in names for kind in sizes}
    stage(bench, files, "my 模型")
    for name in files:
        on_device(bench, f"{root(bench)}/setups/my 模型/{name}").touch()
    assert stage(bench, files, "my 模型").sent_bytes == 0
    with pytest.raises(BadInput, match="control character"):
        stage(bench, {"two\nlines": b""})


def test_hundreds_of_small_files_travel_together(bench, tmp_path):
    files = {f"kv/{n % 3}/{n}.raw": write(tmp_path / f"{n}.raw", n * 70) for n in range(600)}
    stage(bench, files)
    assert len(bench.devices[0].journal) < 20


def test_memory_stays_flat(bench, tmp_path):
    with (tmp_path / "m.gguf").open("wb") as file:
        file.truncate(100 * MB)
    tracemalloc.start()
    apply(bench.devices[0], plan_for(bench, {"m.gguf": tmp_path / "m.gguf"}), Job())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * MB


def test_a_source_that_changes_on_the_way_gets_no_final_name(bench, tmp_path):
    model = write(tmp_path / "m.gguf", 5 * MB)
    plan = plan_for(bench, {"m.gguf": model})
    job = Job(lambda progress: progress.done == 3 << 20 and flip_a_byte(model))
    for _ in range(2):
        with pytest.raises(SourceChanged):
            apply(bench.devices[0], plan, job)
    assert not on_device(bench, f"{root(bench)}/setups/one").exists()
    stage(bench, {"m.gguf": model})


def test_an_error_stops_staging(bench, files):
    plan = plan_for(bench, files, findings=(Finding("wrong-abi", Severity.ERROR, "It is 32-bit"),))
    with pytest.raises(NotStaged, match="32-bit"):
        apply(bench.devices[0], plan, Job())
    assert list(bench.tmp().iterdir()) == []


def test_two_at_once_send_it_once(rig, tmp_path):
    bench, files = rig("sa8295", mbps=20), package(tmp_path, 12 * MB)
    plans = [plan_for(bench, files, name) for name in ("one", "one", "two")]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda plan: apply(bench.hub.open(bench.serials[0]), plan, Job()), plans))
    assert sum(staged.sent_bytes for staged in results) < 14 * MB
    assert [wrong_files(bench, plan) or pending(bench.devices[0], plan).files for plan in plans] == [()] * 3


def test_the_lock_lasts_while_its_holder_is_heard_from_and_no_longer(rig, monkeypatch):
    device = rig("sa8295").devices[0]

    def can_lock():
        with device.lock() as held:
            return held

    monkeypatch.setattr(scripts, "LEASE_SECONDS", 2)
    with device.lock() as held:
        time.sleep(3)
        assert held and not can_lock()
    wait_until(can_lock)
    monkeypatch.setattr(shell, "kept_alive", lambda *_: nullcontext())  # As silent as a dead Wi-Fi link.
    with device.lock():
        wait_until(can_lock)


def test_a_device_without_flock_still_stages(rig, files):
    stage(rig(PROFILES["sa8295"].plus(missing_tools=("flock",))), files)


def test_a_damaged_manifest_costs_hashing_and_a_newer_one_is_left_alone(bench, files):
    stage(bench, files)
    path = on_device(bench, f"{root(bench)}/manifest.json")
    path.write_bytes(path.read_bytes()[:99])
    assert stage(bench, files).sent_bytes == 0

    path.write_text('{"version": 2, "files": []}')
    with pytest.raises(WorkbenchError, match="newer Workbench"):
        stage(bench, files, "two")
    assert path.read_text() == '{"version": 2, "files": []}'
    clean(bench.devices[0], Job(), EVERYTHING, {file.path for file in results(bench.devices[0], Job(), EVERYTHING)})
    assert list(on_device(bench, root(bench)).iterdir()) == []
    stage(bench, files)


def test_clean_keeps_a_model_until_its_last_setup_goes(bench, files, tmp_path):
    device = bench.devices[0]
    stage(bench, {"old.gguf": write(tmp_path / "old.gguf", 2 * MB)})
    stage(bench, files)
    stage(bench, files, "two")
    write(on_device(bench, f"{root(bench)}/drafts/half"), 1000)
    assert [(item.name, item.size, item.used_by) for item in usage(device).items] == [
        ("model.gguf", 3 * MB, ("one", "two")),
        ("old.gguf", 2 * MB, ()),
        ("one", 1_405_002, ()),
        ("two", 1_405_002, ()),
        ("unfinished transfers", 1000, ()),
    ]

    def removed(*setups, **what):
        return [
            item.name for item in clean(device, Job(), Selection(find_setups(device, Job(), setups), **what)).removed
        ]

    with pytest.raises(BadInput, match="No setup named tow"):
        removed("one", "tow")
    assert removed("one") == ["one"]
    assert removed(unused=True) == ["old.gguf", "unfinished transfers"]
    assert stage(bench, files, "two") == Staged()
    assert removed("two") == ["model.gguf", "two"]
    assert usage(device).items == ()
