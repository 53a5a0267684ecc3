"""What an ELF file is, from its headers, its symbol names and its version strings."""

import re
import struct
from collections.abc import Iterator
from typing import IO

from workbench.artifacts.elf_tables import (
    DT_BIND_NOW,
    DT_FLAGS,
    DT_FLAGS_1,
    DT_NEEDED,
    DT_RPATH,
    DT_RUNPATH,
    DT_SONAME,
    ElfTables,
)
from workbench.artifacts.kinds import Elf, Mark, Role, version_of
from workbench.artifacts.source import CutOff, Damaged, Source, string_at

BUILD_ID = re.compile(rb"v2\.\d{1,3}\.\d{1,3}\.\d{12}(?:_\d{1,12})?(?:-auto)?")
_SDK_VERSION = re.compile(rb"AISW_VERSION: (\d{1,3}\.\d{1,3}\.\d{1,3})")
_GLIBC_VERSION = re.compile(rb"\0GLIBC_(2)\.(\d{1,3})")
_GLIBC_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so\.\d|ld-linux|libc\.musl")
_BIONIC_LIBRARIES = {"libc.so", "libm.so", "libdl.so", "liblog.so", "libc++_shared.so"}
_STUB = re.compile(r"libQnnHtpV(\d+)Stub\.so")
_MACHINES = {"EM_QDSP6": "hexagon", "EM_386": "x86"}
_DF_BIND_NOW, _DF_1_NOW, _DF_1_PIE = 8, 1, 0x8000000

_MARKS = {
    Mark.POWERSERVE: (b"PowerServe CLI", b"PowerServe Speculative", b"N10powerserve"),
    Mark.LLAMA_CPP: (b"libllama", b"llama_model_load", b"llama_backend_init"),
    Mark.OPENS_QNN: (b"libQnnHtp.so",),
    Mark.GGML_HEXAGON: (b"libggml-htp-v",),
    Mark.GGML_HEXAGON_DEVICES: (b"GGML_HEXAGON_DEVICES",),
    Mark.GGML_OPENCL: (b"ggml_opencl: ",),
    Mark.GGML_VULKAN: (b"ggml_vulkan: ",),
    Mark.POWERSERVE_SERVER: (b"/v1/models",),
    Mark.CLVK: (b"\0clvk\0", b"CLVK on Vulkan"),
}
_OF_INTEREST = (b"Qnn", b"qnn", b"Genie", b"getBuildId", b"HtpPrepare", b"Snpe", b"ggml", b"llama", b"clGetPlatformIDs")
_SEARCHED_WHOLE = 256 << 10
_CHUNK = 4 << 20
_OVERLAP = 128

_ROLES_BY_NAME = {
    "libQnnHtp.so": Role.QNN_BACKEND,
    "libQnnHtpPrepare.so": Role.QNN_PREPARE,
    "libQnnSystem.so": Role.QNN_SYSTEM,
    "libc++.so.1": Role.LIBCXX,
    "libc++abi.so.1": Role.LIBCXXABI,
    "libcdsprpc.so": Role.FASTRPC,
    "libcdsprpc.so.1": Role.FASTRPC,
}


class TailCutOff(CutOff):
    """The file's segments are whole, but the section headers after them are not."""

    def __init__(self, expected: int, loaded_part: Elf) -> None:
        super().__init__(expected)
        self.loaded_part = loaded_part


def read_elf(source: Source, file: IO[bytes]) -> Elf:
    """Identify an ELF file. Raises Damaged, CutOff or TailCutOff."""
    tables = ElfTables(file, source.size)
    elf = _describe(source, file, tables)
    if tables.is_cut_off:
        raise TailCutOff(tables.sections_end, elf)
    # The kernel loads a program, and needs no sections.
    if elf.os == "android" and elf.role not in (Role.PROGRAM, Role.OBJECT) and not tables.has_section("SHT_DYNAMIC"):
        raise Damaged("its section headers are missing or blank, and Android's linker needs them")
    return elf


def _describe(source: Source, file: IO[bytes], tables: ElfTables) -> Elf:
    header = tables.header
    machine = _MACHINES.get(header.e_machine) or str(header.e_machine).removeprefix("EM_").lower()
    soname = next(iter(tables.named(DT_SONAME)), None)
    needs = tuple(dict.fromkeys(tables.named(DT_NEEDED)))
    rpaths = tables.named(DT_RUNPATH) or tables.named(DT_RPATH)
    interpreter = next((string_at(data, 0) for data in tables.contents("PT_INTERP")), None)
    android_api = _android_api(tables)
    role = _role(tables, soname or source.name, machine, is_program=_is_program(tables, soname, interpreter))
    stub = _STUB.fullmatch(soname or source.name) if role is Role.QNN_STUB else None
    build_id, release, marks = _search(_strings(tables, file, source.size, role))
    if role.startswith("qnn-") or machine == "hexagon":
        marks.clear()  # These only name themselves.
    return Elf(
        source=source,
        machine=machine,
        bits=tables.bits,
        role=role,
        os=None if machine == "hexagon" else _os(needs, interpreter or "", android_api),
        hexagon_arch=_hexagon_arch(header.e_flags) if machine == "hexagon" else None,
        stub_arch=f"v{stub[1]}" if stub else None,
        soname=soname,
        needs=needs,
        rpaths=tuple(folder for rpath in rpaths[:1] for folder in rpath.split(":") if folder),
        has_old_rpath=DT_RPATH in tables.tags and DT_RUNPATH not in tables.tags,
        binds_lazily=not _binds_now(tables.tags),
        interpreter=interpreter,
        build_id=build_id,
        sdk=version_of(build_id or release),
        android_api=android_api,
        glibc=max(((int(a), int(b)) for a, b in _GLIBC_VERSION.findall(tables.names)), default=None),
        marks=frozenset(marks),
    )


