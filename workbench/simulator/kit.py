"""The practice kit: stand-ins for the SDKs, runtimes and models that a user brings, traps included."""

import json
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from workbench import storage
from workbench.setups.setup import Backend, Setup
from workbench.simulator.builders import context_binary, elf, write_gguf

OLD_SDK, NEW_SDK = "v2.40.0.251030114326_189385", "v2.47.0.260601114230"
BIONIC = ("libc.so", "libm.so", "libdl.so")
DSP_BUILT_IN = ("libc.so", "libgcc.so")
CXX_SYMBOL, CXXABI_SYMBOL = "_ZNSt3__15mutex4lockEv", "__cxa_begin_catch"
POWERSERVE_OPTIONS = ("WITH_QNN", "ENABLE_HTPRPCPOLL", "ENABLE_HMXPWRCFG", "USE_DUMMY")


@dataclass(frozen=True)
class Kit:
    """The practice SDKs, runtimes and models. `kit / "llama.cpp/lib"` reaches the rest."""

    folder: Path

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    @property
    def sdk(self) -> Path:
        return self / "qairt/2.47.0.260601"

    @property
    def old_sdk(self) -> Path:
        return self / "qairt/2.40.0.251030"

    @property
    def hexagon_tools(self) -> Path:
        return self / "hexagon-tools/8.4.03"

    @property
    def gguf(self) -> Path:
        return self / "models/practice-q4_0.gguf"


def make_kit(folder: Path) -> Kit:
    """Write the kit into `folder`.

    qairt/2.40.0.251030, 2.47.0.260601   v68, v69, v73, v75 and v79 sets, and x86 namesakes
    hexagon-tools/8.4.03                 libc++ for v66, v68, v69, v73 and v79, and x86 namesakes
    decoys/arm64                         Android's libc++ under the Hexagon one's names
    powerserve                           built for phones: the three power and buffer options on
    powerserve-sa8295                    all three off
    powerserve-arm32, powerserve-dummy   wrong for SA8295: 32-bit with USE_DUMMY, and USE_DUMMY alone
    powerserve-cpu                       without QNN
    llama.cpp                            Hexagon (v73 to v81) and OpenCL
    llama.cpp-gpu, llama.cpp-clvk        OpenCL and Vulkan; the second brings clvk as its libOpenCL.so
    llama.cpp-cpu                        no backend but the CPU
    llama.cpp-qnn                        the QNN fork
    llama.cpp-linux                      for boards, from when Hexagon's backend still had v68
    fastrpc-sample                       conv3x3 and its skel; `conv3x3 --crash` overflows the DSP's stack
    models/practice-{q4_0,q8_0,q4_k_m}.gguf
    models/practice-{8295,8G2,8G3,8G4}   PowerServe models for v68, v73, v75 and v79, made by SDK 2.47
    models/practice-genie-{8295,8G4}     Genie bundles for v68 and v79. The SDKs hold Genie
    models/practice-genie-8295-by-hand   with its parts out of order, and a placeholder for the chip
    models/practice-8295-qnn51           for v68, made by an SDK newer than either
    """
    kit = Kit(folder)
    _qairt(kit.old_sdk, OLD_SDK)
    _qairt(kit.sdk, NEW_SDK)
    _hexagon_tools(kit.hexagon_tools / "Tools")
    _library(kit / "decoys/arm64/libc++.so.1", exports=["_ZNSt6__ndk15mutex4lockEv"])
    _library(kit / "decoys/arm64/libc++abi.so.1", exports=[CXXABI_SYMBOL])

    _powerserve(kit / "powerserve", "arm64-v8a", POWERSERVE_OPTIONS)
    _powerserve(kit / "powerserve-sa8295", "arm64-v8a", ["WITH_QNN"])
    _powerserve(kit / "powerserve-arm32", "armeabi-v7a", ["WITH_QNN", "USE_DUMMY"])
    _powerserve(kit / "powerserve-dummy", "arm64-v8a", ["WITH_QNN", "USE_DUMMY"])
    _powerserve(kit / "powerserve-cpu", "arm64-v8a", [])
    _llama_cpp(kit / "llama.cpp", ["opencl", "hexagon"])
    _llama_cpp(kit / "llama.cpp-cpu", [])
    _llama_cpp(kit / "llama.cpp-gpu", ["opencl", "vulkan"])
    _llama_cpp(kit / "llama.cpp-clvk", ["opencl", "vulkan"])
    _library(kit / "llama.cpp-clvk/lib/libOpenCL.so", exports=["clGetPlatformIDs"], strings=["clvk"])
    _llama_cpp(kit / "llama.cpp-qnn", ["qnn"])
    _llama_cpp(kit / "llama.cpp-linux", ["hexagon"], "linux-arm64", ("v68", "v73"))
    _fastrpc_sample(kit / "fastrpc-sample")

    for name, kind in (("q4_0", "Q4_0"), ("q8_0", "Q8_0"), ("q4_k_m", "Q4_K")):
        write_gguf(kit / f"models/practice-{name}.gguf", kind, layers=4)
    for name, arch, soc_model in (("8295", 68, 39), ("8G2", 73, 43), ("8G3", 75, 57), ("8G4", 79, 69)):
        write_powerserve_model(kit / f"models/practice-{name}", context_binary(arch=arch, soc_model=soc_model))
    write_powerserve_model(kit / "models/practice-8295-qnn51", context_binary(build_id="v2.51.0.260929181845"))
    write_genie_bundle(kit / "models/practice-genie-8295", 68, 39)
    write_genie_bundle(kit / "models/practice-genie-8G4", 79, 69)
    by_hand = write_genie_bundle(kit / "models/practice-genie-8295-by-hand", 68, 39, order=(2, 1, 3))
    _write(by_hand / "htp_backend_ext_config.json", b'{"devices": [{"soc_model": <TODO>, "dsp_arch": "<TODO>"}]}')
    return kit


