"""powerserve-run and powerserve-server, with the quirks that a launcher has to allow for."""

import json
import posixpath
import re
import time
from collections.abc import Iterator

from workbench.simulator import speech, web
from workbench.simulator.flags import BadFlag, Flags, help_text
from workbench.simulator.linker import Linker
from workbench.simulator.powerserve_session import Session, Thrown
from workbench.simulator.process import ABORTED, Sandbox

_END_OF_TEXT = "[end of text]"
_CONTEXT = 1916
_EVENT_SECONDS = 0.1


def main(sandbox: Sandbox, linker: Linker, is_server: bool) -> None:
    session, has_qnn = Session(sandbox, linker), linker.program.says("--use-spec")
    help_ = help_text("powerserve") if has_qnn else re.sub(r".*--use-spec.*\n", "", help_text("powerserve"))
    advice = "Run with --help for more information."
    session.info("Compiled on: Aug  7 2025 (simulated)")
    try:
        flags = Flags(help_, sandbox.arguments)
        if "-h" in flags:
            return session.print(f"\n{sandbox.program} [OPTIONS]\n\n{help_}", flush=True)
        if "-d" not in flags:
            sandbox.fail(106, "--work-folder is required", advice)
        lib_folder = flags.get("--lib-folder", f"{flags['-d']}/qnn_libs") if has_qnn else None
        if is_server:
            _Server(session, flags["-d"]).serve(flags, lib_folder)
        else:
            _run(session, flags, None if "--no-qnn" in flags else lib_folder)
    except BadFlag as error:
        sandbox.fail(109, f"The following argument was not expected: {error}", advice)
    except Thrown as uncaught:
        session.terminate(uncaught)


def _turn(session: Session, prompt: str, asked: int, history: str = "") -> speech.Turn:
    """Start an answer. PowerServe generates one token fewer than it is asked for."""
    turn = speech.Turn(session.sandbox, session.backend, prompt, max(asked - 1, 0), history=history)
    if asked and turn.prompt_tokens > _CONTEXT:
        full = f"the length of kvcache is up to the preset threshold: {_CONTEXT}"
        session.terminate(Thrown("ModuleException", "Core", full))
    return turn


def _run(session: Session, flags: Flags, lib_folder: str | None) -> None:
    sandbox, work = session.sandbox, flags["-d"]
    workspace = session.read_json(flags.get("--workspace-config", f"{work}/workspace.json"), "Config", "workspace")
    hparams = workspace.get("hparams_config")
    settings = session.read_json(f"{work}/{hparams}", "HyperConfig", "hparams") if hparams else {}
    # A model that is not there is passed over in silence.
    folder = posixpath.join(work, flags.get("-m", "?"))
    if not sandbox.files.kind(sandbox.path(folder)):
        folder = posixpath.join(work, workspace.get("model_main", ""))
    prompt, asked = flags.get("-p", "Once upon a time"), flags.number("-n", 16)
    if path := flags.get("-f"):
        if sandbox.files.kind(sandbox.path(path)) != "file":
            sandbox.fail(104, f"[ERROR] failed to open prompt file: {path}")
        prompt = sandbox.files.read(sandbox.path(path)).decode(errors="replace")

    session.load_weights(folder)
    if lib_folder:
        session.start_qnn(lib_folder)
        session.load_contexts(folder)
    session.milestone("platform", "attn", "tokenizer", "sampler")
    session.info(
        f"prompt      : {json.dumps(prompt[:50])}",
        f"n_predicts  : {asked}",
        f"n_threads   : {flags.number('-t', 0) or settings.get('n_threads', 4)}",
        f"batch_size   : {flags.number('-b', 0) or settings.get('batch_size', 128)}",
    )
    session.print(prompt)
    if settings.get("sampler", {}).get("temperature", 1) <= 0:
        session.assertion_failed("apply", "m_temperature > 0")
    turn = _turn(session, prompt, asked)
    for token in turn:
        session.print(token, flush=True)
    session.print("\n" if turn.cut_short else f"{_END_OF_TEXT}\n")
    if asked:
        session.info(
            f"prefill time: {turn.prefill_ms / 1000:.3f} s",
            f"prefill speed ({turn.prompt_tokens - 1} tokens): {turn.prefill_tps} tokens/s",
            f"decode speed ({turn.generated} tokens): {turn.decode_tps} tokens/s",
        )
    session.print("", flush=True)


