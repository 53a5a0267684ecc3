"""From a device and nothing else to tokens."""

import json
import os
import shutil
from pathlib import Path

import pytest

from workbench.inventory.facts import Fact, Facts
from workbench.runtimes.llamacpp.releases import build_for
from workbench.setups.setup import Backend
from workbench.simulator.builders import write_gguf
from workbench.simulator.kit import make_kit

QUESTION = "What is the capital of France?"
PHONE = ("-s", "simulated-phone")
DEFAULT = "bartowski/Llama-3.2-1B-Instruct-GGUF", "Llama-3.2-1B-Instruct-Q4_0.gguf"


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    return make_kit(tmp_path_factory.mktemp("kit"))


@pytest.fixture
def phone(rig, hub, kit):
    hub.add_release("b100", android_arm64_snapdragon=kit / "llama.cpp", android_arm64=kit / "llama.cpp-cpu")
    hub.add_model(*DEFAULT, kit.gguf)
    return rig("sm8750")


def record(result):
    return json.loads(result.stdout)


def test_real_llama_cpp_answers_and_then_needs_no_network(rig, hub, cli, llama_package, smol_model):
    rig("linux-board")
    hub.add_release("b9222", ubuntu_x64=llama_package)
    hub.add_model(*DEFAULT, smol_model)
    hub.cut_at = 50_000_000

    unasked = cli("chat", stdin=QUESTION)
    assert (unasked.exit_code, hub.requests) == (2, [])
    for said in ("llama.cpp for the CPU", "licence: MIT", "Llama 3.2 1B", "about 773 MB", "--yes"):
        assert said in unasked.stderr

    assert "Paris" in cli("chat", "--yes", "-n", 16, "--temperature", 0, "--threads", 1, stdin=QUESTION).stdout
    assert hub.sent_bytes(".gguf") == smol_model.stat().st_size
    hub.requests.clear()
    again = cli("stage", "--json")
    assert (again.exit_code, record(again)["sent_bytes"], hub.requests) == (0, 0, [])


def test_practice_walks_the_same_path_with_no_network(cli, hub):
    assert cli("--simulate", "chat", stdin=QUESTION).exit_code == 2
    first = cli("--simulate", "chat", "--yes", stdin=QUESTION)
    assert "Paris" in first.stdout and "SIMULATED" in first.stderr
    assert record(cli("--simulate", "run", "-p", QUESTION, "--json"))["backend"] == "npu"
    car = cli("--simulate", "-s", "simulated-sa8295", "run", "-p", QUESTION, "--json", "--yes")
    assert (record(car)["backend"], "QAIRT SDK" in " ".join(car.stderr.split())) == ("cpu", True)
    assert hub.requests == [] and not Path(os.environ["HF_HOME"]).exists()
    assert record(cli("downloads", "--json")) == []


@pytest.mark.parametrize("runtime", ["release:latest", "a folder"])
def test_a_model_that_cannot_fit_is_refused_on_its_header(phone, hub, cli, kit, tmp_path, runtime):
    huge = write_gguf(tmp_path / "huge-Q4_0.gguf", tensors={"blk.0.attn_q.weight": ("F16", (1000, 20_000_000))})
    hub.add_model("org/huge", huge.name, huge, digest="a" * 64)
    runtime = runtime if ":" in runtime else kit / "llama.cpp"
    for command in ("doctor", "stage", "get"):
        result = cli(command, "--runtime", runtime, "--model", "hf:org/huge", "--json")
        assert (result.exit_code, "out-of-memory" in [each["cause"] for each in record(result)["findings"]]) == (
            1,
            True,
        )
    assert (hub.sent_bytes(".gguf") < 1_000_000, hub.sent_bytes(".tar.gz")) == (True, 0)


def test_a_check_downloads_only_the_header_and_asks_only_once(phone, hub, cli, kit):
    assert "its header only" in cli("doctor", "--yes").stderr
    assert hub.sent_bytes(".gguf") < kit.gguf.stat().st_size / 2
    hub.requests.clear()
    assert (cli("doctor").exit_code, cli("stage").exit_code, hub.requests) == (0, 2, [])


def test_a_damaged_download_is_not_staged(phone, hub, cli, kit):
    hub.corrupt_at = kit.gguf.stat().st_size - 1
    assert "hash is not the published one" in cli("stage", "--yes").stderr
    assert not list(phone.tmp().rglob("*.gguf"))
    hub.corrupt_at = None
    assert cli("stage", "--yes").exit_code == 0


