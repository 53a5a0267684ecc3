"""llama.cpp's programs, in the words of build 9811."""

import time
from collections.abc import Iterator

from workbench.simulator import ggml, speech, web
from workbench.simulator.flags import BadFlag, Flags, help_text
from workbench.simulator.linker import Linker
from workbench.simulator.process import Sandbox

_BUILD, _COMMIT = 9811, "simulated"
_MODEL_CONTEXT = 2048
_INFO, _LIBRARY_INFO = 3, 4


def main(sandbox: Sandbox, linker: Linker, tool: str) -> None:
    tool = "llama-completion" if tool == "llama-cli" else tool
    help_ = help_text("llama", tool)
    try:
        flags = Flags(help_, sandbox.arguments)
        if "-h" in flags:
            sandbox.write(help_)
        elif "--version" in flags:
            sandbox.complain(f"version: {_BUILD} ({_COMMIT})", "built with Clang for Android aarch64")
        else:
            _Llama(sandbox, flags, ggml.register(sandbox, linker)).run(tool)
    except BadFlag as error:
        sandbox.fail(1, f"error: invalid argument: {error}")


class _Llama:
    def __init__(self, sandbox: Sandbox, flags: Flags, registered: dict[str, ggml.Accelerator]) -> None:
        self._sandbox, self._flags, self._registered = sandbox, flags, registered
        self._verbosity = 5 if "-v" in flags else flags.number("-lv", _INFO)
        self._context = flags.number("-c", 0) or _MODEL_CONTEXT
        self._model: ggml.Model | None = None

    @property
    def _limit(self) -> int:
        return self._flags.number("-n", -1)

    def run(self, tool: str) -> None:
        if "--list-devices" in self._flags:
            self._chosen()
            rows = [f"  {one.name}: {one.description} (0 MiB, 0 MiB free)\n" for one in self._registered.values()]
            self._sandbox.write("".join(["Available devices:\n", *rows]))
        elif tool == "llama-server":
            self._serve()
        else:
            self._complete()

    def _log(self, message: str, level: int = _INFO) -> None:
        if level <= self._verbosity:
            whole, micro = divmod(int((time.monotonic() - self._sandbox.started) * 1e6), 10**6)
            self._sandbox.complain(f"{whole // 60}.{whole % 60:02}.{micro // 1000:03}.{micro % 1000:03} I {message}")

    def _chosen(self) -> list[ggml.Accelerator]:
        asked = self._flags.get("-dev", "auto")
        names = list(self._registered) if asked == "auto" else asked.replace("/", ",").split(",")
        if asked == "none":
            return []
        if unknown := [name for name in names if name not in self._registered]:
            self._sandbox.fail(1, f'error while handling argument "--device": invalid device: {unknown[0]}')
        if not names and "-ngl" in self._flags:
            self._sandbox.complain("warning: no usable GPU found, --gpu-layers option will be ignored")
        return [] if self._flags.get("-ngl") == "0" else [self._registered[name] for name in names]

    def _load(self) -> ggml.Model:
        chosen, path = self._chosen(), self._flags.get("-m", "models/7B/ggml-model-q4_0.gguf")
        self._log(f"build: {_BUILD} ({_COMMIT}) with Clang for Android aarch64")
        return ggml.load_model(self._sandbox, path, chosen, lambda line: self._log(line, _LIBRARY_INFO))

    def _log_timings(self, turn: speech.Turn, prefix: str, decoded: int, unit: str) -> None:
        for phase, count, rate, noun in (
            ("prompt eval", turn.prompt_tokens, turn.prefill_tps, "tokens"),
            ("eval", decoded, turn.decode_tps, unit),
        ):
            each = f"({1000 / rate:8.2f} ms per token, {rate:8.2f} tokens per second)"
            self._log(f"{prefix}{phase:>11} time = {1000 * count / rate:10.2f} ms / {count:5} {noun:6} {each}")

    def _complete(self) -> None:
        sandbox, flags = self._sandbox, self._flags
        prompt = flags.get("-p", "")
        if path := flags.get("-bf") or flags.get("-f"):
            if sandbox.files.kind(sandbox.path(path)) != "file":
                sandbox.fail(1, f"error while handling argument \"-f\": error: failed to open file '{path}'")
            prompt = sandbox.files.read(sandbox.path(path)).decode(errors="replace")
        model = self._load()
        turn = speech.Turn(sandbox, model.backend, prompt, self._limit, garbled=model.garbled)
        if turn.prompt_tokens > self._context - 4:
            sandbox.fail(1, f"main: prompt is too long ({turn.prompt_tokens} tokens, max {self._context - 4})")
        self._log(f"generate: n_ctx = {self._context}, n_batch = 2048, n_predict = {self._limit}, n_keep = 0")
        if "--no-display-prompt" not in flags:
            sandbox.write(f"{prompt}\n")
        for token in turn:
            sandbox.write(token)
        sandbox.write("\n\n" if turn.cut_short else " [end of text]\n\n\n")
        self._log_timings(turn, "common_perf_print: ", max(turn.generated - turn.cut_short, 1), "runs")

    def _serve(self) -> None:
        host, port = self._flags.get("--host", "127.0.0.1"), self._flags.number("--port", 8080)
        key_file = self._flags.get("--api-key-file")
        key = self._sandbox.files.read(key_file).decode() if key_file else None
        if not web.listen(self._sandbox, port, self._route, key):
            self._sandbox.fail(1, f"couldn't bind HTTP server socket, hostname: {host}, port: {port}")
        self._model = self._load()
        self._log(f"main: server is listening on http://{host}:{port}")
        self._sandbox.wait(None)

    def _route(self, route: str, request: web.Json) -> web.Response:
        def error(code: int, message: str, kind: str) -> web.Response:
            return code, {"error": {"code": code, "message": message, "type": kind}}

        name, route = self._flags.get("-a", self._flags.get("-m")), route.replace(" /v1/", " /")
        if not self._model:
            return error(503, "Loading model", "unavailable_error")
        if route == "GET /health":
            return 200, {"status": "ok"}
        if route == "GET /models":
            model = {"id": name, "object": "model", "created": 0, "owned_by": "llamacpp"}
            return 200, {"object": "list", "data": [model]}
        if route not in ("POST /chat/completions", "POST /completions"):
            return error(404, "File Not Found", "not_found_error")
        history, prompt = web.conversation(request)
        limit = int(request.get("max_tokens") or request.get("max_completion_tokens") or self._limit)
        turn = speech.Turn(
            self._sandbox, self._model.backend, prompt, limit, history=history, garbled=self._model.garbled
        )
        if turn.prompt_tokens >= self._context:
            sizes = f"({turn.prompt_tokens} tokens) exceeds the available context size ({self._context} tokens)"
            return error(400, f"request {sizes}, try increasing it", "exceed_context_size_error")
        reply = _Reply(turn, name, is_chat="chat" in route)
        if request.get("stream"):
            return self._stream(turn, reply)
        text = "".join(turn)
        self._log_timings(turn, "", turn.generated, "tokens")
        return 200, reply.whole(text)

    def _stream(self, turn: speech.Turn, reply: "_Reply") -> Iterator[web.Json]:
        yield from map(reply.chunk, turn)
        self._log_timings(turn, "", turn.generated, "tokens")
        yield reply.chunk(None)


