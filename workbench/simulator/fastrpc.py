"""FastRPC's loader: where the DSP looks for a skel and what it needs, and what logcat then says."""

import posixpath
import re

from workbench.simulator.headers import HEXAGON, Binary, Unreadable, read_elf
from workbench.simulator.process import Sandbox

SOURCES = "vendor/qcom/proprietary/adsprpc/src"
_BUILT_IN = ("libc.so", "libgcc.so")
_FROM_LIBCXX = re.compile(r"_ZNK?St3__1|__cxa_(?!atexit|finalize)|__gxx_personality")
"""The firmware supplies every other symbol."""
_DSP_LOG_PID = 1166


class UnableToLoad(Exception):
    """AEE_EUNABLETOLOAD, 0x80000406. Only logcat has the reason."""


def open_skel(sandbox: Sandbox, name: str, entry: str) -> Binary:
    """Load a skel as remote_handle64_open does, in an unsigned process on the DSP."""
    uri = f"file:///{name}?{entry}&_modver=1.0&_dom=cdsp"
    where = f"{SOURCES}/fastrpc_apps_user.c"
    verbose = _logs_enabled(sandbox)
    sandbox.log("I", f"{where}:3752: Created user PD on domain 3, dbg_trace 0x0, Unsigned:Y, Signed:N")
    try:
        loaded: dict[str, Binary] = {}
        skel = _load(sandbox, name, loaded)
        exports = {symbol for library in loaded.values() for symbol in library.exports}
        if unresolved := sorted(filter(_FROM_LIBCXX.match, skel.imports - exports)):
            raise UnableToLoad(f"undefined symbol PLT #12 {unresolved[0]} in ./{name}")
    except UnableToLoad as reason:
        failed = f"dynamic loading failed for {uri} on domain 3 (dlerror {reason}) (errno Success)"
        sandbox.log("E", f"{where}:1691: Error 0x80000406: remote_handle_open_domain: {failed}")
        sandbox.log("E", f"{where}:1843: Error 0x80000406: remote_handle64_open failed for {uri} (errno Success)")
        raise
    if verbose:
        log_from_dsp(sandbox, f"mod_table.c:820:0x191:1: open_mod_table_open: opened {name}")
    sandbox.log("I", f"{where}:1832: remote_handle64_open: opened handle 0xb400007a (remote 0x1e0) for {uri}")
    return skel


def log_from_dsp(sandbox: Sandbox, message: str) -> None:
    """Log lines as the DSP does, from another process than the program's."""
    sandbox.board.log.add(_DSP_LOG_PID, "V", "adsprpc", message)


def _own_path(sandbox: Sandbox) -> str:
    """Return the program's search path. DSP_LIBRARY_PATH outranks ADSP_LIBRARY_PATH, even when it is empty."""
    return sandbox.env.get("DSP_LIBRARY_PATH", sandbox.env.get("ADSP_LIBRARY_PATH", ""))


def _logs_enabled(sandbox: Sandbox) -> bool:
    name = f"{posixpath.basename(sandbox.program)}.farf"
    folders = filter(None, _own_path(sandbox).split(";"))
    found = any(sandbox.files.kind(sandbox.path(f"{folder}/{name}")) for folder in folders)
    if found:
        sandbox.log("E", f"{SOURCES}/log_config.c:359: Found {name}. adspmsgd enabled")
    return found


def _find(sandbox: Sandbox, name: str) -> str:
    """Find the first file that opens, whatever it holds. An empty entry is the working folder."""
    for folder in filter(None, [_own_path(sandbox), f";/vendor/lib/rfsa/adsp;{sandbox.board.profile.dsp_folder}"]):
        for entry in folder.split(";"):
            for place in (posixpath.join(entry, "cdsp", name), posixpath.join(entry, name)):
                if sandbox.files.kind(path := sandbox.path(place)) == "file":
                    sandbox.log("I", f"{SOURCES}/apps_std_imp.c:1130: Successfully opened file {path}")
                    return path
    missed = f"apps_std_fopen_with_env failed with 0x2 for ./{name} (No such file or directory)"
    sandbox.log("W", f"{SOURCES}/apps_std_imp.c:1163: Warning: {missed}")
    raise UnableToLoad(f"_rtld_map_object_ex: cannot open {name}, errno 2 (no such file or directory)")


def _load(sandbox: Sandbox, name: str, loaded: dict[str, Binary]) -> Binary:
    path = _find(sandbox, name)
    try:
        library = loaded[name] = read_elf(path, sandbox.files.read(path))
    except Unreadable as error:
        raise UnableToLoad(f"bad elf magic in ./{name}") from error
    if library.bits != 32:
        raise UnableToLoad(f"wrong ELF class 2 expected 1 in ./{name}")
    if library.machine != HEXAGON or library.hexagon_arch > sandbox.board.profile.dsp.arch:
        raise UnableToLoad(f"unsupported file type {library.machine} in ./{name}")
    for need in library.needs:
        if need not in (*_BUILT_IN, *loaded):
            _load(sandbox, need, loaded)
    return library
