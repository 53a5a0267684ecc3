"""The header of a QNN context binary: 40 fixed bytes, then a FlatBuffer.

The layout is not published. It was measured against libQnnSystem's answers for SDKs 2.25 (info version 1)
and 2.33 to 2.51 (version 3). Other versions give only their build id.
"""

import struct
from dataclasses import replace
from typing import IO, Any

from workbench.artifacts.elf import BUILD_ID
from workbench.artifacts.flatbuffer import Fields
from workbench.artifacts.kinds import ContextBinary
from workbench.artifacts.source import CutOff, Damaged, Source, read_range

MAGIC = struct.pack(">II", 2, 3)
HTP = 6
MOST_GRAPHS = 4096
_HEADER = struct.Struct("<16xQQQ")


class WrongLength(Damaged):
    def __init__(self, header: ContextBinary, expected: int) -> None:
        super().__init__("its length is not the one in its header")
        self.header = header
        self.expected = expected


def is_context(head: bytes, size: int) -> bool:
    """Whether a file starts as a context binary does. One of another version counts, if its lengths add up."""
    if len(head) < _HEADER.size or head.startswith(MAGIC):
        return head.startswith(MAGIC)
    metadata_size, blob_offset, blob_size = _HEADER.unpack_from(head)
    versioned = all(0 < number < 16 for number in struct.unpack_from(">II", head))
    return versioned and 0 < metadata_size < blob_offset and blob_offset + blob_size == size


def read_context(source: Source, file: IO[bytes], start: int = 0, size: int | None = None) -> ContextBinary:
    """Read a context binary's header. `start` and `size` say where it lies, if it is part of another file."""
    size = source.size if size is None else size
    head = read_range(file, start, _HEADER.size)
    metadata_size, blob_offset, blob_size = _HEADER.unpack(head)
    expected = blob_offset + blob_size
    if _HEADER.size + metadata_size > blob_offset:
        raise Damaged("its header contradicts itself")
    if _HEADER.size + metadata_size > size:
        raise CutOff(expected)
    metadata = read_range(file, start + _HEADER.size, metadata_size)
    build_id = BUILD_ID.search(metadata)
    context = ContextBinary(source=source, build_id=build_id[0].decode() if build_id else None)
    try:
        context = _with_metadata(context, metadata) if head.startswith(MAGIC) else context
    except struct.error as error:
        raise Damaged("its metadata cannot be read") from error
    if expected != size and start:
        raise Damaged("the context binary in it is not of the length in its header")
    if expected != size:
        raise WrongLength(context, expected)
    return context


def _with_metadata(context: ContextBinary, metadata: bytes) -> ContextBinary:
    wrapper = Fields(metadata, 0).table(0)
    version, info = wrapper.number(0), wrapper.table(2)
    if version not in (1, 3):
        return replace(context, info_version=version)
    graphs = [(graph.number(0), graph.table(2)) for graph in info.tables(10 if version == 3 else 13, MOST_GRAPHS)]
    is_htp = info.number(0) == HTP
    return replace(
        context,
        info_version=version,
        backend_id=info.number(0),
        build_id=info.text(1) or None,
        core_api=info.numbers(2, "3I"),
        backend_api=info.numbers(3, "3I"),
        blob_version=info.numbers(5 if version == 3 else 6, "3I"),
        graphs=tuple(_graph_name(*graph) for graph in graphs if graph[0] in (1, 2, 3)),
        **(_htp_target(info, [graph for kind, graph in graphs if kind == 3]) if version == 3 and is_htp else {}),
    )


def _graph_name(version: int, graph: Fields) -> str:
    """Read a graph's name. Each version's table begins with the one before it."""
    for _ in range(version - 1):
        graph = graph.table(0)
    return graph.text(0)


def _unpack_version_1(layout: str, blob: bytes) -> tuple[int, ...] | None:
    known = blob.startswith(b"\1\0\0\0") and len(blob) >= struct.calcsize(layout)
    return struct.unpack_from(layout, blob) if known else None


def _htp_target(info: Fields, graphs: list[Fields]) -> dict[str, Any]:
    (arch,) = _unpack_version_1("<4xI", info.blob(15)) or (0,)
    needs = [need for graph in graphs if (need := _unpack_version_1("<8xQI", graph.blob(2)))]
    # Bytes in every file measured, but the SDK's header says megabytes.
    vtcm_mb = [vtcm if vtcm < 1024 else -(-vtcm >> 20) for _, vtcm in needs]
    return {
        "hexagon_arch": f"v{arch}" if 60 <= arch < 1000 else None,
        "soc_model": info.number(16),
        "vtcm_mb": max(vtcm_mb, default=0) or None,
        "spill_fill_bytes": max((spill for spill, _ in needs), default=None),
    }
