"""Reads an ExecuTorch program (.pte): its methods, and the chip, arch, VTCM and SDK of its QNN parts.

The program is a FlatBuffer, and large data follows it in segments. The numbers below are slots in ExecuTorch's
schema/program.fbs and qc_compiler_spec.fbs.
"""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from workbench.artifacts.context import MAGIC, read_context
from workbench.artifacts.flatbuffer import Fields
from workbench.artifacts.kinds import ContextBinary, ExecuTorchModel
from workbench.artifacts.source import CutOff, Damaged, Source, read_range

MOST_PROGRAM_BYTES = 64 << 20
"""Of the FlatBuffer. The weights lie outside it, unless the file was exported without segments."""
MOST_DELEGATES = 4096

_EXTENDED_HEADER = struct.Struct("<8x4s4xQQ")
_WRAPPER = struct.Struct("<I8xQ")
_WRAPPER_MAGIC = 0x5678ABCD
_QNN, _HTP = "QnnBackend", 2
_INTEGER = 2


def is_executorch(head: bytes) -> bool:
    return head[4:8] == b"ET12"


def read_executorch(source: Source, file: IO[bytes]) -> ExecuTorchModel:
    mark, program_size, segment_base = _EXTENDED_HEADER.unpack(read_range(file, 0, _EXTENDED_HEADER.size))
    if mark != b"eh00":
        program_size, segment_base = source.size, 0
    if program_size > source.size:
        raise CutOff
    if program_size > MOST_PROGRAM_BYTES:
        return ExecuTorchModel(source=source, methods=None)
    try:
        return _read(source, file, Fields(read_range(file, 0, program_size)), segment_base)
    except (struct.error, IndexError) as error:
        raise Damaged("its program cannot be read") from error


def _read(source: Source, file: IO[bytes], program: Fields, segment_base: int) -> ExecuTorchModel:
    segments = [(segment_base + each.number(0, "Q"), each.number(1, "Q")) for each in program.tables(4)]
    end = max((start + size for start, size in segments if size), default=0)
    if end > source.size:
        raise CutOff(end)
    methods = {method.text(0): method for method in program.tables(1)}
    backends: dict[str, None] = {}
    contexts: dict[tuple[int, int], ContextBinary] = {}
    for delegate in _delegates(methods):
        backends[delegate.text(0)] = None
        if delegate.text(0) == _QNN:
            in_segment, index = delegate.table(1).number(0, "b"), delegate.table(1).number(1)
            place = segments[index] if in_segment else program.table_at(3, index).vector(0)
            if place not in contexts and (context := _context(source, file, delegate, *place)):
                contexts[place] = context
    return ExecuTorchModel(
        source=source,
        methods=tuple(name for name in methods if not name.startswith("get_")),
        backends=tuple(backends),
        contexts=tuple(contexts.values()),
        context_length=_constant(methods.get("get_max_context_len") or methods.get("get_max_seq_len")),
    )


def _delegates(methods: dict[str, Fields]) -> Iterator[Fields]:
    count = 0
    for method in methods.values():
        delegates = method.tables(7)
        count += len(delegates)
        if count > MOST_DELEGATES:
            raise Damaged(f"it has more than {MOST_DELEGATES:,} delegated parts")
        yield from delegates


def _context(source: Source, file: IO[bytes], delegate: Fields, start: int, size: int) -> ContextBinary | None:
    """Return what a QNN part was compiled for, or None if that was not the NPU."""
    spec = next((each.nested(1) for each in delegate.tables(2, most=64) if each.text(0) == "qnn_compile_spec"), None)
    if spec and spec.table(1).number(0) != _HTP:
        return None
    magic, binary_size = _WRAPPER.unpack(read_range(file, start, _WRAPPER.size))
    # The wrapper's length changed, and its magic did not.
    if magic == _WRAPPER_MAGIC and binary_size <= size:
        start, size = start + size - binary_size, binary_size
    if read_range(file, start, len(MAGIC)) != MAGIC:
        # It is compiled on the device, or holds several chips. The spec's one chip would then be a false mismatch.
        return ContextBinary(source=source)
    context = read_context(source, file, start, size)
    if context.hexagon_arch or not spec:
        return context
    chip = spec.table(0)
    arch, vtcm_mb = chip.table(1).number(0), chip.table(1).number(1)
    return replace(
        context, hexagon_arch=f"v{arch}" if arch else None, soc_model=chip.number(0), vtcm_mb=vtcm_mb or None
    )


def _constant(method: Fields | None) -> int | None:
    """Return the integer that a method such as get_max_seq_len gives."""
    if method is None:
        return None
    value = method.table_at(2, method.integers(4, 1)[0])
    return value.table(1).number(0, "q") if value.number(0, "B") == _INTEGER else None
