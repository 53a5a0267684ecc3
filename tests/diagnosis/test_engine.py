import gc
import html
import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.diagnosis.logs import CASCADE, NO_LIBCXX, NOISE, crash, logcat
from workbench.diagnosis.cascade import REACH
from workbench.diagnosis.catalogue import rules
from workbench.diagnosis.engine import Diagnoser, diagnose

FAR = NOISE * (REACH + 1)
DENIAL = logcat('avc: denied { open } for path="/dev/adsprpc-smd" dev="tmpfs"', level="W")
SAMPLES = [sample for _, _, rule in rules() for sample in rule.samples] + crash().splitlines()


def causes(text):
    return [finding.cause for finding in diagnose(text.encode())]


def test_a_cascade_is_one_finding_that_admits_what_it_cannot_tell():
    (finding,) = diagnose((NOISE + CASCADE).encode())
    assert finding.cause == "skel-load-failed"
    assert finding.lines == (2, 3)
    assert len(finding.consequences) == 5
    assert finding.candidates[:2] == ("skel-not-found", "dsp-dependency-missing")
    assert "doctor" in finding.check


@pytest.mark.parametrize("log", [NO_LIBCXX + CASCADE, CASCADE + logcat(NO_LIBCXX), CASCADE + FAR + logcat(NO_LIBCXX)])
def test_the_dlerror_wins_wherever_it_is(log):
    (finding,) = diagnose(log.encode())
    assert (finding.cause, finding.candidates) == ("dsp-dependency-missing", ())
    assert "libc++.so.1" in finding.title
    assert len(finding.consequences) == 7


def test_separate_failures_stay_separate_and_in_order():
    wrong_arch = "QnnDsp <E> Request feature arch with value 75 unsupported\n"
    runs = logcat(CASCADE, pid=1001) + logcat(wrong_arch, pid=1002) + crash()
    assert causes(runs) == ["skel-load-failed", "context-binary-incompatible", "dsp-crash"]
    assert causes(NO_LIBCXX + NO_LIBCXX.replace("libc++", "libc++abi")) == ["dsp-dependency-missing"] * 2


def test_a_symptom_follows_from_a_cause_only_when_it_is_near():
    fault, fallback = "ggml_opencl: device does not support FP16\n", "warning: no usable GPU found\n"
    assert causes(fault + fallback) == ["opencl-unsupported-device"]
    assert causes(fault + FAR + fallback) == ["opencl-unsupported-device", "cpu-fallback"]


def test_the_same_failure_all_night_is_still_one_finding():
    (finding,) = diagnose(((NO_LIBCXX * 3 + "Device Creation failure\nQNN SetupBackend failed\n" + FAR) * 20).encode())
    assert finding.occurrences == 60


def test_a_denial_counts_only_beside_a_failure_that_nothing_else_explains():
    no_transport = "QnnDsp <E> Transport layer setup failed: 14001\n"
    assert causes(DENIAL) == []
    assert causes(DENIAL + no_transport) == ["fastrpc-access-denied"]
    assert causes(DENIAL + "open_hal_session: opened device fd 9\n" + no_transport) == ["skel-load-failed"]
    assert causes(DENIAL + CASCADE) == ["skel-load-failed"], "0x80000406 comes from the DSP, so it was reached"


def test_a_miss_is_withdrawn_only_by_a_later_success_with_the_same_file():
    miss = "Warning: apps_std_fopen_with_env_fd failed with 0x2 for path /a/libx_skel.so name libx_skel.so\n"
    found = "Successfully opened file /b/libx_skel.so\n"
    assert causes((miss + found) * 50) == []
    assert causes(found + miss) == causes(miss + found.replace("libx", "liby")) == ["skel-not-found"]


def test_a_skel_that_opened_had_its_dependencies():
    miss = "Warning: apps_std_fopen_with_env_fd failed with 0x2 for path /a/./libc++.so.1 name ./libc++.so.1\n"
    assert causes(miss) == ["dsp-dependency-missing"]
    assert causes(miss + "Successfully opened handle 0xb400 for file:///libx_skel.so?_dom=cdsp\n") == []