def practice_kit() -> Kit:
    """The kit in the cache folder, made on first use and again when its recipe changes."""
    folder = storage.cache_folder() / "practice" / "kit"
    stamp, edition = folder / ".edition", str(zlib.crc32(Path(__file__).read_bytes()))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not stamp.exists() or stamp.read_text() != edition:
            shutil.rmtree(folder, ignore_errors=True)
            make_kit(folder)
            stamp.write_text(edition)
    return Kit(folder)


def practice_setups() -> dict[str, Setup]:
    """Return the setups, each named after its device. All work but `sa8295-first-try`, a newcomer's attempt."""
    kit = practice_kit()
    prompts = ("What is the capital of France?", "What is an NPU?", "Tell me a story about a robot.")

    def setup(name: str, runtime: str | None, model: str, backend: Backend, *libs: Path) -> Setup:
        path = kit / f"models/practice-{model}"
        folder = kit / runtime if runtime else None
        return Setup(name=name, runtime=folder, model=path, backend=backend, libs=libs, prompts=prompts)

    setups = (
        setup("sa8295", "powerserve-sa8295", "8295", Backend.NPU, kit.sdk, kit.hexagon_tools),
        setup("sa8295-first-try", "powerserve-arm32", "8G3", Backend.NPU, kit.sdk, kit / "decoys/arm64"),
        setup("sa8295-genie", None, "genie-8295", Backend.NPU, kit.sdk, kit.hexagon_tools),
        setup("phone", "llama.cpp", "q4_0.gguf", Backend.AUTO),
        setup("phone-powerserve", "powerserve", "8G4", Backend.NPU, kit.sdk),
        setup("headset", "llama.cpp-gpu", "q4_0.gguf", Backend.OPENCL),
        setup("board", "llama.cpp-linux", "q4_0.gguf", Backend.AUTO),
    )
    return {setup.label: setup for setup in setups}


def write_powerserve_model(folder: Path, context: bytes) -> Path:
    """A model folder as PowerServe's converter leaves it, around one context binary."""
    write_gguf(folder / "ggml/weights.gguf", "Q8_0", layers=1)
    write_gguf(folder / "vocab.gguf", tensors={})
    _write(folder / "qnn/practice_0.bin", context)
    for kind in ("key", "value"):
        _write(folder / f"qnn/kv/layer_0_{kind}_0.raw", bytes(4 * 256 * 4))
    rope = {"rope_dim": 256, "n_rope_ctx_orig": 2048, "rope_type": 0}
    scales = {"rope_freq_base": 1e4, "rope_freq_scale": 1.0, "rope_attn_factor": 1.0}
    llm: dict[str, object] = dict.fromkeys(("embed_dim", "ffn_dim", "vocab_size", "kv_dim", "head_size"), 256)
    llm |= {"n_layers": 1, "n_attn_heads": 1, "n_attn_kv_heads": 1, "n_ctx": 2048, "norm_eps": 1e-5}
    llm["rope_config"] = rope | scales
    model = {"version": 20241202, "model_arch": "llama", "model_id": folder.name, "llm_config": llm}
    graph = {
        "type": "transformers",
        "graph_name": "batch_1",
        "model_path": "practice_0.bin",
        "kv_path_format": "kv/layer_{layer_id}_{kv_type}_{head_id}.raw",
        "x_name": "x",
        "out_name": "out",
        "start_layer_id": 0,
        "end_layer_id": 1,
        "batch_size": 1,
        "cache_size": 1920,
        "context_size": 2048,
        "kv_size": 4,
    }
    config = {
        "model_parameters": {"attention_mask_value": -1e5},
        "qnn_parameters": {"n_hvx_threads": 4},
        "graphs": [graph],
    }
    _write(folder / "model.json", json.dumps(model, indent=2).encode())
    _write(folder / "qnn/config.json", json.dumps(config, indent=2).encode())
    return folder


