"""llama.cpp's backends: which devices register, and where a model's weights then go."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workbench.simulator import fastrpc, qnn
from workbench.simulator.headers import Tensor, Unreadable, read_gguf
from workbench.simulator.linker import Linker, LinkError
from workbench.simulator.process import Sandbox
from workbench.simulator.system_tools import VULKAN_DRIVER, opencl_device

Log = Callable[[str], None]

_ON_HEXAGON = ("Q4_0", "Q8_0", "F16", "F32")
_CLVK_REJECTED = """\
ggml_opencl: selected platform: 'clvk'
ggml_opencl: device: 'Turnip Adreno (TM) {}v3 (OpenCL 3.0 CLVK on Vulkan v1.4.328 driver 104869888)'
ggml_opencl: OpenCL driver: 3.0 CLVK on Vulkan v1.4.328 driver 104869888
ggml_opencl: vector subgroup broadcast support: false
ggml_opencl: device FP16 support: true
ggml_opencl: device does not support subgroups (cl_khr_subgroups or cl_intel_subgroups) \
(note that subgroups is an optional feature in OpenCL 3.0)
ggml_opencl: drop unsupported device."""


@dataclass(frozen=True)
class Accelerator:
    name: str
    description: str
    buffer: str
    backend: str
    """A key of the profile's speeds."""

    def holds(self, tensor: Tensor) -> bool:
        supported = self.description != "Hexagon" or tensor.kind in _ON_HEXAGON
        return supported and tensor.name != "token_embd.weight"


@dataclass(frozen=True)
class Model:
    backend: str
    """Where most of its weights are."""
    garbled: bool


def register(sandbox: Sandbox, linker: Linker) -> dict[str, Accelerator]:
    """Start each backend that the program is linked to. One that fails says so and is left out."""
    backends = {"opencl": _opencl, "vulkan": _vulkan, "hexagon": _hexagon, "qnn": _qnn}
    return {
        accelerator.name: accelerator
        for name, start in backends.items()
        if f"libggml-{name}.so" in linker.loaded
        for accelerator in start(sandbox, linker)
    }


