"""Real QNN, Genie and FastRPC are made to fail, and what they print is diagnosed."""

import json
import os
import subprocess

import pytest

from tests.rig import arm
from workbench.device.requests import Run
from workbench.diagnosis.engine import diagnose

STUB = "libQnnHtpV73Stub.so"
LIBCDSPRPC = "/usr/lib/aarch64-linux-gnu/libcdsprpc.so.1"
WHOLE = {name: f"/qnn/2.51-arm64/{name}" for name in ("libQnnHtp.so", STUB)} | {"libcdsprpc.so": LIBCDSPRPC}
ON_A_BOARD = [
    ("qnn libQnnHtp.so", {}, "fastrpc-driver-missing"),
    ("qnn libQnnHtp.so", {STUB: None}, "stub-load-failed"),
    ("qnn libQnnHtp.so", {"libcdsprpc.so": None}, "stub-load-failed"),
    ("qnn libQnnHtp.so", {STUB: f"/qnn/2.40-arm64/{STUB}"}, "stub-skel-mismatch"),
    ("qnn libQnnHtp.so", {STUB: "/qnn/2.51-arm64/libQnnHtpV73Skel.so"}, "wrong-abi"),
    ("qnn libQnnHtp.so", {STUB: "/data/local/tmp/cut.so"}, "library-damaged"),
    ("skel libblur_skel.so", {}, "fastrpc-driver-missing"),
]

HTP = {"version": 1, "use-mmap": False, "spill-fill-bufsize": 0, "mmap-budget": 0, "poll": False, "cpu-mask": "0x1"}
ENGINE = {
    "version": 1,
    "n-threads": 1,
    "backend": {"version": 1, "type": "QnnHtp", "QnnHtp": HTP | {"kv-dim": 64, "allow-async-init": False}},
    "model": {"version": 1, "type": "binary", "binary": {"version": 1, "ctx-bins": ["model.bin"]}},
}
DIALOG = {
    "version": 1,
    "type": "basic",
    "sampler": {"version": 1, "seed": 1, "temp": 0.8, "top-k": 1, "top-p": 0.9},
    "tokenizer": {"version": 1, "path": "tokenizer.json"},
    "context": {"version": 1, "size": 256, "n-vocab": 2, "bos-token": 0, "eos-token": 1},
    "engine": ENGINE,
}
TOKENIZER = {"version": "1.0", "added_tokens": [], "model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}}


def causes(log):
    return [finding.cause for finding in diagnose(log.encode())]


def on_board(board, words, changes):
    folder = board.tmp() / "qnn"
    folder.mkdir(exist_ok=True)
    for name, target in (WHOLE | changes).items():
        (folder / name).unlink(missing_ok=True)
        if target:
            (folder / name).symlink_to(target)
    run = Run(("sh", "-c", f"LD_LIBRARY_PATH=/data/local/tmp/qnn /arm/ask-arm64 {words}"), timeout=120)
    return board.devices[0].ask(run, deadline=130)[run].stderr


def on_host(folder, *words):
    env = os.environ | {"LD_LIBRARY_PATH": str(arm.qnn("2.51-x86"))}
    done = subprocess.run([arm.ask("host"), *words], cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    return done.stdout + done.stderr


def test_qnn_and_fastrpc_on_a_board_that_has_no_dsp(rig):
    board = rig(arm.board())
    assert causes(on_board(board, "qnn libQnnHtp.so", {})) == ["fastrpc-driver-missing"], "the node is a plain file"
    (board.root() / "dev/fastrpc-cdsp").unlink()
    with (arm.qnn() / STUB).open("rb") as stub:
        (board.tmp() / "cut.so").write_bytes(stub.read(40))
    for words, changes, cause in ON_A_BOARD:
        said = on_board(board, words, changes)
        assert causes(said) == [cause], said


def test_qnn_on_a_chip_that_it_does_not_know(rig):
    assert causes(on_board(rig(arm.board(9999)), "qnn libQnnHtp.so", {})) == ["soc-unsupported"]


def test_qnn_with_nothing_wrong_and_with_a_file_that_is_no_context_binary(tmp_path):
    (tmp_path / "model.bin").write_text("version https://git-lfs.github.com/spec/v1\n" * 3)
    healthy = on_host(tmp_path, "qnn", "libQnnHtp.so")
    assert "HtpProvider" in healthy
    assert causes(healthy) == []
    assert causes(on_host(tmp_path, "qnn", "libQnnHtp.so", "model.bin")) == ["model-file-invalid"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"basic",', '"basic"', "genie-config"), ('"poll"', '"polling"', "genie-config"), ("", "", "model-file-invalid")],
    ids=["not JSON", "misspelt key", "no model"],
)
def test_genie(tmp_path, old, new, cause):
    (tmp_path / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    (tmp_path / "genie.json").write_text(json.dumps({"dialog": DIALOG}).replace(old, new))
    said = on_host(tmp_path, "genie", "libGenie.so", "genie.json")
    assert causes(said) == [cause], said
