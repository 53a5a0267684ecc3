import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.runtimes.base import Speeds
from workbench.runtimes.events import Shares
from workbench.runtimes.llamacpp import output
from workbench.runtimes.scanner import Scanner


def buffers(*pairs):
    return [f"0.00.158.280 I load_tensors: {name:>12} model buffer size = {size:8.2f} MiB" for name, size in pairs]


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([("CPU", 25), ("HTP0", 5), ("HTP0-REPACK", 70)], Shares(npu=0.75, cpu=0.25)),
        ([("HTP0-HOST", 50), ("HTP0:0", 25), ("HTP0:1", 25)], Shares(npu=0.5, cpu=0.5)),
        ([("CPU_Mapped", 25), ("OpenCL", 25), ("HTP1", 50)], Shares(npu=0.5, gpu=0.25, cpu=0.25)),
        ([("Vulkan_Host", 25), ("Vulkan0", 75)], Shares(gpu=0.75, cpu=0.25)),
        ([("qnn-npu", 50), ("qnn-cpu", 25), ("qnn-gpu", 25)], Shares(npu=0.5, gpu=0.25, cpu=0.25)),
        ([("CPU", 0), ("HTP0", 0), ("CPU_Mapped", 90), ("CPU_REPACK", 10)], Shares(cpu=1)),
        ([("CPU", 0)], None),
        ([("CPU", 10), ("Mystery0", 90)], None),
        ([], None),
    ],
)
def test_placement_is_the_sum_of_the_buffer_lines(pairs, expected):
    log = [
        "load_tensors: offloaded 17/17 layers to GPU",
        *buffers(*pairs),
        "llama_kv_cache:       HTP0 KV buffer size =   999.00 MiB",
    ]
    assert output.placement(log) == expected


@pytest.mark.parametrize("prefix", ["llama_perf_context_print: ", "0.00.114.906 I common_perf_print: ", ""])
def test_speeds_are_the_runtimes_own(prefix):
    log = [
        f"{prefix}prompt eval time =   250.00 ms /    17 tokens (   14.71 ms per token,    68.00 tokens per second)",
        f"{prefix}       eval time =   251.30 ms /    11 runs   (   22.85 ms per token,    43.77 tokens per second)",
    ]
    assert output.speeds(log) == Speeds(17, 0.25, 12, 68.0, 43.77)


@pytest.mark.parametrize(
    "line",
    [
        "eval time = 0.00 ms / 1 tokens ( 0.00 ms per token, 1000000.00 tokens per second)",
        "eval time = 0.00 ms / 1 runs   ( 0.00 ms per token,      inf tokens per second)",
        "eval time = 0.00 ms / 0 runs   ( -nan ms per token,     -nan tokens per second)",
    ],
)
def test_a_phase_with_nothing_to_time_has_no_speed(line):
    assert output.speeds([line]).decode_tps is None


@pytest.mark.parametrize(
    ("line", "build"),
    [
        ("build: 6884 (229bf6862) with clang for aarch64", "6884 (229bf6862)"),
        ("0.00.001.000 I common_params_print_info: build 9222 (3c585b3) with GNU", "9222 (3c585b3)"),
        ("build_info: b8646-0c58ba3", "b8646-0c58ba3"),
        ("general.name str = rebuild: 7", None),
    ],
)
def test_build(line, build):
    assert output.build([line]) == build


def test_the_end_marker_is_not_part_of_the_answer():
    assert "".join(output.completion_answer(Scanner("Paris. [end of text]\n\n\n"))) == "Paris."


@pytest.mark.parametrize(
    ("prompt", "echo"), [("Hi\n> there\n", "Hi\n> there\n"), ("é" * 300, "é" * 250 + " ... (truncated)")]
)
def test_the_chat_programs_frame_is_not_part_of_the_answer(prompt, echo):
    printed = (
        f"\nLoading model... \n\nbuild : b1\n\n> {echo}\n\n> Paris.\n\n[ Prompt: 9.7 t/s | Generation: 2.8 t/s ]\n"
    )
    assert "".join(output.chat_program_answer(Scanner(printed), prompt, pytest.fail)).rstrip() == "> Paris."


@given(st.lists(st.lists(st.sampled_from(["HTP0 ", "CPU ", "model buffer size = ", "1.50", " MiB", "9"])).map("".join)))
def test_shares_are_unknown_or_add_up_to_one(log):
    shares = output.placement(log)
    assert shares is None or sum(vars(shares).values()) == pytest.approx(1)
