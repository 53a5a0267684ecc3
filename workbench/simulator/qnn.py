"""QNN's HTP backend: making a device from a stub and a skel, and loading a context binary."""

import posixpath

from workbench.simulator import fastrpc
from workbench.simulator.headers import Binary, Unreadable, read_context
from workbench.simulator.linker import Linker, LinkError
from workbench.simulator.process import Sandbox

_SKEL_DID_NOT_LOAD = (
    "DspTransport.openSession qnn_open failed, 0x80000406, prio 100",
    "IDspTransport: Unable to load lib 0x80000406",
    "DspTransport failed,cannot open session, error 0x00000008",
    "Unable to load Skel Library. transportStatus: 8",
    "Failed to retrieve skel build id: err: 1008",
)
_AFTERMATH = (
    "Failed to create transport for device, error: {}",
    "Failed to load skel, error: {}",
    "Transport layer setup failed: {}",
    "Failed to parse default platform info: {}",
    "Failed to load default platform info: {}",
    "Failed to parse platform config: {}",
)


class QnnError(Exception):
    """A QNN call failed. It holds the lines that the backend hands to the program's log callback."""

    @property
    def lines(self) -> list[str]:
        return [f"QnnDsp <E> {line}" for line in self.args]


def sdk_minor(backend: Binary) -> int:
    return int((backend.build_id or "v2.0").split(".")[1])


def create_device(sandbox: Sandbox, linker: Linker, backend: Binary) -> None:
    def failure(code: int, *first: str) -> QnnError:
        return QnnError(*first, *(line.format(code) for line in _AFTERMATH))

    def require_same_build(role: str, library: Binary) -> None:
        if library.build_id != backend.build_id:
            ids = f"expected ({backend.build_id}), detected ({library.build_id})"
            raise failure(1008, f"{role} lib id mismatch: {ids}")

    stem = f"libQnnHtpV{sandbox.board.profile.dsp.arch}"
    try:
        require_same_build("Stub", open_companion(sandbox, linker, backend, f"{stem}Stub.so"))
    except LinkError as error:
        reason = f"Failed in loading stub: dlopen failed: {error}"
        raise failure(14001, reason, "Unable to load Remote symbols 4000") from error
    try:
        require_same_build("Skel", fastrpc.open_skel(sandbox, f"{stem}Skel.so", "qnn_skel_handle_invoke"))
    except fastrpc.UnableToLoad as error:
        raise failure(1008, *_SKEL_DID_NOT_LOAD) from error


def open_companion(sandbox: Sandbox, linker: Linker, backend: Binary, name: str) -> Binary:
    """Load another QNN library as the backend does: from beside itself, or else through the linker."""
    beside = posixpath.join(posixpath.dirname(backend.path), name)
    return linker.open(beside if sandbox.files.kind(beside) else name)


def load_context(sandbox: Sandbox, backend: Binary, path: str) -> int:
    """Load a context binary, and return the minor version of the SDK that made it."""

    def failure(code: int, first: str = "Serializer failed to get context blob.") -> QnnError:
        return QnnError(
            first,
            f"Fail to get context blob with err {code}",
            "Failed to get context blob meta info or shared blob meta info .etc.",
            f"Failed to create context from binary with err {code:#x}",
        )

    dsp = sandbox.board.profile.dsp
    try:
        with sandbox.files.open(path) as file:
            context = read_context(file)
    except Unreadable as error:
        raise failure(error.args[0]) from error
    if context.sdk_minor > sdk_minor(backend):
        raise failure(5000, "Using newer context binary on old SDK")
    if context.arch not in (0, dsp.arch):
        raise failure(30002)  # What a v75 model gave on v68 in PowerServe issue 15.
    if context.vtcm_bytes > dsp.vtcm_mb << 20:
        unsupported = f"Request feature vtcm size with value {context.vtcm_bytes} unsupported"
        raise QnnError(unsupported, "Failed to create context from binary with err 0x138d")
    return context.sdk_minor