@pytest.mark.parametrize(
    ("tag", "line"),
    [
        ("lowmemorykiller", "Kill 'com.android.chrome' (901), uid 10123, oom_score_adj 900 to free 181234kB rss"),
        ("libprocessgroup", "Successfully killed process cgroup uid 10123 pid 901 in 5ms"),
        ("Zygote", "Process 901 exited due to signal 9 (Killed)"),
        ("com.example.mail", 'Unable to open libpenguin.so: dlopen failed: library "libpenguin.so" not found.'),
        ("System.err", 'java.lang.UnsatisfiedLinkError: dlopen failed: library "libcrashlytics.so" not found'),
        (
            "linker",
            'library "/vendor/lib64/libgui.so" needed or dlopened by "/a.so" is not accessible for the namespace',
        ),
        ("linker", 'CANNOT LINK EXECUTABLE "/vendor/bin/hvdcp": library "libqmi.so" not found'),
        ("/vendor/bin/cdsprpcd", "fastrpc_apps_user.c:2912: Error 0x72: apps_dev_init failed for domain 3"),
        ("installd", "Failed to write cache: No space left on device"),
        ("MediaCodec", "hardware decoder busy, falling back to CPU"),
        ("kernel", "remoteproc remoteproc0: crash detected in modem: type fatal error"),
        ("sh", "sh: /sys/class/thermal/x: Permission denied"),
        ("DEBUG", "x0 0000000080000406 x1 000000008000040d"),
        ("scudo", "Scudo OOM: The process has exhausted 256M for size class 96."),
    ],
)
def test_androids_everyday_errors_raise_nothing(tag, line):
    assert causes(logcat(line, tag)) == []
    assert causes(f"2025-11-02 09:14:03.120  4242-4250  {tag:23} {'com.example.mail':35}  E  {line}") == []


def test_an_everyday_message_counts_when_a_runtime_prints_it_or_an_app_dies_of_it():
    line = 'java.lang.UnsatisfiedLinkError: dlopen failed: library "libfoo.so" not found'
    for tag in ("AndroidRuntime", "llama-android", "run     "):
        assert causes(logcat(line, tag)) == ["host-library-missing"]


@pytest.mark.parametrize(
    ("offloaded", "buffers", "expected"),
    [
        (17, {"CPU_REPACK": 700, "HTP0": 0.26}, ["cpu-fallback"]),
        (17, {"CPU": 225, "HTP0": 0.26, "HTP0-REPACK": 504}, []),
        (17, {"CPU": 700}, []),
        (1, {"CPU": 700, "OpenCL": 20}, []),
    ],
)
def test_weights_left_on_the_cpu(offloaded, buffers, expected):
    lines = [f"load_tensors: {name:>12} model buffer size = {size:8.2f} MiB" for name, size in buffers.items()]
    assert causes("\n".join([f"load_tensors: offloaded {offloaded}/17 layers to GPU", *lines])) == expected


def test_each_load_is_judged_alone_however_late_it_comes():
    def load(npu):
        sizes = f"CPU model buffer size = {700 - npu:.2f} MiB\nHTP0 model buffer size = {npu:.2f} MiB\n"
        return f"load_tensors: offloaded 17/17 layers to GPU\n{sizes}"

    (finding,) = diagnose((load(600) + NOISE * 5_000 + load(1) + load(600)).encode())
    assert (finding.cause, finding.lines) == ("cpu-fallback", (5_005, 5_006))


@pytest.mark.parametrize("form", ["> {}", ">> {}", "`{}`", "**{}**"])
def test_markdown_changes_nothing(form):
    assert causes(form.format("Killed")) == ["out-of-memory"]
    assert causes(form.format(logcat('dlopen failed: library "libpenguin.so" not found', "mail").strip())) == []


def test_the_line_that_names_something_gives_the_headline():
    (finding,) = diagnose(b"Killed\nOut of memory: Killed process 4242 (llama-cli) total-vm:9437184kB\n")
    assert finding.title == "The system killed llama-cli to free memory"


def test_a_killed_program_is_not_taken_for_the_result_of_an_npu_error():
    assert causes("<E> Failed to find available PD\nKilled\n") == ["dsp-memory", "out-of-memory"]


@pytest.mark.parametrize(
    "log",
    [
        'Failed to load OpenCL library from path libOpenCL.so error code: library "libOpenCL.so" not found',
        'dlopen failed: library "libOpenCL-pixel.so" not found\nINFO: Loaded OpenCL library with dlopen.',
        "tensor 'a' (q4_K) cannot be used with preferred buffer type Vulkan_Host, OpenCL too, using CPU instead",
        "SIGILL is the signal for an illegal instruction.",
        "tcm_migration.cc:1944:WARNING:no properties registered for q::Add_flat",
        "<V> validateNativeOps add_0:qti.aisw:ElementWiseAdd htp op validator failed 3110",
        "<V> Input[0] has incorrect Datatype 0x508.",
        "Can't open file:/data/user/0/com.alibaba.mnnllm.android/files/tmp/mnn_cachefile.bin",
        "whisper_full_with_state: initial prompt is too long (300 tokens), will use only the last 223 tokens",
        "mul_mat_impl: failed to get VTCM cache for src0, size: 9437184, will fallback to mem cache",
    ],
)
def test_a_first_try_or_an_answer_about_errors_raises_nothing(log):
    assert causes(log) == []


