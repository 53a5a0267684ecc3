"""The command line that each runtime gets."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.runtimes.plans import FOLDER, HELP, make_plan
from workbench.artifacts.kinds import Gguf
from workbench.errors import BadInput
from workbench.inventory.facts import Cluster
from workbench.runtimes.base import PromptFile
from workbench.runtimes.cores import Cores, choose_cores
from workbench.runtimes.helptext import Help
from workbench.runtimes.llamacpp.launcher import LlamaLauncher
from workbench.runtimes.powerserve import POWERSERVE
from workbench.runtimes.powerserve.launcher import PowerServeLauncher
from workbench.setups.setup import Backend

GB = 10**9


class Answering:
    def __init__(self, text):
        self._text = text

    def help(self, *program):
        return Help(self._text)


def one_shot(plan, help_text=HELP, prompt_bytes=10):
    return LlamaLauncher(plan, Answering(help_text)).one_shot(PromptFile("/p", prompt_bytes))


def line(plan, help_text=HELP, **options):
    return " ".join(one_shot(plan, help_text, **options).argv) + " "


def without(*flags):
    return "".join(row for row in HELP.splitlines(True) if not any(flag in row for flag in flags))


def test_a_hexagon_run():
    clusters = (Cluster(tuple(range(6)), "Oryon"), Cluster((6, 7), "Oryon"))
    command = one_shot(make_plan(Backend.NPU, facts={"cpu_clusters": clusters}, model_bytes=GB))
    assert command.env == {"GGML_HEXAGON_NDEV": "1", "GGML_HEXAGON_OPPOLL": "1"}
    assert " ".join(command.argv[3:]) == (
        "-c 4096 -t 6 --cpu-mask 0xfc --cpu-strict 1 --device HTP0 -ngl 99 --no-mmap -fa on --ubatch-size 1024 "
        "-fit off -lv 4 -n 512 -st --no-display-prompt --no-escape -bf /p"
    )


@pytest.mark.parametrize(
    ("backend", "fields", "device"),
    [
        (Backend.CPU, {}, "none"),
        (Backend.OPENCL, {}, "GPUOpenCL"),
        (Backend.VULKAN, {}, "Vulkan0"),
        (Backend.NPU, {"uses_qnn": True}, "qnn-npu"),
        (Backend.NPU, {"model_bytes": int(4.7 * GB)}, "HTP0,HTP1"),
        (Backend.NPU, {"model_bytes": 12 * GB}, "HTP0,HTP1,HTP2,HTP3"),
        (Backend.NPU, {"model_bytes": 12 * GB, "facts": {"os": "android", "htp_arch": "v73"}}, "HTP0"),
        (Backend.NPU, {"env": {"GGML_HEXAGON_NDEV": "2"}}, "HTP0,HTP1"),
        (Backend.NPU, {"env": {"GGML_HEXAGON_DEVICES": "HTP0:0,HTP0:1"}}, "HTP0:0,HTP0:1"),
    ],
)
def test_the_device_is_always_named(backend, fields, device):
    assert f" --device {device} " in line(make_plan(backend, **fields))


def test_the_cpu_is_not_asked_to_offload():
    assert "-ngl" not in one_shot(make_plan()).argv


def test_flags_follow_the_builds_help():
    plan = make_plan(Backend.NPU)
    early = without("-st,", "-fa,", "-fit,", "-bf,") + "-fa,   --flash-attn      enable Flash Attention\n"
    assert re.search(r"-fa --ubatch-size .* -no-cnv .* -f /p $", line(plan, early))
    assert "-fit" not in line(plan, early)
    latest = without("--no-mmap") + "-lm,   --load-mode MODE      replaces --no-mmap\n"
    assert " --load-mode none " in line(plan, latest)
    assert "mmap" not in line(plan, latest)


@pytest.mark.parametrize(
    ("help_text", "expected"),
    [
        (HELP, ["4"]),
        (HELP.replace(", --no-log-prefix", ""), ["3"]),
        (without("3: info", "4: debug").replace(", --no-log-prefix", ""), []),
    ],
)
def test_verbosity_shows_the_buffer_lines_but_no_debug_lines(help_text, expected):
    assert re.findall(r"-lv (\d)", line(make_plan(), help_text)) == expected


def test_a_program_with_no_help_still_gets_a_single_turn():
    assert {"-st", "-c", "--device"} <= set(one_shot(make_plan(), "").argv)


def test_the_users_own_arguments_replace_ours_under_any_name():
    words = one_shot(make_plan(Backend.NPU, setup={"args": ("--ctx-size", "99", "-dev", "HTP1")})).argv
    assert not {"-c", "--device"} & set(words)
    assert words[-6:-2] == ("--ctx-size", "99", "-dev", "HTP1")


def test_the_context_grows_for_a_long_prompt_unless_it_was_set():
    assert " -c 34816 " in line(make_plan(), prompt_bytes=102_000)
    assert " -c 256 " in line(make_plan(setup={"context": 256}), prompt_bytes=102_000)


def test_the_server_stays_on_loopback_whatever_the_arguments():
    plan = make_plan(programs={"llama": "/llama"}, setup={"args": ("--host", "0.0.0.0")})
    words = LlamaLauncher(plan, Answering(HELP)).server(20001).argv
    assert (words[:2], words[-4:]) == (("/llama", "serve"), ("--host", "127.0.0.1", "--port", "20001"))


def test_chat_needs_a_server():
    with pytest.raises(BadInput, match="no llama-server"):
        LlamaLauncher(make_plan(), Answering(HELP)).server(20001)


@pytest.mark.parametrize(
    ("clusters", "setup", "expected"),
    [
        ([(3, "Cortex-A510"), (4, "Cortex-A715"), (1, "Cortex-X3")], {}, Cores(5, "0xf8")),
        ([(2, None), (5, None), (1, None)], {}, Cores(6, "0xfc")),
        ([(2, "Cortex-A78C"), (4, "Cortex-A78C")], {}, Cores(6)),
        ([(4, "Cortex-A53"), (4, "Cortex-A53")], {}, Cores(8)),
        ([(2, None)], {}, Cores(2)),
        ([], {}, Cores()),
        ([(4, "Cortex-A55"), (4, "Cortex-A77")], {"threads": 8}, Cores(8)),
        ([(4, "Cortex-A55"), (4, "Cortex-A77")], {"cpu_mask": "0xe0"}, Cores(3, "0xe0")),
    ],
)
def test_threads_go_on_the_fast_cores(clusters, setup, expected):
    numbers = iter(range(16))
    built = tuple(Cluster(tuple(next(numbers) for _ in range(count)), name) for count, name in clusters)
    plan = make_plan(facts={"cpu_clusters": built}, setup=setup)
    assert choose_cores(plan.facts, plan.setup) == expected


def powerserve(backend, **fields):
    programs = {"powerserve-run": "/run"}
    plan = make_plan(backend, runtime=POWERSERVE, programs=programs, model="/w/m", dsp_folder="/w/q", **fields)
    help_text = "OPTIONS:\n  -n,     --n-predicts UINT   Specify the number\n          --no-qnn   Disable QNN\n"
    return PowerServeLauncher(plan, Answering(help_text)).one_shot(PromptFile("/p", 10))


def test_powerserve_runs_on_a_terminal_and_is_asked_for_one_token_more():
    command = powerserve(Backend.NPU, draft_model="/w/d", setup={"max_tokens": 8})
    assert command.pty
    assert " ".join(command.argv) == (
        f"/run -d {FOLDER} --lib-folder /w/q -m /w/m -n 9 --draft-model /w/d --use-spec -f /p"
    )


def test_powerserve_on_the_cpu_has_no_draft_and_no_flag_twice():
    words = powerserve(Backend.CPU, draft_model="/w/d", setup={"args": ("--n-predicts=3",)}).argv
    assert "--no-qnn" in words
    assert not {"--use-spec", "-n"} & set(words)


def test_a_flag_that_is_only_mentioned_is_not_accepted():
    assert "--list-devices" not in Help(HELP)
    assert all(flag in Help(HELP) for flag in ("--usage", "--no-conversation", "-no-cnv", "--cpu-strict"))


@given(st.text("-, \n\tabx"))
def test_any_text_can_be_read_as_help(text):
    assert "-a" not in Help(text) or "-a" in Help(text).about("-a")


def test_the_servers_context_grows_for_a_long_first_prompt():
    launcher = LlamaLauncher(make_plan(programs={"llama-server": "/s"}), Answering(HELP))
    assert "-c 8192" in " ".join(launcher.server(20001, prompt_bytes=21_000).argv)


@pytest.mark.parametrize(
    ("architecture", "listed", "expected"),
    [("llama", "none,draft-simple", ["draft-simple"]), ("llama", "none,ngram-mod", []), ("dflash", "draft-simple", [])],
)
def test_a_draft_model_is_switched_on_where_the_build_needs_that(architecture, listed, expected):
    draft = Gguf(source=None, parts=(), architecture=architecture)
    plan = make_plan(programs={"llama-server": "/s"}, draft_model="/d.gguf", draft_artifact=draft)
    words = LlamaLauncher(plan, Answering(f"{HELP}--spec-type {listed}\n")).server(20001).argv
    assert re.findall(r"--spec-type (\S+)", " ".join(words)) == expected