def test_latest_keeps_its_tag_until_it_is_updated(phone, hub, cli, kit):
    def tag(*flags):
        return record(cli("get", "--runtime", "release:latest", "--yes", "--json", *flags))["runtime"]

    assert tag() == "release:b100"
    hub.add_release("b101")
    assert "b101 of llama.cpp has no archive for android-arm64-snapdragon" in cli("get", "--update").stderr
    hub.add_release("b102", android_arm64_snapdragon=kit / "llama.cpp")
    assert (tag(), tag("--update"), tag()) == ("release:b100", "release:b102", "release:b102")
    assert "has no release b7" in cli("get", "--runtime", "release:b7").stderr
    hub.refusal = (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1800000000"}, b"")
    assert "Try again after" in cli("get", "--update").stderr


def test_a_damaged_archive_is_not_unpacked(phone, hub, cli, kit):
    hub.corrupt_at = 5000
    for hub.hides_hashes, complaint in ((False, "not the published one"), (True, "damaged")):
        assert complaint in cli("doctor", "--model", kit.gguf, "--yes").stderr
        assert record(cli("downloads", "--json")) == []


def test_models_at_hand_come_first_and_need_no_download(phone, hub, cli, kit):
    listed = record(cli("models", "--json"))
    assert (listed[0]["model"], listed[0]["fits"], hub.requests) == (f"hf:{DEFAULT[0]}:Q4_0", True, [])
    assert listed[1]["published_speed"]["measured_by"] == "Qualcomm"
    shutil.copy(kit.gguf, phone.tmp() / "mine.gguf")
    assert record(cli("models", "--json"))[0]["model"] == "device:/data/local/tmp/mine.gguf"

    cli("stage", "--yes")
    assert [each["where"] for each in record(cli("models", "--json"))[:3]] == ["computer", "device", "hub"]
    cli("downloads", "--remove", "hf:{}/{}".format(*DEFAULT))
    hub.requests.clear()
    assert (cli("stage").exit_code, hub.requests) == (0, [])


@pytest.mark.parametrize("format", ["gztar", "zip"])
def test_an_archive_is_a_runtime_or_an_sdk(cli, kit, tmp_path, format):
    def packed(name):
        return shutil.make_archive(tmp_path / name, format, kit.folder, name)

    staged = cli("--simulate", "run", "--runtime", packed("llama.cpp"), "--model", kit.gguf, "-p", QUESTION, *PHONE)
    assert "Paris" in staged.stdout
    flags = ("--runtime", kit / "powerserve", "--model", kit / "models/practice-8G4", "--libs", packed("qairt"))
    assert cli("--simulate", "doctor", *flags, *PHONE).exit_code == 0


def test_nothing_is_downloaded_for_a_model_that_is_not_llama_cpps(phone, hub, cli, kit):
    assert "lacks --runtime" in cli("doctor", "--model", kit / "models/practice-8G4", "--yes").stderr
    assert "lacks --model" in cli("doctor", "--runtime", kit / "powerserve", "--yes").stderr
    assert "absent.gguf" in cli("doctor", "--model", "absent.gguf", "--yes").stderr
    assert hub.requests == []


def test_a_checkout_gets_its_build_command(cli, kit, tmp_path):
    for name in ("include/llama.h", "CMakeLists.txt", "scripts/snapdragon/build.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    said = cli("--simulate", "doctor", "--runtime", tmp_path, "--model", kit.gguf, *PHONE).stderr
    assert f"{tmp_path}/scripts/snapdragon/build.py --target android" in said
    assert f"--runtime {tmp_path}/pkg-android/llama.cpp" in said


@pytest.mark.parametrize(
    ("system", "abi", "arch", "features", "opencl", "kind"),
    [
        ("android", "arm64-v8a", "v79", ("neon", "i8mm"), ("libOpenCL.so",), "android-arm64-snapdragon"),
        ("android", "arm64-v8a", "v69", ("neon", "i8mm"), ("libOpenCL.so",), "android-arm64-snapdragon"),
        ("android", "arm64-v8a", "v79", ("neon", "i8mm"), (), "android-arm64"),
        ("android", "arm64-v8a", "v73", ("neon",), ("libOpenCL.so",), "android-arm64"),
        ("android", "arm64-v8a", "v68", None, ("libOpenCL.so",), "android-arm64"),
        ("linux", "arm64-v8a", "v73", ("neon",), (), "linux-arm64-snapdragon"),
        ("linux", "arm64-v8a", "v68", ("neon",), (), "ubuntu-arm64"),
        ("linux", "x86_64", None, ("avx2",), (), "ubuntu-x64"),
    ],
)
def test_the_archive_suits_the_device(system, abi, arch, features, opencl, kind):
    known = {"os": system, "abi": abi, "htp_arch": arch, "cpu_features": features, "opencl_library": opencl}
    build = build_for(Facts(**{name: Fact(value, "test") for name, value in known.items()}), Backend.AUTO)
    assert build.kind == kind
    assert bool(build.note) == (arch is not None and "NPU" not in build.runs_on)