def write_genie_bundle(
    folder: Path, arch: int, soc_model: int, order: Sequence[int] = (1, 2, 3), **header: Any
) -> Path:
    """A bundle as AI Hub exports it, whose config lists its parts in this order."""
    names = [f"practice_part_{part}_of_{len(order)}.bin" for part in order]
    for part, name in zip(order, names, strict=True):
        graphs = [f"{kind}_cl2048_{part}_of_{len(order)}" for kind in ("prompt_ar128", "token_ar1")]
        _write(folder / name, context_binary(arch=arch, soc_model=soc_model, graphs=graphs, **header))
    htp = {"version": 1, "use-mmap": True, "spill-fill-bufsize": 0, "mmap-budget": 0, "poll": False, "kv-dim": 64}
    backend = {"version": 1, "type": "QnnHtp", "QnnHtp": {**htp, "cpu-mask": "0xe0"}}
    scaling = {"rope-type": "llama3", "factor": 32.0}
    model = {
        "version": 1,
        "type": "binary",
        "binary": {"version": 1, "ctx-bins": names},
        "positional-encoding": {"type": "rope", "rope-dim": 32, "rope-theta": 500000, "rope-scaling": scaling},
    }
    backend["extensions"] = "htp_backend_ext_config.json"
    dialog = {
        "version": 1,
        "type": "basic",
        "context": {"version": 1, "size": 2048, "n-vocab": 258, "bos-token": -1, "eos-token": 257},
        "sampler": {"version": 1, "seed": 42, "temp": 0.8, "top-k": 40, "top-p": 0.95},
        "tokenizer": {"version": 1, "path": "tokenizer.json"},
        "engine": {"version": 1, "n-threads": 3, "backend": backend, "model": model},
    }
    special = [{"id": 256, "content": "<|im_start|>"}, {"id": 257, "content": "<|im_end|>"}]
    template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    files = {
        "genie_config.json": {"dialog": dialog},
        "htp_backend_ext_config.json": {"devices": [{"soc_model": soc_model, "dsp_arch": f"v{arch}"}]},
        "tokenizer.json": {"added_tokens": special, "model": {"vocab": {f"t{n}": n for n in range(256)}}},
        "tokenizer_config.json": {"chat_template": template + "{{ '<|im_start|>assistant\\n' }}"},
    }
    for name, contents in files.items():
        _write(folder / name, json.dumps(contents, indent=2).encode())
    return folder


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def _library(path: Path, target: str = "android", needs: Sequence[str] = (), **contents: Any) -> None:
    _write(path, elf(target, soname=path.name, needs=[*needs, *_c_library(target)], **contents))


def _program(path: Path, target: str = "android", needs: Sequence[str] = (), **contents: Any) -> None:
    _write(path, elf(target, needs=[*needs, *_c_library(target)], program=True, **contents))


def _c_library(target: str) -> Sequence[str]:
    return {"android": BIONIC, "linux": ("libc.so.6",)}.get(target.partition("-")[0], ())


def _qairt(sdk: Path, build_id: str) -> None:
    version, stamp = build_id[1:].rsplit(".", 1)
    marks = [build_id, f"AISW_VERSION: {version}"]
    backend, system = ["QnnInterface_getProviders"], ["QnnSystemInterface_getProviders"]
    arm = sdk / "lib/aarch64-android"
    for folder, target in ((arm, "android"), (sdk / "lib/x86_64-linux-clang", "linux-x86_64")):
        _library(folder / "libQnnHtp.so", target, exports=backend, strings=marks)
        # As in the real SDK, it has no version string, yet differs between releases.
        _library(folder / "libQnnSystem.so", target, exports=system, strings=[stamp[:6]])
    for name in ("libQnnHtpPrepare.so", "libQnnHtpNetRunExtensions.so", "libGenie.so"):
        _library(arm / name, strings=marks)
    _program(sdk / "bin/aarch64-android/genie-t2t-run", needs=["libGenie.so"], strings=[stamp])
    for arch in (68, 69, 73, 75, 79):
        stub, dsp = arm / f"libQnnHtpV{arch}Stub.so", sdk / f"lib/hexagon-v{arch}/unsigned"
        _library(stub, needs=["libcdsprpc.so"], exports=["getBuildId", "stubLoadTransportFuncs"], strings=marks)
        _library(
            dsp / f"libQnnHtpV{arch}Skel.so",
            f"v{arch}",
            needs=["libc++.so.1", "libc++abi.so.1"],
            exports=["qnn_skel_handle_invoke"],
            imports=[CXX_SYMBOL, CXXABI_SYMBOL, "qurt_thread_create"],
            strings=marks,
        )
        _library(dsp / f"libQnnHtpV{arch}.so", f"v{arch}", exports=backend, strings=marks)
        _library(dsp / "libQnnSystem.so", f"v{arch}", exports=system)
    _library(sdk / "lib/hexagon-v79/unsigned/libQnnHexagonSkel_dspApp.so", "v79", strings=marks)
    _write(sdk / "sdk.yaml", f"product: QAIRT\nversion: {version}\nbuild_id: {stamp}\n".encode())


