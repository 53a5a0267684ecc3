"""genie-t2t-run, written from Qualcomm's documentation and from users' logs. No real one could be had."""

import json
from typing import Any, NoReturn

from workbench.simulator import qnn, speech
from workbench.simulator.flags import BadFlag, Flags, help_text
from workbench.simulator.linker import Linker, LinkError
from workbench.simulator.process import Sandbox

_REQUIRED_FOR_HTP = ("version", "spill-fill-bufsize", "mmap-budget", "use-mmap", "poll", "cpu-mask")


def main(sandbox: Sandbox, linker: Linker) -> None:
    try:
        flags = Flags(help_text("genie-t2t-run"), sandbox.arguments)
    except BadFlag as error:
        sandbox.fail(1, f"Unknown option: {error}")
    if not flags or "-h" in flags:
        return sandbox.write(f"Usage:\n{sandbox.program} [OPTIONS]\n\n{help_text('genie-t2t-run')}")
    config_text = _read(sandbox, flags.get("-c", ""))
    prompt = _read(sandbox, flags["--prompt_file"]) if "--prompt_file" in flags else flags.get("-p", "")
    if (profile := flags.get("--profile")) and sandbox.files.kind(sandbox.path(profile)):
        sandbox.fail(1, f"ERROR: Invalid --profile argument. Output file {profile} already exists.")
    sandbox.write("Using libGenie.so version 1.21.0 (simulated)\n\n")
    dialog = _dialog(sandbox, config_text)
    _load(sandbox, linker, dialog)

    sandbox.write(f"[PROMPT]: {prompt}\n\n")
    # The model answers the last question, as a real one would.
    *earlier, question = prompt.rsplit("user\n", 1)
    turn = speech.Turn(sandbox, "npu", question, dialog.get("max-num-tokens", -1), history="".join(earlier))
    room = dialog["context"]["size"] - turn.prompt_tokens
    if room <= 0:
        sandbox.fail(1, "Context Size was exceeded.", "Failed to query.")
    sandbox.write("[BEGIN]: ")
    for token in turn:
        sandbox.write(token)
        if turn.generated >= room:
            sandbox.fail(1, "Context Size was exceeded.", "Failed to query.")
    sandbox.write("[END]\n")
    if profile:
        _write_profile(sandbox, profile, turn)
    return None


def _read(sandbox: Sandbox, name: str) -> str:
    if sandbox.files.kind(sandbox.path(name)) != "file":
        sandbox.write(f"File {name} doesn't exists or is in bad shape.\n")
        sandbox.fail(1)
    return sandbox.files.read(sandbox.path(name)).decode(errors="replace")


def _dialog(sandbox: Sandbox, config_text: str) -> Any:
    def refuse(reason: str) -> NoReturn:
        sandbox.fail(1, reason, "Failed to create the dialog config.")

    try:
        dialog = json.loads(config_text)["dialog"]
        engine = dialog["engine"]
        htp = engine["backend"]["QnnHtp"]
    except (ValueError, KeyError, TypeError) as error:
        refuse(f"Missing dialog field: {error}")
    if lacking := [key for key in _REQUIRED_FOR_HTP if key not in htp]:
        refuse(f"Missing QnnHtp field: {lacking[0]}")
    if "pos-id-dim" in htp and "positional-encoding" in engine["model"]:
        refuse("Specify one config from pos-id-dim and positional-encoding")
    return dialog


def _load(sandbox: Sandbox, linker: Linker, dialog: Any) -> None:
    engine = dialog["engine"]
    try:
        sandbox.files.stat(sandbox.path(dialog["tokenizer"]["path"]))
        backend = linker.open("libQnnHtp.so")
        linker.open("libQnnSystem.so")
        if extensions := engine["backend"].get("extensions"):
            linker.open("libQnnHtpNetRunExtensions.so")
            json.loads(sandbox.files.read(sandbox.path(extensions)))
        sandbox.work(0.3)
        qnn.create_device(sandbox, linker, backend)
        for name in engine["model"]["binary"]["ctx-bins"]:
            sandbox.work(0.2)
            qnn.load_context(sandbox, backend, sandbox.path(name))
            sandbox.hold_memory(60 << 20)
    except (qnn.QnnError, LinkError, OSError, ValueError) as error:
        reasons = error.args if isinstance(error, qnn.QnnError) else [str(error)]
        lines = (f'[ERROR] "{reason}"' for reason in reasons)
        sandbox.fail(1, *lines, "Failure to initialize model", "Failed to create the dialog.")
    sandbox.write('[INFO]  "Allocated total size = 323453440 across 10 buffers"\n')


def _write_profile(sandbox: Sandbox, path: str, turn: speech.Turn) -> None:
    figures = {
        "num-prompt-tokens": (turn.prompt_tokens, ""),
        "prompt-processing-rate": (turn.prefill_tps, "toks/sec"),
        "time-to-first-token": (round(turn.prefill_ms * 1000), "us"),
        "num-generated-tokens": (turn.generated, ""),
        "token-generation-rate": (turn.decode_tps, "toks/sec"),
        "token-generation-time": (round(turn.decode_ms * 1000), "us"),
    }
    events = [
        {"type": "GenieDialog_create", "init-time": {"value": 900_000, "unit": "us"}},
        {"type": "GenieDialog_query", **{key: {"value": n, "unit": unit} for key, (n, unit) in figures.items()}},
    ]
    profile = {"header": {"artifact_type": "GENIE_PROFILE"}, "components": [{"type": "dialog", "events": events}]}
    with sandbox.board.disk.opened() as tree, tree.create(sandbox.path(path)) as file:
        file.write(json.dumps(profile, indent=2).encode())
