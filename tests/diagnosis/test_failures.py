"""Whether a run failed, which failure is the root, and the fix for its setting."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.diagnosis.logs import CASCADE, NO_LIBCXX, NOISE, logcat
from workbench.diagnosis import engine
from workbench.diagnosis.context import Setting
from workbench.diagnosis.engine import Diagnoser, diagnose
from workbench.diagnosis.live import Diagnosed
from workbench.diagnosis.operations import failure_in
from workbench.diagnosis.relevance import NPU_AND_GPU
from workbench.logs.block import Block
from workbench.logs.formats import Record
from workbench.logs.view import View

ASSERT = "ggml/src/ggml.c:1710: GGML_ASSERT(view_src == NULL) failed\nAborted\n"
LOADING = "llama_model_loader: loaded meta data with 37 key-value pairs\n"
FINISHED = "common_perf_print:       total time =     812.44 ms /    21 tokens\n"
SEGFAULT = "Fatal signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x0 in tid 4250 (Thread-2)"
NO_SKEL = "Error 45: fopen failed for libQnnHtpV75Skel.so. (No such file or directory)\n"
ECHO = logcat("adbd service requested 'shell:./llama-cli || echo No space left on device; ls /vendor/dsp/cdsp'", "adbd")


def fed(text):
    diagnoser = Diagnoser()
    diagnoser.feed(text.encode())
    return diagnoser


def causes(text):
    return [finding.cause for finding in diagnose(text.encode())]


@pytest.mark.parametrize(
    ("log", "failed"),
    [
        ("", None),
        (LOADING, None),
        (LOADING + FINISHED, False),
        ("llama_decode: failed to decode, ret = 1\n" + FINISHED, False),
        (ASSERT, True),
        (ASSERT + LOADING + FINISHED, True),
        ("warning: no usable GPU found\n" + FINISHED, True),
    ],
)
def test_whether_it_failed(log, failed):
    assert fed(log).failed() is failed


@pytest.mark.parametrize(
    ("before", "stage", "check"),
    [("", None, "verbose"), (LOADING, "context", "doctor"), (LOADING + "generate: n_ctx = 512\n", "execute", "CPU")],
)
def test_an_unknown_failure_gives_its_first_line_component_stage_and_a_check(before, stage, check):
    (finding,) = diagnose((before + ASSERT).encode())
    assert (finding.cause, finding.component, finding.stage) == ("runtime-failed", "llama.cpp", stage)
    assert "GGML_ASSERT" in finding.evidence[0]
    assert check in finding.check


@pytest.mark.parametrize(
    "line",
    [
        "ggml-hex: HTP0 failed to query hwinfo (0x14), using defaults",
        "decode: cannot decode batches with this context (calling encode() instead)",
        "llama_context: failed to allocate the layer input device buffer, using host copies",
        "The model cannot run fast on a phone, so you should try a smaller one.",
    ],
)
def test_a_failure_that_the_runtime_works_around_raises_nothing(line):
    assert causes(line) == []


MARKED = "[ERROR] [Qnn ExecuTorch]: Fail to make device config.\n"
UNMARKED = "MNN_QNN: Failed to find raw shape o_0_0\n"


def steps(count):
    return "".join(f"step {'ghijklmnop'[number // 10]}{'ghijklmnop'[number % 10]}\n" for number in range(count))


@pytest.mark.parametrize(
    "line",
    [
        MARKED,
        UNMARKED,
        "     0.0ms [ ERROR ] output is nullptr",
        "2025-01-01 10:00:00,123 - 235 - ERROR - Encountered an unknown encoding",
        "[2025-01-01 10:00:00.123] [error] plugin not found",
        "0.00.123.456 E main: the batch is empty",
        logcat("Failed to get metadata", "ExecuTorch"),
        "SIGSEGV: segmentation violation\n" + steps(30),
    ],
)
def test_an_error_in_words_that_no_rule_knows_is_a_failure(line):
    assert causes(line) == ["runtime-failed"]


@pytest.mark.parametrize(
    ("log", "failed"),
    [
        (UNMARKED + steps(3), True),
        (UNMARKED + steps(4), None),
        (MARKED + steps(19), True),
        (MARKED + steps(20), None),
        (MARKED + LOADING, None),
        (MARKED + FINISHED, False),
        ("Unsupported operator: Einsum\n" + FINISHED, False),
    ],
)
def test_an_error_that_the_program_survives_is_no_failure(log, failed):
    assert fed(log).failed() is failed


def test_a_long_log_that_names_no_runtime_is_another_programs():
    log = steps(100) + "[error] the worker is not ready\n"
    assert causes(log) == []
    assert causes("llama_model_loader: loaded meta data\n" + log) == ["runtime-failed"]


def test_the_first_line_is_not_an_error_that_the_program_survived():
    (finding,) = diagnose((UNMARKED + steps(4) + ASSERT).encode())
    assert "GGML_ASSERT" in finding.evidence[0]


@pytest.mark.parametrize(
    "line",
    [
        "ERROR: [Qnn] Failed to initialize HTP RPC polling.",
        "QnnDsp <E> Error 0x200: failed to close queue",
        "[ERROR] [Qnn ExecuTorch]: Failed to free QNN backend_handle. Backend ID 6, error 4011",
        "ggml-hex: FastRPC capability query failed (err -1)",
        "[ERROR] Graph finalized in 12 ms",
        "Can't open file:.tempcache",
        "2027-01-01 10:00:00, Info    Setup    Failed to get the next element",
        "[WARN] Unsupported operator: Einsum",
        "llama_context: n_ctx_seq (8192) > n_ctx_train (2048) -- possible training context overflow",
        "  Error Correction support                        No",
        "{{ raise_exception('Unsupported data type') }}",
        "[Mon Jan  2 10:00:00 2027] cfg80211: failed to load regulatory.db",
        logcat("Failed to find layer com.example.llama/MainActivity", "SurfaceFlinger"),
        logcat("failed to create session for com.example.llama", "WindowManager"),
        logcat("Unable to open libbeluga.so", "m.example.llama"),
        "2025-11-02 09:14:03.120  4242-4250  OpenGLRenderer   com.example.llama    E  Unable to match the swap.",
    ],
)
def test_an_error_that_does_not_stop_a_run_or_is_not_a_runtimes_raises_nothing(line):
    assert causes(line) == []


def test_general_words_add_no_second_cause_to_a_known_message():
    general = "Error: could not open model file x.gguf\n"
    assert causes(general) == ["model-file-invalid"]
    assert causes(general + NO_LIBCXX) == causes(NO_LIBCXX + general) == ["dsp-dependency-missing"]
    assert causes(MARKED + "warning: no usable GPU found\n") == ["cpu-fallback"]


def test_an_exception_keeps_the_cause_that_its_words_give():
    assert causes("RuntimeError: Unsupported chipset: qcs6490\n" + FINISHED) == ["soc-unsupported"]


@pytest.mark.parametrize(
    ("sign", "log"),
    [("/data/local/tmp/qnn", "adb logcat"), ("ubuntu@rubikpi:~$ ./run", "journalctl"), ("QnnHtp.dll", "verbose")],
)
def test_the_check_reads_a_log_that_the_setting_has(sign, log):
    (finding,) = diagnose(f"{sign}\n{CASCADE}".encode())
    assert log in finding.check
    assert ("logcat" in finding.check) == (log == "adb logcat")


def test_a_skel_that_the_same_process_opens_at_its_second_try_was_not_missing():
    opened = "remote_handle64_open: Successfully opened handle 0xb4 for file:///libQnnHtpV68Skel.so?_dom=cdsp"
    assert causes(logcat(NO_LIBCXX, pid=1001) + logcat(opened, pid=1001)) == []
    assert causes(logcat(NO_LIBCXX, pid=1001) + logcat(opened, pid=1002)) == ["dsp-dependency-missing"]
    assert causes(logcat(NO_LIBCXX + opened.replace("QnnHtpV68", "other_"))) == ["dsp-dependency-missing"]


def test_an_abort_folds_under_a_known_cause():
    (finding,) = diagnose((CASCADE + ASSERT).encode())
    assert finding.cause == "skel-load-failed"
    assert finding.consequences[-1] == "Aborted"


def test_a_crash_counts_only_in_a_process_that_runs_a_model():
    runtime = logcat(LOADING, "chat", "I", pid=1001)
    other_app = (
        logcat(SEGFAULT, "libc", "F", pid=2002)
        + logcat("Abort message: 'oops'\n#00 pc 000000000004f2a0 /system/lib64/libhwui.so", "DEBUG", "F", pid=2003)
        + logcat("FATAL EXCEPTION: main\njava.lang.OutOfMemoryError: Failed to allocate", "AndroidRuntime", pid=2004)
    )
    assert causes(runtime + other_app) == []
    assert causes(runtime + other_app + logcat(SEGFAULT, "libc", "F", pid=1001)) == ["runtime-failed"]


def test_a_fatal_line_is_seen_after_any_amount_of_output(monkeypatch):
    monkeypatch.setattr(engine, "OUTPUT_LIMIT", 5)
    diagnoser = fed("".join(f"step {'z' * count}\n" for count in range(10)))
    diagnoser.feed(b"Segmentation fault\n")
    assert [finding.lines for finding in diagnoser.findings()] == [(11,)]


@pytest.mark.parametrize(
    "log",
    [
        "<E> Failed to map weights buffer to device!\n<E> DspTransport.createUnsignedPD failed, 0x00000003\n",
        "<E> Failed to map weights buffer to device!\nllama_model_load: error loading model: unknown\n",
    ],
)
def test_what_fails_after_a_mapping_is_its_consequence(log):
    assert causes(log) == ["dsp-memory"]


def test_a_missing_library_does_not_also_blame_the_model():
    library, model = "libcdsprpc.so: cannot open shared object file\n", '[ERROR] "Create From Binary FAILED!"\n'
    assert causes(library + model) == causes(model + library) == ["stub-load-failed"]
    assert causes(logcat(library, pid=1001) + logcat(model, pid=1002)) == [
        "stub-load-failed",
        "context-binary-incompatible",
    ]


def test_a_failure_of_the_gpu_hides_none_of_the_npu_or_the_model():
    no_gpu = "ggml_opencl: platform IDs not available.\n"
    assert causes(no_gpu + CASCADE) == ["opencl-not-found", "skel-load-failed"]
    assert causes(no_gpu + "gguf_init_from_file: invalid magic number 6767\n") == [
        "opencl-not-found",
        "model-file-invalid",
    ]


@pytest.mark.parametrize(
    ("sign", "setting", "advice"),
    [
        ("/data/app/~~a/lib/arm64/libQnnHtp.so", "app", "extractNativeLibs"),
        ("/data/local/tmp/qnn/libQnnHtp.so", "shell", "in those quotes"),
        ("/usr/lib/dsp/cdsp", "board", "export ADSP_LIBRARY_PATH"),
        ("C:\\qairt\\QnnHtp.dll", "windows", ".cat file"),
    ],
)
def test_the_fix_is_for_the_setting_that_the_log_shows(sign, setting, advice):
    (finding,) = diagnose(f"using {sign}\n{NO_SKEL}".encode())
    assert finding.setting == setting
    assert advice in finding.fix
    assert finding.fix.count("\n") == 1


def test_an_unknown_setting_is_admitted_and_can_be_given():
    assert "does not show where" in diagnose(NO_SKEL.encode())[0].fix
    assert "does not show where" not in diagnose(NO_SKEL.encode(), Setting.APP)[0].fix


def test_other_apps_do_not_decide_the_setting():
    other = logcat("Vulkan layers in /data/app/com.example.game/lib", "vulkan", "D", pid=2002)
    assert diagnose((other + logcat(NO_SKEL, "/data/local/tmp/run")).encode())[0].setting == "shell"


def test_a_runtime_gets_only_its_own_advice():
    (finding,) = diagnose(b"[ERROR] [Qnn ExecuTorch]: QnnDsp <E> Failed to find available PD\n")
    assert "max_seq_len" in finding.fix
    assert "-ngl" not in finding.fix


@pytest.mark.parametrize(
    "line",
    [
        '        QNN_LOG_WARN("NPU crashed. SSR detected.\\n");',
        "    if (error == QNN_COMMON_ERROR_SYSTEM_COMMUNICATION) {",
        '+   GGML_LOG_ERROR("ggml-hex: failed to open session %d : error 0x%x\\n", id, err);',
        'src/load.cpp:12:    throw std::runtime_error("unexpectedly reached end of file");',
        '    logger.error("Failed to load skel")',
        "case AEE_EUNABLETOLOAD:",
        "#define AEE_EBADSTATE 13",
    ],
)
def test_source_code_that_quotes_a_message_is_no_evidence(line):
    assert causes(line) == []


def test_adbds_echo_is_no_evidence_and_is_not_in_the_default_view():
    log = Diagnosed()
    log.append((ECHO + logcat(NO_LIBCXX, "adbd") + NOISE + logcat("ggml-hex: Hexagon Arch version v79")).encode())
    assert log.diagnoser.findings() == []
    assert list(View(log.store, NPU_AND_GPU).catch_up().rows) == [4]
    searched_afresh = Block(log.store.blocks()[0].read())
    assert list(searched_afresh.numbers(NPU_AND_GPU.select(searched_afresh))) == [4]


def test_the_newest_failure_can_be_put_first():
    first, second = logcat(NO_LIBCXX, pid=1001), logcat(ASSERT, "run     ", pid=1002)
    assert [finding.cause for finding in fed(first + second).newest_first()] == [
        "runtime-failed",
        "dsp-dependency-missing",
    ]
    assert fed(first + second + first).newest_first()[0].cause == "dsp-dependency-missing"


WORDS = [
    "Failed to",
    "QnnDevice_create",
    "open",
    "session",
    "error",
    "0x72",
    "-54",
    ":",
    "=",
    "graph",
    "/a/b",
    "\ud800",
]


@given(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join))
def test_an_operation_gives_only_causes_that_it_lists(message):
    if failure := failure_in(Record(message)):
        assert set(failure.causes) <= {*failure.operation.family, *failure.operation.otherwise}
