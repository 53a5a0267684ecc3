"""Models from a hub, through `workbench get` with no device."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.rig.hub import TOKEN, sha256
from workbench.choosing.offer import fetch_headers, finish_models
from workbench.downloads.sites import sites
from workbench.errors import Cancelled
from workbench.job import Job
from workbench.setups.location import HubModel
from workbench.setups.setup import Setup
from workbench.simulator.builders import write_gguf

MODEL = "hf:org/tiny-GGUF"
MIDDLE = 2_000_000


@pytest.fixture
def model(hub, tmp_path):
    path = write_gguf(tmp_path / "tiny-Q4_0.gguf", layers=16)
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(os.urandom(path.stat().st_size - 100_000))
    hub.add_model("org/tiny-GGUF", "tiny-Q4_K_M.gguf", write_gguf(tmp_path / "tiny-Q4_K_M.gguf", "Q4_K"))
    hub.add_model("org/tiny-GGUF", path.name, path)
    return path


@pytest.fixture
def get(cli):
    def run(model=MODEL, *words):
        result = cli("get", "--model", model, "--json", *words)
        record = json.loads(result.stdout)
        if result.exit_code:
            return "{title}. {remedy}".format(**record["error"])
        return [Path(file["path"]) for file in record["files"]]

    return run


def test_a_model_lands_in_the_shared_cache_and_then_needs_no_network(hub, model, get):
    repo = Path(os.environ["HF_HOME"], "hub/models--org--tiny-GGUF")
    assert get() == [path := repo / "snapshots" / hub.commit / model.name]
    assert path.samefile(repo / "blobs" / sha256(model)) and path.read_bytes() == model.read_bytes()
    assert (repo / "refs/main").read_text() == hub.commit
    assert hub.sent_bytes() == model.stat().st_size
    hub.requests.clear()
    assert get() == get("HF:org/tiny-GGUF:q4_0") == get(f"https://huggingface.co/org/tiny-GGUF/blob/main/{model.name}")
    assert hub.requests == []


def test_another_tools_download_is_used(hub, model, get, own_home, monkeypatch):
    paths = get()
    shutil.rmtree(own_home / "cache")
    hub.requests.clear()
    assert (get(), hub.requests) == (paths, [])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE is set" in get(f"{MODEL}:Q4_K_M")


def test_a_model_changes_only_on_request(hub, model, get, tmp_path):
    before = get()
    hub.commit = "d" * 40
    hub.add_model("org/tiny-GGUF", model.name, newer := write_gguf(tmp_path / "newer.gguf"))
    assert get() == before
    assert get(MODEL, "--update")[0].read_bytes() == newer.read_bytes()


def test_an_update_names_what_it_replaced_and_keeps_what_did_not_change(hub, model, get, cli, tmp_path):
    def listed():
        return sorted(each["name"] for each in json.loads(cli("downloads", "--json").stdout))

    get(f"{MODEL}:Q4_K_M")
    [old], current = get(), listed()
    older = f"{MODEL}/{model.name}@{hub.commit[:7]}"
    hub.commit = "d" * 40
    hub.add_model("org/tiny-GGUF", model.name, write_gguf(tmp_path / "newer.gguf"))
    assert f"--remove {older}" in cli("get", "--model", MODEL, "--update").stderr
    assert listed() == sorted([*current, older])
    blob = old.resolve()
    assert cli("downloads", "--remove", older).exit_code == 0
    assert (listed(), blob.exists()) == (current, False)


def test_a_split_model_that_is_partly_in_the_cache_is_not_offered(cli):
    repo = Path(os.environ["HF_HOME"], "hub/models--org--split")
    for name, text in (("refs/main", "a" * 40), (f"snapshots/{'a' * 40}/m-00001-of-00002.gguf", "GGUF")):
        (repo / name).parent.mkdir(parents=True)
        (repo / name).write_text(text)
    assert {each["where"] for each in json.loads(cli("models", "--json").stdout)} == {"hub"}


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_a_dropped_link_resumes(hub, model, get, ignores_ranges):
    hub.cut_at, hub.ignores_ranges = MIDDLE, ignores_ranges
    if ignores_ranges:
        fetch_headers(Setup(model=HubModel("org/tiny-GGUF")), sites(), Job())
        hub.cut_at = MIDDLE
    assert get()[0].read_bytes() == model.read_bytes()
    assert ignores_ranges or hub.sent_bytes() == model.stat().st_size


def test_a_killed_download_resumes(hub, model, get):
    hub.hold_at = MIDDLE
    with subprocess.Popen([sys.executable, "-m", "workbench", "get", "--model", MODEL]) as process:
        assert hub.holding.wait(120)
        [partial] = Path(os.environ["HF_HOME"]).rglob("*.incomplete")
        while partial.stat().st_size < hub.sent_bytes():
            time.sleep(0.01)
        process.kill()
    hub.hold_at = None
    assert get()[0].read_bytes() == model.read_bytes()
    assert hub.sent_bytes() == model.stat().st_size


def test_cancelling_does_not_wait_for_a_stalled_link(hub, model):
    setup, job = Setup(model=HubModel("org/tiny-GGUF")), Job()
    hub.hold_at = MIDDLE
    fetch_headers(setup, sites(), job)
    with ThreadPoolExecutor() as pool, pytest.raises(Cancelled):
        work = pool.submit(finish_models, setup, sites(), job)
        assert hub.holding.wait(60)
        job.cancel()
        work.result()
    assert not list(Path(os.environ["HF_HOME"]).rglob("*.gguf"))


def test_downloads_at_the_same_time_share_the_work(hub, model):
    setup = Setup(model=HubModel("org/tiny-GGUF"))
    fetch_headers(setup, sites(), Job())
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: finish_models(setup, sites(), Job()), range(4)))
    assert hub.sent_bytes() == model.stat().st_size


@pytest.mark.parametrize(("at", "complaint"), [(MIDDLE, "hash is not the published one"), (0, "not a model")])
def test_a_damaged_download_is_never_kept(hub, model, get, at, complaint):
    hub.corrupt_at = at
    assert complaint in get()
    assert not list(Path(os.environ["HF_HOME"], "hub").glob("models*/blobs/*"))
    hub.corrupt_at = None
    assert get()[0].read_bytes() == model.read_bytes()


def test_a_gated_model_needs_a_token_which_goes_to_the_hub_alone(hub, model, get, monkeypatch):
    hub.add_model("org/gated", model.name, model)
    assert "org/gated is gated. Accept its terms" in get("hf:org/gated")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("GITHUB_TOKEN", "for-github")
    assert get("hf:org/gated")[0].read_bytes() == model.read_bytes()
    assert {token for host, _, token in hub.requests if host.startswith("localhost")} == {None}
    assert sites().releases.token is None


def test_a_mirror_may_leave_hashes_out_of_its_list(hub, model, get):
    hub.hides_hashes = True
    assert get()[0].resolve().name == sha256(model)


def test_all_parts_of_a_split_model_are_fetched(hub, get, tmp_path):
    names = [f"Q4_0/big-Q4_0-0000{number}-of-00002.gguf" for number in (1, 2)]
    for number, name in enumerate(names):
        hub.add_model("org/big", name, write_gguf(tmp_path / name, metadata={"split.no": number, "split.count": 2}))
    assert [path.read_bytes() for path in get("hf:org/big")] == [(tmp_path / name).read_bytes() for name in names]


@pytest.mark.parametrize("name", ["../../evil.gguf", "/evil.gguf", "a\\..\\evil.gguf", "C:evil.gguf"])
def test_a_listed_name_cannot_lead_out_of_the_cache(hub, model, get, name):
    hub.add_model("org/odd", name, model)
    assert "has no GGUF model" in get("hf:org/odd")


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        (f"{MODEL}:Q5_K", "has no Q5_K file. It has: Q4_K_M, Q4_0."),
        (f"{MODEL}/tiny-Q4_1.gguf", "Did you mean tiny-Q4_0.gguf?"),
        ("hf:org/absent", "no repository org/absent. Check its spelling. If it is private, set HF_TOKEN"),
        ("hf:tiny", "Write hf:ORG/REPO"),
        ("hf:org/repo/../../x.gguf", "names no model"),
    ],
)
def test_a_wrong_name_gets_the_right_ones(hub, model, get, typed, complaint):
    assert complaint in get(typed)
    assert hub.sent == []


@pytest.mark.parametrize(
    ("refusal", "complaint"),
    [
        ((429, {}, b""), "rate limit"),
        ((503, {}, b""), "a fault of its own (HTTP 503)"),
        ((403, {}, b""), "If a proxy or a mirror is in use"),
        ((200, {}, b"<html>Sign in</html>"), "Wi-Fi sign-in page"),
        ((200, {}, {"sha": "../.."}), "cannot read"),
    ],
)
def test_a_refusal_gets_its_cause(hub, get, refusal, complaint):
    hub.refusal = refusal
    assert complaint in get()


def test_no_network_and_a_dead_proxy_are_told_apart(get, monkeypatch, closed_port):
    assert "Cannot reach 127.0.0.1" in get()
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", f"http://me:s3cret@127.0.0.1:{closed_port}")
    assert "The proxy did not connect" in get() and "s3cret" not in get()
    monkeypatch.setenv("HF_ENDPOINT", "mirror")
    assert "must start with https://" in get()


def test_a_full_disk_keeps_what_has_arrived(hub, model, get, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _: shutil._ntuple_diskusage(10**9, 0, 10**6))
        assert "on this computer, and 1.0 MB is free" in get()
    assert hub.sent_bytes() < 10**6
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert "disk is full" in get()
    assert get() and hub.sent_bytes() == model.stat().st_size


def test_only_the_named_download_is_removed(hub, model, get, cli):
    [kept], [removed] = get(f"{MODEL}:Q4_K_M"), get()
    listed = {each["name"]: each["bytes"] for each in json.loads(cli("downloads", "--json").stdout)}
    assert listed == {f"{MODEL}/{path.name}": path.stat().st_size for path in (kept, removed)}
    assert cli("downloads", "--remove", f"{MODEL}/{removed.name}", "--remove", MODEL).exit_code == 2
    assert removed.exists()
    assert cli("downloads", "--remove", f"{MODEL}/{removed.name}").exit_code == 0
    assert list(kept.resolve().parent.iterdir()) == [kept.resolve()]
