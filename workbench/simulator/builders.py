"""Writers of small but valid ELF files, QNN context binaries and GGUF models. No code in them can run."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


def _padded(data: bytes, alignment: int) -> bytes:
    return data + bytes(-len(data) % alignment)


# ELF

_TARGETS = {
    # e_machine, bits, e_flags, the interpreter of a program
    "android": (183, 64, 0, "/system/bin/linker64"),
    "android-arm32": (40, 32, 0x5000200, "/system/bin/linker"),
    "linux-arm64": (183, 64, 0, "/lib/ld-linux-aarch64.so.1"),
    "linux-x86_64": (62, 64, 0, "/lib64/ld-linux-x86-64.so.2"),
}
_HEXAGON = 164
_ANDROID_NOTE = struct.pack("<3I8sI", 8, 4, 1, b"Android", 30)
_PROGBITS, _STRTAB, _HASH, _DYNAMIC, _NOTE, _DYNSYM = 1, 3, 5, 6, 7, 11
_GLOBAL_FUNCTION, _WEAK_FUNCTION = 0x12, 0x22


class _Names:
    """An ELF string table."""

    def __init__(self) -> None:
        self.data = b"\0"

    def add(self, name: str) -> int:
        offset = len(self.data)
        self.data += name.encode() + b"\0"
        return offset


def elf(
    target: str = "android",
    *,
    soname: str | None = None,
    needs: Sequence[str] = (),
    exports: Sequence[str] = (),
    imports: Sequence[str] = (),
    weak_imports: Sequence[str] = (),
    strings: Sequence[str] = (),
    runpath: str | None = None,
    program: bool = False,
    padding: int = 0,
) -> bytes:
    """A shared library, or a position-independent program with its target's interpreter.

    `target` is "android", "android-arm32", "linux-arm64", "linux-x86_64", or a Hexagon arch such as "v68".
    `padding` zero bytes come before `strings` in .rodata.
    """
    machine, bits, flags, interpreter = _TARGETS.get(target) or (_HEXAGON, 32, int(target[1:], 16), "")
    wide, word = bits == 64, "Q" if bits == 64 else "I"
    header_size, segment_size, section_size, symbol_size = (64, 56, 64, 24) if wide else (52, 32, 40, 16)
    names, section_names = _Names(), _Names()
    image = bytearray(0x200)  # Room for the file header and the program headers.
    sections = [bytes(section_size)]
    segments: list[tuple[int, int, int]] = []

    def section(name: str, kind: int, data: bytes, link: int = 0, info: int = 0, entry: int = 0) -> int:
        start, loaded = len(image), name != ".shstrtab"
        image.extend(_padded(data, 8))
        place = (2 * loaded, start * loaded, start, len(data), link, info, 4, entry)
        sections.append(struct.pack(f"<II4{word}II2{word}", section_names.add(name), kind, *place))
        return start

    def symbol(name: str, info: int, address: int) -> bytes:
        where = 1 if address else 0
        if wide:
            return struct.pack("<IBBHQQ", names.add(name), info, 0, where, address, 0)
        return struct.pack("<3IBBH", names.add(name), address, 0, info, 0, where)

    code = section(".text", _PROGBITS, bytes(8))
    symbols = [
        bytes(symbol_size),
        *(symbol(name, _GLOBAL_FUNCTION, 0) for name in imports),
        *(symbol(name, _WEAK_FUNCTION, 0) for name in weak_imports),
        *(symbol(name, _GLOBAL_FUNCTION, code) for name in exports),
    ]
    tags = [(1, names.add(name)) for name in needs]
    tags += [(tag, names.add(text)) for tag, text in ((14, soname), (29, runpath)) if text]
    count = len(symbols)
    one_chain = struct.pack(f"<{count + 3}I", 1, count, count - 1, 0, *range(count - 1))
    tags += [
        (5, section(".dynstr", _STRTAB, names.data)),
        (6, section(".dynsym", _DYNSYM, b"".join(symbols), link=2, info=1, entry=symbol_size)),
        (4, section(".hash", _HASH, one_chain, link=3, entry=4)),
        (10, len(names.data)),
        (11, symbol_size),
        *([(0x6FFFFFFB, 0x8000000)] if program else []),  # DT_FLAGS_1: DF_1_PIE
        (0, 0),
    ]
    dynamic = b"".join(struct.pack(f"<2{word}", *tag) for tag in tags)
    segments.append((2, section(".dynamic", _DYNAMIC, dynamic, link=2, entry=bits // 4), len(dynamic)))
    if target.startswith("android"):
        segments.append((4, section(".note.android.ident", _NOTE, _ANDROID_NOTE), len(_ANDROID_NOTE)))
    path = f"{interpreter}\0".encode()
    first = [(3, section(".interp", _PROGBITS, path), len(path))] if program else []
    section(".rodata", _PROGBITS, bytes(padding) + "\0".join(["", *strings, ""]).encode())
    segments = [*first, (1, 0, len(image)), *segments]
    section(".shstrtab", _STRTAB, section_names.data + b".shstrtab\0")

    head = struct.pack(
        f"<4s3B9xHHI3{word}I6H",
        *(b"\x7fELF", bits // 32, 1, 1, 3, machine, 1, code * program, header_size, len(image), flags),
        *(header_size, segment_size, len(segments), section_size, len(sections), len(sections) - 1),
    )
    for kind, start, size in segments:
        place = (start, start, start, size, size)
        head += struct.pack("<II6Q", kind, 5, *place, 4) if wide else struct.pack("<8I", kind, *place, 5, 4)
    image[: len(head)] = head
    return bytes(image) + b"".join(sections)


# QNN context binaries


@dataclass(frozen=True)
class _Inline:
    """A FlatBuffers scalar or struct, which lies in its table. Any other field lies after the table."""

    data: bytes


_Field = _Inline | str | bytes | list["_Field"] | dict[int, "_Field"]


def _numbers(*values: int) -> _Inline:
    return _Inline(struct.pack(f"<{len(values)}I", *values))


def _flatten(out: bytearray, value: _Field, pointer: int) -> None:
    """Append a string, vector or table (a dict by slot), and aim the offset at `pointer` to it."""
    children: list[tuple[_Field, int]] = []
    if isinstance(value, dict):
        body, slots = bytearray(4), [0] * (max(value) + 1)
        for slot, field in value.items():
            data = field.data if isinstance(field, _Inline) else bytes(4)
            body += bytes(-len(body) % (8 if len(data) == 8 else 4))
            slots[slot] = len(body)
            body += data
        vtable = struct.pack(f"<{len(slots) + 2}H", 2 * len(slots) + 4, len(body), *slots)
        out += bytes(-(len(out) + len(vtable)) % 8) + vtable
        start = len(out)
        out += struct.pack("<I", len(vtable)) + body[4:]
        children = [(field, start + slots[n]) for n, field in value.items() if not isinstance(field, _Inline)]
    else:
        assert not isinstance(value, _Inline)
        out += bytes(-len(out) % 4)
        start = len(out)
        if isinstance(value, list):
            out += struct.pack("<I", len(value)) + bytes(4 * len(value))
            children = [(item, start + 4 + 4 * index) for index, item in enumerate(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            out += struct.pack("<I", len(data)) + data + b"\0"
    struct.pack_into("<I", out, pointer, start - pointer)
    for child, place in children:
        _flatten(out, child, place)


def context_binary(
    *,
    arch: int = 68,
    soc_model: int = 39,
    vtcm_mb: int = 8,
    build_id: str = "v2.47.0.260601114230",
    graphs: Sequence[str] = ("batch_1",),
    info_version: int = 3,
    blob_size: int = 4096,
) -> bytes:
    """A context binary for HTP `arch`. Info version 1, as SDK 2.25 wrote, records no arch, SoC or VTCM."""

    def versioned(table: _Field) -> _Field:
        return {0: _numbers(info_version), 1: _Inline(bytes([info_version])), 2: table}

    minor = int(build_id.split(".")[1])
    size = _Inline(struct.pack("<Q", blob_size))
    info: dict[int, _Field] = {0: _numbers(6), 1: build_id, 4: ""}
    info |= {2: _numbers(2, minor - 11, 0), 3: _numbers(5, minor, 0)}
    if info_version == 1:
        info |= {6: _numbers(3, 2, 0), 12: _numbers(len(graphs)), 14: size}
        info[13] = [versioned({0: name}) for name in graphs]
    else:
        resources = struct.pack("<I4xQII88x", 1, 0, vtcm_mb << 20, 3)
        info |= {5: _numbers(3, 3, 4), 9: _numbers(len(graphs)), 11: size}
        info |= {15: struct.pack("<II", 1, arch), 16: _numbers(soc_model)}
        info[10] = [versioned({0: {0: {0: name}}, 2: resources}) for name in graphs]
    metadata = bytearray(4)
    _flatten(metadata, {0: versioned(info)}, 0)
    offset = len(_padded(bytes(40) + metadata, 8 if info_version == 1 else 4096))
    head = struct.pack(">4I", 2, 3, 0, 1) + struct.pack("<3Q", len(metadata), offset, blob_size)
    return (head + metadata).ljust(offset + blob_size, b"\0")


# GGUF

TENSOR_TYPES = {
    # ggml's type id, weights in a block, bytes in a block, general.file_type
    "F32": (0, 1, 4, 0),
    "F16": (1, 1, 2, 1),
    "Q4_0": (2, 32, 18, 2),
    "Q8_0": (8, 32, 34, 7),
    "Q4_K": (12, 256, 144, 15),
    "Q6_K": (14, 256, 210, 18),
}
GgufValue = bool | int | float | str | list[str]
Tensors = Mapping[str, tuple[str, tuple[int, ...]]]
"""Each tensor's type and dimensions, by name."""


