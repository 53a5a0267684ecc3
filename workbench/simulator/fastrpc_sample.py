"""Any other program that names a skel: it opens the skel and makes one call, which --crash turns fatal."""

import posixpath

from workbench.simulator import fastrpc
from workbench.simulator.process import Sandbox

# A stack overflow as Halide's users met it: Bad va is just below SP, and the frame is larger than 16 KiB.
_CRASH_REPORT = """\
process "/frpc/c05091f0 {program}" crashed in thread "/frpc/c05091f0 " for unknown reason
Crashed Shared Object ./{skel} load address : 0x09930000
fastrpc_shell_unsigned_3 load address : E5B00000 and size : D8BF8
Fault PC : 0xE5B87384
LR : 0x993DF58
SP : 0xF5B81A00
Bad va : 0xF5B819F8
FP : 0xF5B88228
SSR : 0x0
Call trace:
[<0993DF58>] {module}_rows+0x38: (./{skel})
[<09935640>] {module}_run+0x170: (./{skel})
[<09934F6C>] {module}_skel_invoke+0x24C: (./{skel})"""
_AFTERMATH = (
    "fastrpc_apps_user.c:750: Error 0xffffffff: remote_handle_invoke failed for handle 0x3, method 4 on "
    "domain 3 (sc 0x4020200)",
    "listener_android.c:244:listener protocol failure ffffffff",
    "fastrpc_apps_user.c:766: Error 0x8000040d: remote_handle64_invoke failed for handle 0x686061e0, method 5 "
    "on domain 3 (sc 0x5000100)",
    "listener_android.c:333:Error 0x8000040d: listener2 thread exited",
)


def main(sandbox: Sandbox, skel: str, entry: str) -> None:
    module = entry.removesuffix("_skel_handle_invoke")
    try:
        fastrpc.open_skel(sandbox, skel, entry)
    except fastrpc.UnableToLoad:
        sandbox.fail(1, f"{module}_open failed: 0x80000406")
    sandbox.write(f"Running {module} on the cDSP\n")
    sandbox.work(0.3)
    if "--crash" in sandbox.arguments:
        report = _CRASH_REPORT.format(program=posixpath.basename(sandbox.program), skel=skel, module=module)
        for line in report.splitlines():
            fastrpc.log_from_dsp(sandbox, f"platform_qdi_driver.c:778:0xa60d2:0: {line}")
        for line in _AFTERMATH:
            sandbox.log("E", f"{fastrpc.SOURCES}/{line}")
        sandbox.fail(1, f"{module}_run failed: 0x8000040d")
    sandbox.write("Success\n")
