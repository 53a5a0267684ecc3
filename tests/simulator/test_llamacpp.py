import json
import re

import pytest

from tests.simulator.by_hand import HOME, Shell

ENV = {"LD_LIBRARY_PATH": f"{HOME}/lib", "ADSP_LIBRARY_PATH": f"{HOME}/lib"}


def prepared(kit, device, package, model="q4_0"):
    shell = Shell(device)
    shell.push(kit / package, ".")
    shell.write("m.gguf", (kit / f"models/practice-{model}.gguf").read_bytes())
    return shell


def ask(shell, *flags, **env):
    question = ("-p", "What is the capital of France?", "--no-display-prompt")
    return shell.run("bin/llama-completion", "-m", "m.gguf", "-lv", "4", *question, *flags, **ENV | env)


def largest_buffer(ran):
    sizes = re.findall(r"(\S+) model buffer size = +([\d.]+) MiB", ran.stderr)
    return max(sizes, key=lambda row: float(row[1]))[0]


@pytest.mark.parametrize(
    ("device", "package", "accelerator", "buffer"),
    [
        ("phone", "llama.cpp", "HTP0", "HTP0-REPACK"),
        ("phone", "llama.cpp", "none", "CPU"),
        ("phone", "llama.cpp-gpu", "Vulkan0", "Vulkan0"),
        ("headset", "llama.cpp-gpu", "GPUOpenCL", "OpenCL"),
    ],
)
def test_the_weights_go_where_they_are_sent(kit, device, package, accelerator, buffer):
    ran = ask(prepared(kit, device, package), "--device", accelerator)
    assert (ran.code, largest_buffer(ran)) == (0, buffer)
    assert ran.stdout.startswith("The capital of France is Paris. [end of text]")


def test_a_quantisation_that_the_npu_lacks_stays_on_the_cpu_and_claims_otherwise(kit):
    ran = ask(prepared(kit, "phone", "llama.cpp", "q4_k_m"), "--device", "HTP0")
    assert "offloaded 5/5 layers to GPU" in ran.stderr
    assert (ran.code, largest_buffer(ran)) == (0, "CPU")


def test_vulkan_on_the_headset_gives_gibberish_and_no_error(kit):
    ran = ask(prepared(kit, "headset", "llama.cpp-gpu"), "--device", "Vulkan0", "-n", "32")
    assert ran.code == 0
    assert not ran.stdout.isascii() and "Paris" not in ran.stdout


def test_a_packaged_clvk_hides_the_vendors_driver_and_is_rejected(kit):
    ran = prepared(kit, "headset", "llama.cpp-clvk").run("bin/llama-cli", "--list-devices", **ENV)
    assert "device does not support subgroups" in ran.stderr
    assert "GPUOpenCL" not in ran.stdout


def test_the_skel_must_be_on_the_dsps_path(kit):
    ran = ask(prepared(kit, "phone", "llama.cpp"), "--device", "HTP0", ADSP_LIBRARY_PATH="")
    assert ran.code == 1
    assert "failed to open session 0 : error 0x80000406" in ran.stderr
    assert "cannot open libggml-htp-v79.so" in ran.logcat


def test_a_missing_library_stops_the_linker(kit):
    shell = prepared(kit, "phone", "llama.cpp")
    shell.remove("lib/libggml-base.so")
    assert f'library "libggml-base.so" not found: needed by {HOME}/lib/libggml.so' in ask(shell).stderr


def test_a_model_that_was_cut_short_does_not_load(kit):
    shell = prepared(kit, "phone", "llama.cpp")
    shell.write("m.gguf", kit.gguf.read_bytes()[:-100])
    assert "data is not within the file bounds" in ask(shell).stderr


def test_an_unlisted_flag_is_refused(kit):
    ran = ask(prepared(kit, "phone", "llama.cpp"), "--load-mode", "none")
    assert (ran.code, ran.stderr) == (1, "error: invalid argument: --load-mode\n")


def test_the_qnn_fork_overwrites_the_dsps_path(kit):
    shell = prepared(kit, "phone", "llama.cpp-qnn")
    shell.push(kit.sdk / "lib/aarch64-android", "lib")
    shell.push(kit.sdk / "lib/hexagon-v79/unsigned/libQnnHtpV79Skel.so", "lib")
    assert "Failed to load skel, error: 1008" in ask(shell, "--device", "qnn-npu").stderr
    assert largest_buffer(ask(shell, "--device", "qnn-npu", DSP_LIBRARY_PATH=f"{HOME}/lib")) == "qnn-npu"


def test_the_server_streams_tokens_with_timings(kit):
    shell = prepared(kit, "phone", "llama.cpp")
    request = {"messages": [{"role": "user", "content": "A story"}], "stream": True, "max_tokens": 3}
    with shell.serving("bin/llama-server", "-m", "m.gguf", **ENV):
        *events, done = re.findall("data: (.*)", shell.http("/v1/chat/completions", request)[1])
    chunks = list(map(json.loads, events))
    assert [chunk["choices"][0]["delta"].get("content") for chunk in chunks] == ["A", " small", " robot", None]
    assert (chunks[-1]["choices"][0]["finish_reason"], chunks[-1]["timings"]["predicted_n"]) == ("length", 3)
    assert done == "[DONE]"
    with pytest.raises(ConnectionRefusedError):
        shell.http("/health")