def _gguf_text(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _gguf_value(value: GgufValue) -> bytes:
    match value:
        case bool():
            return struct.pack("<I?", 7, value)
        case int():
            return struct.pack("<II", 4, value)
        case float():
            return struct.pack("<If", 6, value)
        case str():
            return struct.pack("<I", 8) + _gguf_text(value)
        case list():
            return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(_gguf_text, value))


def write_gguf(
    path: Path,
    kind: str = "Q4_0",
    *,
    layers: int = 2,
    width: int = 256,
    tensors: Tensors | None = None,
    metadata: Mapping[str, GgufValue] | None = None,
) -> Path:
    """A llama model whose weights are all zero, so that a huge one is a sparse file. Makes its folder.

    `tensors` replaces the usual ones; `metadata` adds to the usual keys, or overrides them.
    """
    vocabulary = 256
    if tensors is None:
        tensors = {"token_embd.weight": (kind, (width, vocabulary)), "output_norm.weight": ("F32", (width,))}
        for layer in range(layers):
            for part in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
                tensors[f"blk.{layer}.{part}.weight"] = (kind, (width, width))
    keys: dict[str, GgufValue] = {
        "general.architecture": "llama",
        "general.name": path.stem,
        "general.file_type": TENSOR_TYPES[kind][3],
        "llama.block_count": layers,
        "llama.context_length": 2048,
        "llama.embedding_length": width,
        "llama.attention.head_count": 4,
        "llama.attention.head_count_kv": 4,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [f"t{number}" for number in range(vocabulary)],
        "tokenizer.chat_template": "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "<|im_end|>\n{% endfor %}<|im_start|>assistant\n",
        **(metadata or {}),
    }
    head = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(keys))
    head += b"".join(_gguf_text(key) + _gguf_value(value) for key, value in keys.items())
    offset = 0
    for name, (tensor_type, shape) in tensors.items():
        type_id, block, block_bytes, _ = TENSOR_TYPES[tensor_type]
        head += _gguf_text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, type_id, offset)
        offset += math.prod(shape) // block * block_bytes
        offset += -offset % 32
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(file.write(_padded(head, 32)) + offset)
    return path