def load_model(sandbox: Sandbox, path: str, accelerators: list[Accelerator], log: Log) -> Model:
    try:
        with sandbox.files.open(sandbox.path(path)) as file:
            tensors = read_gguf(file)
    except (OSError, Unreadable) as error:
        reason = f"failed to open GGUF file '{path}' ({error.strerror})" if isinstance(error, OSError) else error
        sandbox.fail(
            1,
            f"llama_model_load: error loading model: {reason}",
            f"common_init_from_params: failed to load model '{path}'",
        )
    log(f"llama_model_loader: loaded meta data with {len(tensors)} tensors from {path} (version GGUF V3 (latest))")
    for accelerator in accelerators:
        log(f"llama_model_load_from_file_impl: using device {accelerator.name} ({accelerator.description})")
    size = sum(tensor.size for tensor in tensors)
    sandbox.hold_memory(size + (180 << 20))
    sandbox.work(0.4)

    buffers: Counter[Accelerator | None] = Counter({None: 0})
    for number, tensor in enumerate(tensors):
        chosen = accelerators[number * len(accelerators) // len(tensors)] if accelerators else None
        buffers[chosen if chosen and chosen.holds(tensor) else None] += tensor.size
    if accelerators:
        layers = len({tensor.name.split(".")[1] for tensor in tensors if tensor.name.startswith("blk.")}) + 1
        log(f"load_tensors: offloaded {layers}/{layers} layers to GPU")
    for holder, held in buffers.items():
        log(f"load_tensors: {holder.buffer if holder else 'CPU':>12} model buffer size = {held / 2**20:8.2f} MiB")
    main = buffers.most_common(1)[0][0]
    backend = main.backend if main else "cpu"
    return Model(backend, garbled=backend == "vulkan" and sandbox.board.profile.vulkan_garbles)


def _opencl(sandbox: Sandbox, linker: Linker) -> Iterator[Accelerator]:
    driver = linker.open("libOpenCL.so")
    if driver.says("clvk"):
        sandbox.complain(_CLVK_REJECTED.format(sandbox.board.profile.gpu))
    elif not driver.path.startswith("/vendor/"):
        sandbox.complain("ggml_opencl: platform IDs not available.")
    else:
        device = opencl_device(sandbox.board.profile)
        sandbox.complain(
            f"ggml_opencl: selected platform: '{device['platform']}'",
            f"ggml_opencl: device: '{device['name']} ({device['version']})'",
            f"ggml_opencl: OpenCL driver: {device['driver']}",
            "ggml_opencl: device FP16 support: true",
            f"ggml_opencl: default device: '{device['name']} ({device['version']})'",
        )
        yield Accelerator("GPUOpenCL", device["name"], "OpenCL", "opencl")


def _vulkan(sandbox: Sandbox, linker: Linker) -> Iterator[Accelerator]:
    profile = sandbox.board.profile
    if profile.vulkan < (1, 2, 0):
        sandbox.complain("ggml_vulkan: Error: Vulkan 1.2 required.")
        return
    name = f"Adreno (TM) {profile.gpu}"
    features = "uma: 1 | fp16: 1 | bf16: 0 | warp size: 64 | shared memory: 32768 | int dot: 1 | matrix cores: none"
    sandbox.complain("ggml_vulkan: Found 1 Vulkan devices:", f"ggml_vulkan: 0 = {name} ({VULKAN_DRIVER}) | {features}")
    yield Accelerator("Vulkan0", name, "Vulkan0", "vulkan")


def _hexagon(sandbox: Sandbox, linker: Linker) -> Iterator[Accelerator]:
    dsp, asked = sandbox.board.profile.dsp, sandbox.env.get("GGML_HEXAGON_NDEV", "")
    arch = sandbox.env.get("GGML_HEXAGON_ARCH", str(dsp.arch)).removeprefix("v")
    try:
        linker.open("libcdsprpc.so")
    except LinkError:
        sandbox.complain("ggml-hex: failed to load libcdsprpc.so")
        return
    sessions = min(int(asked), 16) if asked.isdecimal() and arch >= "75" else 1
    sandbox.complain(
        f"ggml-hex: Hexagon backend (experimental) : allocating new registry : ndev {sessions}",
        f"ggml-hex: Hexagon Arch version v{arch}",
    )
    for number in range(sessions):
        name, gave_up = f"HTP{number}", f"ggml-hex: failed to create device/session {number}"
        try:
            fastrpc.open_skel(sandbox, f"libggml-htp-v{arch}.so", "htp_iface_skel_handle_invoke")
        except fastrpc.UnableToLoad:
            sandbox.complain(f"ggml-hex: failed to open session {number} : error 0x80000406", gave_up)
            return
        if not dsp.has_queues:
            sandbox.complain(f"ggml-hex: {name} dspqueue_create failed: 0x00000014", gave_up)
            return
        sandbox.complain(f"ggml-hex: {name} hwinfo: threads 6, hvx 6, hmx 1, vtcm {dsp.vtcm_mb} MB")
        yield Accelerator(name, "Hexagon", f"{name}-REPACK", "npu")


def _qnn(sandbox: Sandbox, linker: Linker) -> Iterator[Accelerator]:
    """Start the QNN fork's backend, which overwrites the DSP's path with a folder that is built in."""
    folder, dsp = "/data/local/tmp", sandbox.board.profile.dsp
    sandbox.env["ADSP_LIBRARY_PATH"] = f"{folder};/vendor/dsp/cdsp;/vendor/lib/rfsa/adsp"
    try:
        for name in ("libQnnSystem.so", "libQnnHtp.so"):
            there = sandbox.files.kind(f"{folder}/{name}")
            if not there:
                sandbox.complain(f"failed to load {folder}/{name}, fallback to {name}")
            backend = linker.open(f"{folder}/{name}" if there else name)
        qnn.create_device(sandbox, linker, backend)
        name = "libQnnHtpPrepare.so"  # It compiles each graph on the device.
        qnn.open_companion(sandbox, linker, backend, name)
    except LinkError as error:
        sandbox.complain(f"can not open QNN library {name}, with error: dlopen failed: {error}")
    except qnn.QnnError as error:
        sandbox.complain(*error.lines, "failed to create QNN device")
    else:
        sandbox.complain(f"soc_model:{dsp.soc_model}, htp_arch:HTP_V{dsp.arch}({dsp.arch}), vtcm_size:{dsp.vtcm_mb} MB")
        yield Accelerator("qnn-npu", "Qualcomm NPU", "qnn-npu", "npu")
        return
    sandbox.complain("failed to init qnn backend qnn-npu")
