"""Logs for the tests, made of the lines that FastRPC and QNN print."""

CASCADE = """\
QnnDsp <E> DspTransport.openSession qnn_open failed, 0x80000406, prio 100
QnnDsp <E> IDspTransport: Unable to load lib 0x80000406
QnnDsp <E> Unable to load Skel Library. transportStatus: 9
QnnDsp <E> Failed to retrieve skel build id: err: 1008
QnnDsp <E> Failed to load skel, error: 1008
QnnDsp <E> Transport layer setup failed: 14001
QnnDsp <E> Failed to parse platform config: 14001
"""
NO_LIBCXX = (
    "Error 0x80000406: remote_handle_open_domain: dynamic loading failed for file:///libQnnHtpV68Skel.so on domain 3 "
    "(dlerror _rtld_map_object_ex: cannot open libc++.so.1, errno 2 (no such file or directory))\n"
)
NOISE = "11-02 09:14:03.120  1000  1010 I ActivityManager: Start proc 4242:com.example.mail/u0a12\n"


def logcat(text, tag="runner", level="E", pid=4242):
    return "".join(f"11-02 09:14:03.120  {pid}  4250 {level} {tag}: {line}\n" for line in text.splitlines())


def crash(pc=0x2000_1010, sp=0x3000_8000, fp=0x3000_8040, bad=0, code=0x7003, trace=(("blur", 0x1000, 0x10),)):
    """`trace` has each function's name, its place in the skel, and the offset into it."""
    frames = [f"[<{0x2000_0000 + at + into:08X}>] {name}+0x{into:X}: (./libblur_skel.so)" for name, at, into in trace]
    lines = [
        "############################### Process on cDSP0 CRASHED!!!!!!! ########################################",
        'Process "/frpc/f05c7ef0 blur" crashed in thread "main" for unknown reason',
        'Crashed Shared Object "./libblur_skel.so" load address : 0x20000000',
        "fastrpc_shell_unsigned_3 load address : 100000  and size : 145AE8",
        f"Fault PC   :    0x{pc:X}",
        f"SP         :    0x{sp:X}",
        f"Bad VA     :    0x{bad:X}",
        f"FP         :    0x{fp:X}",
        "SSR        :    0x0",
        *([f"Error code :    0x{code:X}"] if code else []),
        "Call trace :",
        *frames,
        "----------------------------- End of Crash Report --------------------------------------------------",
    ]
    return logcat("\n".join(f"CDSP0: {line}" for line in lines), "adsprpc", "V")
