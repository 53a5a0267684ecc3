"""Starting a program: the kernel's and the linker's checks, and then its stand-in, chosen by what it holds."""

import posixpath
import re
from typing import NoReturn

from workbench.simulator import fastrpc_sample, genie, llamacpp, powerserve, system_tools
from workbench.simulator.headers import AARCH64, ARM, Binary, Unreadable, read_elf
from workbench.simulator.linker import Linker, LinkError
from workbench.simulator.process import Exit, Sandbox

NOT_EXECUTABLE, NOT_FOUND = 126, 127
_SKEL_URI = re.compile(rb"file:///([\w.+-]+\.so)\?(\w+)")


def execute(sandbox: Sandbox) -> NoReturn:
    if tool := system_tools.tools(sandbox.board.profile).get(sandbox.program):
        tool(sandbox)
    else:
        try:
            linker = Linker(sandbox, _executable(sandbox))
        except LinkError as error:
            sandbox.fail(1, f'CANNOT LINK EXECUTABLE "{sandbox.program}": {error}')
        _stand_in(sandbox, linker)
    raise Exit(0)


def _executable(sandbox: Sandbox) -> Binary:
    def refuse(reason: str, code: int = NOT_EXECUTABLE) -> NoReturn:
        sandbox.fail(code, f"/system/bin/sh: {sandbox.program}: {reason}")

    files, path = sandbox.files, sandbox.path(sandbox.program)
    if files.kind(path) != "file":
        refuse("inaccessible or not found", NOT_FOUND)
    if not files.stat(path).executable:
        refuse("can't execute: Permission denied")
    try:
        program = read_elf(path, files.read(path))
    except Unreadable:
        refuse("can't execute: Exec format error")
    if program.machine != AARCH64 and not (program.machine == ARM and sandbox.board.profile.runs_32_bit):
        refuse(f"not executable: {program.bits}-bit ELF file")
    if program.interpreter and not files.kind(program.interpreter):
        refuse("No such file or directory")
    return program


def _stand_in(sandbox: Sandbox, linker: Linker) -> None:
    program, name = linker.program, posixpath.basename(sandbox.program)
    if program.says("PowerServe CLI"):
        powerserve.main(sandbox, linker, is_server=name.endswith("server"))
    elif name == "genie-t2t-run":
        genie.main(sandbox, linker)
    elif re.fullmatch("llama-(cli|completion|server)", name):
        llamacpp.main(sandbox, linker, name)
    elif program.says('"probe"'):
        system_tools.probe(sandbox)
    elif uri := _SKEL_URI.search(program.data):
        fastrpc_sample.main(sandbox, uri[1].decode(), uri[2].decode())
    else:
        sandbox.fail(NOT_EXECUTABLE, f"{name}: a simulated device runs no machine code, and has no stand-in for this")