class _Server:
    def __init__(self, session: Session, work: str) -> None:
        self._session, self._sandbox, self._work = session, session.sandbox, work
        self._loaded = ""

    def serve(self, flags: Flags, lib_folder: str | None) -> None:
        host, port = flags.get("--host", "127.0.0.1"), flags.number("--port", 8080)
        if lib_folder:
            self._session.start_qnn(lib_folder)
        bound = web.listen(self._sandbox, port, self._route)
        # It says so even when the port was taken.
        self._session.info(f"server is listening http://{host}:{port}")
        if not bound:
            reason = "uncaught exception of type std::runtime_error: the server hasn't been executed"
            self._sandbox.fail(ABORTED, f"libc++abi: terminating due to {reason}")
        self._sandbox.wait(None)

    def _route(self, route: str, request: web.Json) -> web.Response:
        if route == "GET /v1/models":
            files, work = self._sandbox.files, self._sandbox.path(self._work)
            names = [name for name in files.names(work) if files.kind(f"{work}/{name}") == "folder"]
            models = [name for name in names if name not in ("bin", "qnn_libs")]
            return 200, {"data": [{"id": name, "object": "model"} for name in models], "object": "list"}
        if not re.fullmatch(r"POST /(completion|(v1/)?(chat/)?completions)", route):
            return 404, {}
        is_chat = "chat" in route
        if "model" not in request or (is_chat and not request.get("messages")):
            self._session.assertion_failed("operator[]", "it != m_data.m_value.object->end()")
        self._session.info(f"process {'chat' if is_chat else 'completion'} task")
        heading = {"created": int(time.time()), "id": "powerserve-0", "model": request["model"]}
        if refusal := self._load(posixpath.join(self._work, request["model"].partition("+")[0])):
            if request.get("stream"):
                return iter([heading | {"choices": [{"finish_reason": "exception", "text": refusal[1]}]}])
            kind = "invalid_request_error" if refusal[0] == 400 else "server_error"
            return refusal[0], {"code": refusal[0], "message": refusal[1], "type": kind}

        if request.get("temperature", 1) <= 0:
            self._session.assertion_failed("apply", "m_temperature > 0")
        history, prompt = web.conversation(request)
        turn = _turn(self._session, prompt, int(request.get("max_tokens", 16)), history)

        def body(text: str, key: str, reason: str | None) -> web.Json:
            content = {key: {"content": text, "role": "assistant"}} if is_chat else {"text": text}
            return heading | {"choices": [{**content, "finish_reason": reason, "index": 0}]}

        if request.get("stream"):
            return (body(text, "delta", reason) for text, reason in self._pieces(turn))
        text = "".join(text for text, _ in self._pieces(turn))
        usage = {"prompt_tokens": turn.prompt_tokens - 1, "completion_tokens": turn.generated + 1}
        return 200, body(text, "message", "stop") | {"usage": usage | {"total_tokens": sum(usage.values())}}

    def _load(self, folder: str) -> tuple[int, str] | None:
        """Load the model for a request. A failure becomes an HTTP error, and is not logged."""
        if not self._sandbox.files.kind(self._sandbox.path(folder)):
            return 400, "model folder does not exist"
        if folder != self._loaded:
            try:
                self._session.load_weights(folder)
                self._session.load_contexts(folder)
            except Thrown as caught:
                return 500, str(caught)
            self._session.milestone("platform", "attn")
            self._loaded = folder
        return None

    def _pieces(self, turn: speech.Turn) -> Iterator[tuple[str, str | None]]:
        """Group tokens into events, as PowerServe does by polling its queue."""
        waiting, each = "", max(round(turn.decode_tps * _EVENT_SECONDS), 1)
        for token in turn:
            waiting += token
            if turn.generated % each == 0:
                yield waiting, None
                waiting = ""
        if turn.generated:
            self._session.info(
                f"prefill step: {turn.prompt_tokens - 1}, prefill time: {turn.prefill_ms:.0f}ms "
                f"({turn.prefill_tps} token/s)",
                f"decode  step: {turn.generated + 1}, decode  time: {turn.decode_ms:.0f}ms ({turn.decode_tps} token/s)",
            )
        yield (waiting, "length") if turn.cut_short else (waiting + _END_OF_TEXT, "stop")