def _hexagon_tools(tools: Path) -> None:
    places = {f"target/hexagon/lib/{arch}/G0/pic": arch for arch in ("v66", "v68", "v69", "v73", "v79")}
    for place, target in {"lib": "linux-x86_64", **places}.items():
        built_in = DSP_BUILT_IN if place in places else ()
        _library(tools / place / "libc++.so.1", target, [*built_in, "libc++abi.so.1"], exports=[CXX_SYMBOL])
        _library(tools / place / "libc++abi.so.1", target, built_in, exports=[CXXABI_SYMBOL])


def _powerserve(build: Path, abi: str, options: Sequence[str]) -> None:
    strings = ["PowerServe CLI", "--work-folder", "--lib-folder"]
    if "WITH_QNN" in options:
        strings += ["--use-spec", "libQnnHtp.so", "libQnnSystem.so"]
        strings += ["/vendor/lib64/libcdsprpc.so", "ADSP_LIBRARY_PATH"]
    # Real builds keep no trace of their options. This one stands for the code that they compile in.
    strings += [f"practice:{option.lower()}" for option in options]
    for name in ("run", "server"):
        target = "android" if abi == "arm64-v8a" else "android-arm32"
        _program(build / f"out/powerserve-{name}", target, strings=strings)
    cache = ["# This is the CMakeCache file.", f"ANDROID_ABI:UNINITIALIZED={abi}"]
    cache += ["CMAKE_BUILD_TYPE:STRING=Release", "CMAKE_PROJECT_NAME:STATIC=powerserve"]
    cache += [f"POWERSERVE_{name}:BOOL={'ON' if name in options else 'OFF'}" for name in POWERSERVE_OPTIONS]
    _write(build / "CMakeCache.txt", "\n".join([*cache, ""]).encode())


def _llama_cpp(
    package: Path, backends: Sequence[str], target: str = "android", archs: Sequence[str] = ("v73", "v75", "v79", "v81")
) -> None:
    drivers = {"opencl": ["libOpenCL.so"], "vulkan": ["libvulkan.so"]}
    strings = {
        "hexagon": ["libcdsprpc.so", "file:///libggml-htp-v%u.so?htp_iface_skel_handle_invoke&_modver=1.0"],
        "opencl": [f"kernel_mul_mv_{kind}_f32" for kind in ("q4_0", "q8_0", "q4_K", "q6_K")],
        "qnn": ["qnn-npu", "libQnnSystem.so", "libQnnHtp.so", "ADSP_LIBRARY_PATH", "/data/local/tmp"],
    }
    for name in ("cli", "completion", "server", "bench"):
        _program(package / f"bin/llama-{name}", target, needs=["libllama.so", "libggml.so"], strings=[f"llama-{name}"])
    lib = package / "lib"
    _library(lib / "libllama.so", target, needs=["libggml.so"], exports=["llama_backend_init"])
    _library(lib / "libggml.so", target, needs=[f"libggml-{name}.so" for name in ("base", "cpu", *backends)])
    _library(lib / "libggml-base.so", target, exports=["ggml_init"])
    for name in ("cpu", *backends):
        _library(
            lib / f"libggml-{name}.so",
            target,
            needs=["libggml-base.so", *drivers.get(name, [])],
            exports=[f"ggml_backend_{'vk' if name == 'vulkan' else name}_reg"],
            strings=strings.get(name, []),
        )
    for arch in archs if "hexagon" in backends else ():
        skel = lib / f"libggml-htp-{arch}.so"
        entry, kernels = ["htp_iface_skel_handle_invoke"], ["vec_dot_q4_0", "vec_dot_q8_0"]
        _library(skel, arch, DSP_BUILT_IN, exports=entry, imports=["dspqueue_import"], strings=kernels)


def _fastrpc_sample(folder: Path) -> None:
    uri = "file:///libconv3x3_skel.so?conv3x3_skel_handle_invoke&_modver=1.0&_dom=cdsp"
    _program(folder / "conv3x3", needs=["libcdsprpc.so"], imports=["remote_handle64_open"], strings=[uri])
    _library(folder / "libconv3x3_skel.so", "v68", DSP_BUILT_IN, exports=["conv3x3_skel_handle_invoke"])