def test_a_version_warning_does_not_hide_the_error_after_it():
    warning = "[WARNING] [Qnn ExecuTorch]: Qnn API version 2.33.0 is mismatched.\n"
    assert causes(warning + "<E> Using newer context binary on old SDK") == ["context-binary-incompatible"]


def test_a_ban_on_the_cpu_follows_from_a_backend_that_did_not_load():
    ban = "assigned to the default CPU EP, but fallback to CPU EP has been explicitly disabled by the user."
    assert causes(f"QNN SetupBackend failed Unable to load backend\n{ban}") == ["stub-load-failed"]


def test_marks_say_what_each_line_is():
    lines = (NOISE + "<W> Initializing HtpProvider\n" + DENIAL + NO_LIBCXX * 20 + CASCADE).splitlines()
    diagnoser = Diagnoser()
    diagnoser.feed("\n".join(lines).encode())
    kinds = [mark and mark.kind for mark in map(diagnoser.mark, range(1, 99), lines)]
    assert kinds == [None, "harmless", "harmless", *["evidence"] * 20, *["consequence"] * 7]


def test_a_flood_is_counted_in_bounded_memory_and_hides_no_other_code():
    def flood(start, code=0x8000040D):
        line = "Error 0x{:x}: remote_handle64_invoke failed for handle 0x{:x}, method 5\n"
        return "".join(line.format(code, handle) for handle in range(start, start + 1000)).encode()

    diagnoser = Diagnoser()
    for start in range(100, 5100, 1000):
        diagnoser.feed(flood(start))
    tracemalloc.start()
    for start in range(5100, 25100, 1000):
        diagnoser.feed(flood(start))
    gc.collect()
    growth, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert growth < 20_000
    assert [finding.occurrences for finding in diagnoser.findings()] == [25_000]
    diagnoser.feed(flood(100, code=0x80000402))
    assert diagnoser.findings()[0].cause == "dsp-memory"


def test_what_interrupts_a_flood_is_found_on_its_own_line():
    flood = "QnnDsp <E> Request feature arch with value 75 unsupported\n" * 500
    chunks = [flood, flood + NOISE + crash() + flood, NOISE + NO_LIBCXX, NOISE]
    diagnoser = Diagnoser()
    for chunk in chunks:
        diagnoser.feed(chunk.encode())
    assert len(diagnoser.findings()) == 3
    assert diagnoser.findings() == diagnose("".join(chunks).encode())


def test_a_message_is_found_inside_a_huge_line():
    (finding,) = diagnose(b"1.0 " * 500_000 + NO_LIBCXX.strip().encode() + b" 1.0" * 500_000)
    assert len(finding.evidence[0]) <= 2_000


@given(st.lists(st.sampled_from(SAMPLES), max_size=40), st.integers(1, 7))
def test_how_a_log_is_cut_into_chunks_does_not_matter(lines, step):
    diagnoser = Diagnoser()
    for start in range(0, len(lines), step):
        diagnoser.feed("".join(f"{line}\n" for line in lines[start : start + step]).encode())
        diagnoser.findings()
    assert diagnoser.findings() == diagnose("\n".join(lines).encode())


@given(st.lists(st.one_of(st.binary(max_size=30), st.sampled_from(SAMPLES).map(str.encode)), max_size=20))
def test_any_bytes_give_findings_that_point_into_the_log(pieces):
    data = b"".join(pieces)
    for finding in diagnose(data):
        assert finding.title
        assert all(1 <= number <= data.count(b"\n") + 1 for number in finding.lines)


@pytest.mark.parametrize("escape", [html.escape, lambda text: re.sub(r"[_<>\[\]]", r"\\\g<0>", text)])
def test_a_paste_that_a_web_page_escaped_reads_the_same(escape):
    log = 'QnnDsp <E> Failed to map memory\nllama_model_load: error loading model: unknown model architecture: "a_b"\n'
    found = [(finding.cause, finding.title) for finding in diagnose(escape(log).encode())]
    assert found == [(finding.cause, finding.title) for finding in diagnose(log.encode())]
    assert [cause for cause, _ in found] == ["model-file-invalid", "dsp-memory"]


@pytest.mark.parametrize("stamp", ["I/Tag( 12): ", "[  12.000001] ", "      1700000000.123 1 1 I Tag: ", "03-14 "])
def test_a_garbled_answer_is_found_deep_in_any_format_of_log(stamp):
    diagnoser, noise = Diagnoser(), f"{stamp}all is well here\n".encode()
    diagnoser.feed(noise * 3000)
    diagnoser.feed(noise + b"If " + b"GGGG" * 40 + b"\n" + noise)
    assert [(finding.cause, finding.lines) for finding in diagnoser.findings()] == [("garbled-output", (3002,))]
