import pytest

from tests.diagnosis.logs import NOISE, logcat
from workbench.diagnosis.engine import Diagnoser, diagnose, diagnose_files
from workbench.diagnosis.garble import garbled
from workbench.job import Job

NONSENSE = [
    "G" * 40,
    "@" * 40,
    "Once upon a time, there was a little girl named Lily, and she" + "G" * 30,
    "opro ISS 世界 кол Bedeutung 한국 ตาม erm vid Tokyo",
    "Sure. " + "the the " * 30,
    "3,$&-1C*<>!F%6+;#(9=A)/2'?H:4.E8",
    "ocalнаи Ferr仓库 erstenлося bordelعلى Pav",
    "Verd Markacom,ent dru Polkazemin , arm Landesgoner koordin resarvilio dent Glo Gregshire patripp , arm "
    "Fichurls JohnBrain commantmal Ordanser grat Normay gran Rizon",
]
ANSWERS = [
    "The capital of France is Paris, which lies on the Seine and is home to about two million people.",
    "在Android上使用NDK编译llama.cpp，然后用adb把模型push到手机上运行，速度大约是每秒6个token。",
    "Hello, Bonjour, Привет, 你好, こんにちは, 안녕하세요, مرحبا, שלום",
    "```c\nstatic int table[] = {" + "0, " * 20 + "};\n```",
    "| a | b |\n|" + "-" * 30 + "|" + "-" * 30 + "|\n| 1 | 2 |",
    "",
]
LOG_FURNITURE = [
    *(rule * 60 for rule in "#=-*.^~ 0fx"),
    "ff " * 30,
    "0x00, " * 30,
    "[" + "1.0000, " * 30 + "]",
    "0xDEADBEEF" * 12,
    "Hexagon" + "." * 80,
    "llama_model_loader: - kv 13: tokenizer.ggml.tokens = " + '"<unk>", ' * 20,
]


@pytest.mark.parametrize("text", NONSENSE)
def test_nonsense_is_seen_in_an_answer_and_in_a_log(text):
    assert garbled(text)
    assert [finding.lines for finding in diagnose(f"main: start\n{text}\n".encode())] == [(2,)]


@pytest.mark.parametrize("text", ANSWERS)
def test_answers_pass(text):
    assert garbled(text) is None
    assert diagnose(text.encode()) == []


@pytest.mark.parametrize("line", LOG_FURNITURE)
def test_a_logs_rules_and_dumps_are_not_output(line):
    assert diagnose(line.encode()) == []


def test_broken_bytes_count_in_an_answer_but_not_in_a_log():
    text = "ab\ufffd\x01" * 20
    assert garbled(text)
    assert diagnose(text.encode()) == []


@pytest.mark.parametrize("before", [NOISE, "ggml-hex: HTP0 matmul blk.3.ffn_up.weight took 812 usec\n"])
def test_nonsense_is_seen_at_the_end_of_a_long_log(before):
    diagnoser = Diagnoser()
    for _ in range(10):
        diagnoser.feed(before.encode() * 2_000)
        assert diagnoser.findings() == []
    diagnoser.feed(f"{before}{NONSENSE[4]}\n{before}".encode())
    assert [(finding.cause, finding.lines) for finding in diagnoser.findings()] == [("garbled-output", (20_002,))]


def test_output_appended_to_a_very_long_logcat_is_seen():
    diagnoser = Diagnoser()
    diagnoser.feed(NOISE.encode() * 2_001)
    diagnoser.feed(NOISE.encode() * 200_000)
    diagnoser.feed(f"{NOISE}{NONSENSE[4]}\n".encode())
    assert [finding.cause for finding in diagnoser.findings()] == ["garbled-output"]


def test_a_saved_answer_of_broken_bytes_is_garbled_not_binary(tmp_path):
    (tmp_path / "run.txt").write_text("Assistant: " + "\ufffd" * 40, "utf-8")
    assert [finding.cause for finding in diagnose_files([tmp_path / "run.txt"], (), Job()).findings] == [
        "garbled-output"
    ]


def test_logcat_holds_an_answer_only_where_it_is_called_one():
    assert [finding.cause for finding in diagnose(logcat(f"Response: {NONSENSE[4]}").encode())] == ["garbled-output"]
    assert diagnose(logcat(NONSENSE[4]).encode()) == []
