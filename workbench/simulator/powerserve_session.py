"""What PowerServe's two programs share: starting QNN, loading a model, and dying of an exception."""

import json
import posixpath
from typing import Any, NoReturn

from workbench.simulator import qnn
from workbench.simulator.headers import Binary, Unreadable, read_gguf
from workbench.simulator.linker import Linker, LinkError
from workbench.simulator.process import ABORTED, Sandbox

_PROPERTIES = {"Create context from binary list": "Yes", "Dynamic batch": "Yes", "Early termination": "No"}
_FIRST_WITH_POWER_OPTIONS = 69


class Thrown(Exception):
    """One of PowerServe's C++ exceptions."""

    def __init__(self, kind: str, tag: str, message: str) -> None:
        lines = [f"BasicException: {kind}", f"{kind}: {message}"]
        lines += ["System error: Success"] if kind == "EnvironmentException" else []
        super().__init__("\n".join(f"[Exception][{tag}] {line}" for line in lines))
        self.kind = kind


def _from_qnn(message: str) -> Thrown:
    return Thrown("EnvironmentException", "QNN", message)


class Session:
    def __init__(self, sandbox: Sandbox, linker: Linker) -> None:
        self.sandbox, self._linker = sandbox, linker
        self._backend: Binary | None = None
        self._unflushed = ""

    @property
    def backend(self) -> str:
        return "npu" if self._backend else "cpu"

    def built_with(self, option: str) -> bool:
        return self._linker.program.says(f"practice:{option.lower()}")

    def print(self, text: str, flush: bool = False) -> None:
        """Write to stdout. Without a terminal that waits for a flush, and an abort loses it."""
        self._unflushed += text
        if flush or self.sandbox.pty:
            text, self._unflushed = self._unflushed, ""
            self.sandbox.write(text)

    def info(self, *messages: str) -> None:
        self.print("".join(f"[INFO ] {message}\n" for message in messages))

    def terminate(self, uncaught: Thrown) -> NoReturn:
        reason = f"uncaught exception of type powerserve::{uncaught.kind}: {uncaught}"
        self.sandbox.fail(ABORTED, f"libc++abi: terminating due to {reason}")

    def assertion_failed(self, function: str, expression: str) -> NoReturn:
        self.print("", flush=True)
        where = f"/src/powerserve.cpp:1: {function}"
        self.sandbox.fail(ABORTED, f"[ERROR] {where}: Assertion failed: {expression}", "[ERROR] System error: Success")

    def read_json(self, path: str, tag: str, what: str) -> Any:
        try:
            return json.loads(self.sandbox.files.read(self.sandbox.path(path)))
        except OSError as error:
            raise Thrown("ConfigException", tag, f"failed to open {what} config file {path}") from error
        except ValueError as error:
            raise Thrown("ConfigException", tag, f"failed parsing {what} config file {path}:") from error

    def start_qnn(self, lib_folder: str) -> None:
        dsp = self.sandbox.board.profile.dsp
        self.sandbox.env["ADSP_LIBRARY_PATH"] = lib_folder
        backend = self._open(f"{lib_folder}/libQnnHtp.so")
        minor = qnn.sdk_minor(backend)
        self.info(f"QNN core API version: 2.{max(minor - 11, 0)}.0", f"QNN backend API version: 5.{minor}.0")
        self._open(f"{lib_folder}/libQnnSystem.so")
        self.info("QNN system API version: 1.7.0")
        self._open("/vendor/lib64/libcdsprpc.so")
        self.info("QNN backend properties:", *(f"- {name}: {value}" for name, value in _PROPERTIES.items()))
        self.sandbox.work(0.3)
        try:
            qnn.create_device(self.sandbox, self._linker, backend)
        except qnn.QnnError as error:
            raise self._relayed(error, "failed to create QNN device") from error
        on_chip = f"soc={dsp.soc_model}, arch={dsp.arch}, dlbc=true, signed_pd=true, vtcm_size={dsp.vtcm_mb}"
        self.info("Hardware device information:", f"[0] on_chip: {on_chip}")
        # PowerServe's README rules these out on v68. How each one fails there is not documented.
        if self._is_v68 and (self.built_with("ENABLE_HTPRPCPOLL") or self.built_with("ENABLE_HMXPWRCFG")):
            raise _from_qnn("failed to set HTP power config")
        self._backend = backend

    def load_weights(self, folder: str) -> None:
        config = self.read_json(f"{folder}/model.json", "ModelConfig", "model")
        self.info(f"Load model {config.get('model_arch')} ...")
        for name, function, expression in (
            ("ggml/weights.gguf", "LlamaModel", "gguf_ctx != nullptr"),
            ("vocab.gguf", "Tokenizer", "meta"),
        ):
            try:
                with self.sandbox.files.open(self.sandbox.path(f"{folder}/{name}")) as file:
                    self.sandbox.hold_memory(sum(tensor.size for tensor in read_gguf(file)) + (60 << 20))
            except (OSError, Unreadable) as error:
                missing = f"failed to open '{folder}/{name}': 'No such file or directory'"
                self.sandbox.complain(f"gguf_init_from_file: {missing if isinstance(error, OSError) else error}")
                self.assertion_failed(function, expression)
        self.milestone("model")

    def load_contexts(self, folder: str) -> None:
        if not self._backend:
            return
        files, contexts = self.sandbox.files, f"{folder}/qnn"
        self.info(f"Load model {posixpath.basename(folder)} from {contexts}")
        config = self.read_json(f"{contexts}/config.json", "Config", "QNN")
        for name in dict.fromkeys(graph["model_path"] for graph in config["graphs"] + config.get("embeddings", [])):
            path = self.sandbox.path(f"{contexts}/{name}")
            if files.kind(path) != "file":
                raise _from_qnn(f"could not found regular binary file: {path}")
            size, start = files.stat(path).size, 0x6EDC7A6000
            space = f"[{start:#x}, {start + size:#x})"
            self.info(f'Loading "{name}"...', f"load binary file {path} (size: {size}) into address space {space}")
            self.sandbox.work(0.4)
            try:
                self.info(f"Context backend API version: 5.{qnn.load_context(self.sandbox, self._backend, path)}.0")
            except qnn.QnnError as error:
                raise self._relayed(error, f"failed to create QNN context from binary: {path}") from error
            if self._is_v68 and self.built_with("USE_DUMMY"):
                raise _from_qnn("failed to allocate RPC memory")
        if not files.kind(self.sandbox.path(f"{contexts}/kv/layer_0_key_0.raw")):
            self.assertion_failed("FileLoaderDIO", 'fd >= 0 && "DIO file loader initialize failed."')

    def milestone(self, *stages: str) -> None:
        megabytes = self.sandbox.board.memory_by_pid.get(self.sandbox.pid, 0) >> 20
        self.info(*(f"after {stage} init: [Memory(MB)] VMS: {3 * megabytes}, RSS: {megabytes}" for stage in stages))

    @property
    def _is_v68(self) -> bool:
        return self.sandbox.board.profile.dsp.arch < _FIRST_WITH_POWER_OPTIONS

    def _open(self, path: str) -> Binary:
        try:
            return self._linker.open(path)
        except LinkError as error:
            raise _from_qnn(f"failed to open lib {path}: dlopen failed: {error}") from error

    def _relayed(self, error: qnn.QnnError, message: str) -> Thrown:
        self.print("".join(f"{line}\n" for line in error.lines))
        return _from_qnn(message)
