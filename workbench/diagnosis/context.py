"""What a log's lines say about their surroundings: which runtime printed them, and in what setting it ran."""

from enum import StrEnum
from functools import cache

from workbench.logs.formats import RUN_TAG
from workbench.logs.patterns import PatternSet
from workbench.logs.terms import TOMBSTONE


class Setting(StrEnum):
    """Where a program ran. Where a log has signs of several, the first here wins."""

    TERMUX = "termux"
    AUTOMOTIVE = "automotive"
    APP = "app"
    WINDOWS = "windows"
    SHELL = "shell"
    HOST = "host"
    BOARD = "board"

    @property
    def phrase(self) -> str:
        return _SETTINGS[self][0]


_SETTINGS = {
    Setting.TERMUX: ("in Termux", r"com\.termux|^u0_a\d+@|\$PREFIX\b|Process completed \(signal"),
    Setting.AUTOMOTIVE: ("in an automotive guest", r"\bSA8\d\d\d|_gvmq?\b|dsplib/image"),
    Setting.APP: (
        "in an Android app",
        r"/data/app/|base\.apk|namespace \W?clns-|classloader-namespace|java\.lang\.|untrusted_app|AndroidRuntime"
        r"|/data/user/0/|\.kt:\d|^[VDIWE]/flutter"
        r"|(?:^|[ /])(?:com|org)\.[a-z]\w+\.[\w.]+(?:$|[ :/])",
    ),
    Setting.WINDOWS: (
        "on Windows",
        r"\.dll\b|\.exe\b|DriverStore|RouterWindows|WinError|\b[C-E]:[\\/]|user driver path|qcnspmcdm",
    ),
    Setting.SHELL: ("in adb shell", r"/data/local/tmp|u:r:shell:|/system/bin/sh|^\w+:/\S* [$#] |CANNOT LINK EXEC"),
    Setting.HOST: ("on an x86 host", r"x86_64-linux|RouterX86|Partitioner Op Support|Quantizing the model"),
    Setting.BOARD: (
        "on a Linux board",
        r"remoteproc|qcom_q6v5|/usr/lib/(?:dsp|rfsa)|/usr/share/(?:qcom|hexagon-dsp)|aarch64-(?:oe-|ubuntu-)?linux-g"
        r"|fastrpc_test|rpcmem_linux|^\w+@\S*(?:rubik|radxa|dragon|tachyon|rb[35]|qc[sm]\d|iq-?\d)\S*:",
    ),
}

RUNTIMES = {
    "ExecuTorch": r"executorch",
    "ONNX Runtime": r"onnxruntime|QNNExecutionProvider|QNN SetupBackend",
    "Genie": r"libGenie|genie[-_ ](?:t2t|app|dialog|config|status)|GenieDialog|create the dialog|\bgeniex",
    "PowerServe": r"powerserve|\[Exception\]\[",
    "LiteRT": r"litert|tflite|tensorflow|mediapipe|delegate application",
    "llama.cpp": r"ggml|gguf|llama[-_.]|libllama|whisper[-_]",
    "MLC": r"\bmlc|\btvm|libtvm",
    "MNN": r"\bmnn|libmnn|find type=\d+ backend",
    "SNPE": r"snpe|error_component=",
    "QNN": r"qnn|qairt",
    "": r"ncnn|sherpa|paddle|libmace|pytorch|libtorch|llama",
}
"""Each runtime's signs. One that runs on top of another comes before it. The last have no advice of their own."""

# By message, because FastRPC logs under each program's own name, and a DSP crash comes from another process.
NPU_AND_GPU_WORDS = (
    *("qnn", "qairt", "snpe", "fastrpc", "dsprpc", "cdsp", "dspqueue", "dspclient", "dsp-client", "dsptransport"),
    *("hexagon", "vtcm", "rpcmem", "remote_handle", "remote handle", "apps_std", "apps_dev_init", "from binary"),
    *("context binary", "transport layer", "remoteproc", "subsys-restart", "subsys_restart"),
    *("ggml", "llama", "gguf", "powerserve", "executorch", "onnxruntime", "litert", "tflite", "mnnjni"),
    *("opencl", "cl error", "vulkan", "adreno", "kgsl", "lowmemorykiller", "oom-kill", "oom_kill", "out of memory"),
    *("cannot link executable", "dlopen failed", "fatal signal", f" {RUN_TAG:8}: "),
)
"""What the lines of the default view hold, besides the messages that the catalogue knows."""
NPU_AND_GPU_EXPRESSIONS = {
    r"\bgenie": ("genie",),
    r"\bdsp\b": ("dsp",),
    r"\bh(?:tp|vx|mx)": ("htp", "hvx", "hmx"),
    r"skel(?:\b|_)": ("skel",),
    TOMBSTONE: (" f debug ", "f/debug", "a/debug", " debug     "),
}
"""More of the same, each with words of which its matches hold one."""

_NEAR_A_RUNTIME = r"htp|\bllm|whisper|genie|hexagon|[ac]dsprpc|onnx|opencl|libomp|c\+\+_shared|/data/local/tmp|termux"


@cache
def _signs(*expressions: str) -> PatternSet:
    return PatternSet(expressions)


def settings_in(line: str) -> frozenset[Setting]:
    found = _signs(*(signs for _, signs in _SETTINGS.values())).in_line(line)
    return frozenset(list(_SETTINGS)[index] for index in found)


def runtime_in(line: str) -> str | None:
    """The runtime that a line names: a key of RUNTIMES, or None."""
    found = _signs(*RUNTIMES.values()).in_line(line)
    return list(RUNTIMES)[min(found)] if found else None


def concerns_a_runtime(line: str) -> bool:
    """Whether a line names a runtime, or a library or folder that runtimes use."""
    return runtime_in(line) is not None or bool(_signs(_NEAR_A_RUNTIME).in_line(line))