def _binds_now(tags: dict[int, int]) -> bool:
    return bool(DT_BIND_NOW in tags or tags.get(DT_FLAGS, 0) & _DF_BIND_NOW or tags.get(DT_FLAGS_1, 0) & _DF_1_NOW)


def _hexagon_arch(flags: int) -> str | None:
    """Read the arch from the ELF flags. From v60 on, they spell it in hex digits: 0x68 is v68."""
    digits = f"{flags & 0x3FF:x}"
    return f"v{digits}" if digits.isdigit() and int(digits) >= 60 else None


def _android_api(tables: ElfTables) -> int | None:
    for notes in tables.contents("PT_NOTE"):
        _, found, description = notes.partition(struct.pack(tables.order + "I8s", 1, b"Android"))
        if found and len(description) >= 4:
            return int(struct.unpack_from(tables.order + "I", description)[0])
    return None


def _os(needs: tuple[str, ...], interpreter: str, android_api: int | None) -> str | None:
    if android_api is not None or interpreter.startswith("/system/"):
        return "android"
    if "/ld-" in interpreter or any(map(_GLIBC_LIBRARY.match, needs)):
        return "linux"
    return "android" if _BIONIC_LIBRARIES.intersection(needs) else None


def _is_program(tables: ElfTables, soname: str | None, interpreter: str | None) -> bool:
    # glibc itself has an interpreter, and a static PIE has none.
    is_pie = tables.tags.get(DT_FLAGS_1, 0) & _DF_1_PIE
    return bool(tables.header.e_type == "ET_EXEC" or is_pie or (interpreter and not soname))


def _role(tables: ElfTables, name: str, machine: str, is_program: bool) -> Role:
    if tables.header.e_type not in ("ET_DYN", "ET_EXEC"):
        return Role.OBJECT
    if machine == "hexagon" and (role := _dsp_role(tables, name)):
        return role
    if is_program:
        return Role.PROGRAM
    if name in _ROLES_BY_NAME:
        return _ROLES_BY_NAME[name]
    if machine != "hexagon" and _STUB.fullmatch(name):
        return Role.QNN_STUB
    if b"QnnSystemInterface_" in tables.names and "QnnSystemInterface_getProviders" in tables.symbols().exports:
        return Role.QNN_SYSTEM
    return Role.QNN_OTHER if name.startswith(("libQnn", "libGenie")) else Role.LIBRARY


def _dsp_role(tables: ElfTables, name: str) -> Role | None:
    telling = b"_skel_handle_invoke" in tables.names or b"qurt_thread_create" in tables.names
    exports = tables.symbols().exports if telling else frozenset()
    entries = [symbol for symbol in exports if symbol.endswith("_skel_handle_invoke")]
    if "qurt_thread_create" in exports:
        return Role.FASTRPC_SHELL
    if "htp_iface_skel_handle_invoke" in entries:
        return Role.GGML_SKEL
    if re.fullmatch(r"libQnnHtpV\d+\.so", name):
        return Role.QNN_DSP_BACKEND
    if any(re.fullmatch(r"qnn(_\d+)*_skel_handle_invoke", entry) for entry in entries):
        # SNPE and QNN's older DSP backend share this entry point, but the HTP stub does not ask for them.
        return Role.SKEL if name.startswith(("libSnpe", "libQnnDsp")) else Role.QNN_SKEL
    if re.fullmatch(r"libQnnHtpV\d+Skel\.so", name):
        return Role.QNN_SKEL
    return Role.SKEL if entries else None


def _strings(tables: ElfTables, file: IO[bytes], size: int, role: Role) -> Iterator[bytes]:
    """Yield the parts of a file that may hold a version or a mark. Large, unrelated libraries are not read."""
    yield tables.names
    if size <= _SEARCHED_WHOLE:
        ranges = [(0, size)]
    elif role is Role.PROGRAM or any(word in tables.names for word in _OF_INTEREST):
        ranges = tables.constant_ranges()
    else:
        return
    for offset, count in ranges:
        end = min(offset + count, size)
        for start in range(offset, end, _CHUNK):
            file.seek(start)
            yield file.read(min(_CHUNK + _OVERLAP, end - start))


def _search(chunks: Iterator[bytes]) -> tuple[str | None, str | None, set[Mark]]:
    """Find QNN's build id, the SDK release and the marks."""
    build_id, release = "", None
    marks: set[Mark] = set()
    for chunk in chunks:
        if match := BUILD_ID.search(chunk):
            # The end of a chunk can cut an id short. The next one then has it whole.
            found = match[0].decode()
            build_id = found if found.startswith(build_id) else build_id
        if not release and (match := _SDK_VERSION.search(chunk)):
            release = match[1].decode()
        marks.update(mark for mark, texts in _MARKS.items() if any(text in chunk for text in texts))
    if Mark.POWERSERVE in marks:
        marks.discard(Mark.LLAMA_CPP)  # It borrows llama.cpp's tokenizer.
    else:
        marks.discard(Mark.POWERSERVE_SERVER)
    return build_id or None, release, marks