class _Reply:
    """llama-server's JSON for one turn."""

    def __init__(self, turn: speech.Turn, model: str | None, is_chat: bool) -> None:
        self._turn, self._is_chat = turn, is_chat
        self._heading = {"id": "chatcmpl-simulated", "created": int(time.time()), "model": model}

    def chunk(self, token: str | None) -> web.Json:
        """Make one event of a streamed reply. None makes the last."""
        delta = {} if token is None else {"role": "assistant", "content": token}
        return self._body("chat.completion.chunk", {"delta": delta}, token or "", finished=token is None)

    def whole(self, text: str) -> web.Json:
        prompt, generated = self._turn.prompt_tokens, self._turn.generated
        usage = {"prompt_tokens": prompt, "completion_tokens": generated, "total_tokens": prompt + generated}
        message = {"message": {"role": "assistant", "content": text}}
        return self._body("chat.completion", message, text, finished=True) | {"usage": usage}

    def _body(self, kind: str, for_chat: web.Json, text: str, finished: bool) -> web.Json:
        turn = self._turn
        reason = ("length" if turn.cut_short else "stop") if finished else None
        return self._heading | {
            "object": kind if self._is_chat else "text_completion",
            "choices": [{"index": 0, "finish_reason": reason, **(for_chat if self._is_chat else {"text": text})}],
            "timings": {
                "prompt_n": turn.prompt_tokens,
                "prompt_ms": turn.prefill_ms,
                "prompt_per_second": turn.prefill_tps,
                "predicted_n": turn.generated,
                "predicted_ms": turn.decode_ms,
                "predicted_per_second": turn.decode_tps,
            },
        }
