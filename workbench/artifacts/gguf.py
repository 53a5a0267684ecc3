"""The header of a GGUF file. The gguf package needs NumPy and a local file, and decodes every token."""

import math
import re
import struct
from typing import IO, Any

from workbench.artifacts.cache import remembered
from workbench.artifacts.kinds import Gguf, Tensor
from workbench.artifacts.source import CutOff, Damaged, Source

MOST_HEADER_BYTES = 128 << 20
MOST_ENTRIES = 1 << 16
"""The limit on keys, and on tensors."""
_QUICKER_TO_READ = 256 << 10
_LONGEST_ARRAY_KEPT = 1024
_STRING, _ARRAY = 8, 9
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_LENGTH = struct.Struct("<Q")

# ggml's type number: its name, the weights in a block, and the bytes of a block.
# fmt: off
TYPES = {
    0: ("F32", 1, 4), 1: ("F16", 1, 2), 2: ("Q4_0", 32, 18), 3: ("Q4_1", 32, 20), 6: ("Q5_0", 32, 22),
    7: ("Q5_1", 32, 24), 8: ("Q8_0", 32, 34), 9: ("Q8_1", 32, 36), 10: ("Q2_K", 256, 84),
    11: ("Q3_K", 256, 110), 12: ("Q4_K", 256, 144), 13: ("Q5_K", 256, 176), 14: ("Q6_K", 256, 210),
    15: ("Q8_K", 256, 292), 16: ("IQ2_XXS", 256, 66), 17: ("IQ2_XS", 256, 74), 18: ("IQ3_XXS", 256, 98),
    19: ("IQ1_S", 256, 50), 20: ("IQ4_NL", 32, 18), 21: ("IQ3_S", 256, 110), 22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136), 24: ("I8", 1, 1), 25: ("I16", 1, 2), 26: ("I32", 1, 4), 27: ("I64", 1, 8),
    28: ("F64", 1, 8), 29: ("IQ1_M", 256, 56), 30: ("BF16", 1, 2), 31: ("Q4_0_4_4", 32, 18),
    32: ("Q4_0_4_8", 32, 18), 33: ("Q4_0_8_8", 32, 18), 34: ("TQ1_0", 256, 54), 35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17), 40: ("NVFP4", 64, 36), 41: ("Q1_0", 128, 18), 42: ("Q2_0", 64, 18),
}
# fmt: on

# With any of these keys, some layers keep no plain cache of keys and values.
_OTHER_ATTENTION = (
    "attention.kv_lora_rank",
    "attention.shared_kv_layers",
    "full_attention_interval",
    "ssm.state_size",
    "wkv.head_size",
)


class _Header:
    """Reads ahead in growing steps, so that a device is asked seldom, and for little more than the header."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file = file
        self._size = size
        self._data = bytearray()
        self.position = 0
        self.arrays_at: dict[str, int] = {}
        """Where the first item of each key's array is."""
        file.seek(0)

    def _load(self, end: int) -> None:
        if end > MOST_HEADER_BYTES:
            raise Damaged("its header has an impossible length")
        if end > self._size:
            raise CutOff
        have = len(self._data)
        if end > have:
            self._data += self._file.read(max(end - have, min(have, 2 << 20), 64 << 10))
        if end > len(self._data):
            raise CutOff

    def skip(self, count: int) -> int:
        start, self.position = self.position, self.position + count
        self._load(self.position)
        return start

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{layout}", self._data, self.skip(struct.calcsize(f"<{layout}")))

    def string(self) -> str:
        return self._data[self.skip(*self.numbers("Q")) : self.position].decode(errors="replace")

    def keys(self, count: int) -> dict[str, Any]:
        values = {}
        for _ in range(count):
            key = self.string()
            self.arrays_at[key] = self.position + struct.calcsize("<IIQ")
            values[key] = self.value(*self.numbers("I"))
        return values

    def string_at(self, key: str, index: int) -> str:
        """One item of a key's array of strings."""
        self.position = self.arrays_at[key]
        self._skip_strings(index)
        return self.string()

    def value(self, kind: int) -> Any:
        """Read one value. A long array, or one of strings, is skipped and returned as a range of its length."""
        if kind == _STRING:
            return self.string()
        count = None
        if kind == _ARRAY:
            kind, count = self.numbers("IQ")
            if kind == _STRING:
                self._skip_strings(count)
                return range(count)
        if kind not in _SCALARS:
            raise Damaged(f"its header has a value of unknown type {kind}")
        if count is None:
            return self.numbers(_SCALARS[kind])[0]
        if count <= _LONGEST_ARRAY_KEPT:
            return self.numbers(f"{count}{_SCALARS[kind]}")
        self.skip(count * struct.calcsize(_SCALARS[kind]))
        return range(count)

    def _skip_strings(self, count: int) -> None:
        """Skip an array of strings. This is the hot loop: a vocabulary and its merges are half a million."""
        self._load(self.position + 8 * count)
        data, position, length_at = self._data, self.position, _LENGTH.unpack_from
        for _ in range(count):
            try:
                position += 8 + length_at(data, position)[0]
            except (struct.error, OverflowError):
                self._load(position + 8)
                position += 8 + length_at(data, position)[0]
        self.skip(position - self.position)


def read_gguf(source: Source, file: IO[bytes]) -> Gguf:
    if source.size < _QUICKER_TO_READ:
        return _read_header(source, file)
    return remembered("GGUF header", [source], Gguf, lambda: _read_header(source, file))


def read_chat_template(source: Source) -> tuple[str, str, str] | None:
    """A model's chat template, and the text of its first and last token. None if it has none, or cannot be read.

    The first token is empty unless the file says that the tokenizer does not add it.
    """

    def read() -> list[str]:
        with source.open() as file:
            header = _Header(file, source.size)
            keys = header.keys(min(*header.numbers("16xQ"), MOST_ENTRIES))

            def token(name: str) -> str:
                number, tokens = keys.get(f"tokenizer.ggml.{name}_token_id"), keys.get("tokenizer.ggml.tokens")
                known = isinstance(number, int) and isinstance(tokens, range) and number in tokens
                return header.string_at("tokenizer.ggml.tokens", number or 0) if known else ""

            if not isinstance(template := keys.get("tokenizer.chat_template"), str) or not template:
                return []
            return [template, token("bos") if keys.get("tokenizer.ggml.add_bos_token") is False else "", token("eos")]

    try:
        found = remembered("chat template", [source], list[str], read)
    except (OSError, CutOff, Damaged):
        return None
    return (found[0], found[1], found[2]) if found else None


def _read_header(source: Source, file: IO[bytes]) -> Gguf:
    header = _Header(file, source.size)
    version, tensor_count, key_count = header.numbers("4xIQQ")
    if version == 1:
        raise Damaged("it is in version 1 of the format, which llama.cpp no longer reads")
    if not version & 0xFFFF:
        raise Damaged("it is big-endian, or its header is blank")
    if max(tensor_count, key_count) > MOST_ENTRIES:
        raise Damaged("its header has impossible counts")
    keys = header.keys(key_count)
    tensors = _read_tensors(header, tensor_count, _count(keys.get("general.alignment")) or 32, source.size)
    architecture = _text(keys.get("general.architecture"))
    own = {key.removeprefix(f"{architecture}."): value for key, value in keys.items()}
    tokens = keys.get("tokenizer.ggml.tokens")
    return Gguf(
        source=source,
        parts=(source,),
        split_number=(_count(keys.get("split.no")) or 0) + 1,
        split_count=min(_count(keys.get("split.count")) or 1, 99_999),
        architecture=architecture,
        model_name=_text(keys.get("general.name")),
        tensors=tensors,
        layers=_count(own.get("block_count")),
        context_length=_count(own.get("context_length")),
        embedding_length=_count(own.get("embedding_length")),
        vocabulary=len(tokens) if isinstance(tokens, range) else _count(own.get("vocab_size")),
        kv_values_per_token=_kv_values_per_token(own),
        sliding_window=_count(own.get("attention.sliding_window")),
        has_chat_template=bool(keys.get("tokenizer.chat_template")),
    )


def _read_tensors(header: _Header, count: int, alignment: int, file_size: int) -> tuple[Tensor, ...]:
    entries = []
    for _ in range(count):
        name, (dimensions,) = header.string(), header.numbers("I")
        if dimensions > 4:
            raise Damaged("a tensor has more than four dimensions")
        *lengths, number, offset = header.numbers(f"{dimensions}QIQ")
        entries.append((offset, name, tuple(lengths), number))
    entries.sort()
    start = -(-header.position // alignment) * alignment
    following = [offset for offset, *_ in entries[1:]] + [file_size - start]
    tensors, expected = [], 0
    for (offset, name, shape, number), next_offset in zip(entries, following, strict=False):
        if number in TYPES:
            kind, block, block_bytes = TYPES[number]
            size = math.prod(shape) // block * block_bytes
        else:
            kind, size = f"type {number}", max(next_offset - offset, 0)
        tensors.append(Tensor(name, kind, shape, size))
        expected = max(expected, start + offset + size)
    if expected > file_size:
        raise CutOff(expected)
    return tuple(tensors)


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None


def _text(value: object) -> str | None:
    return value[:200] if isinstance(value, str) else None


def _kv_values_per_token(own: dict[str, Any]) -> int | None:
    """Count the values that one token adds to the KV cache. A head count is one number, or one for each layer."""
    layers, heads = _count(own.get("block_count")), own.get("attention.head_count")
    kv_heads = own.get("attention.head_count_kv", heads)
    heads = _count(max(heads, default=0) if isinstance(heads, tuple) else heads)
    all_kv_heads = sum(kv_heads) if isinstance(kv_heads, tuple) else (_count(kv_heads) or 0) * (layers or 0)
    if not (heads and _count(all_kv_heads)) or any(own.get(key) for key in _OTHER_ATTENTION):
        return None
    head_size = (_count(own.get("embedding_length")) or 0) // heads
    lengths = (_count(own.get(f"attention.{part}_length")) or head_size for part in ("key", "value"))
    return int(all_kv_heads * sum(lengths)) or None


def part_names(name: str, count: int) -> list[str] | None:
    """The names that llama.cpp derives from that of one part, or None if it would refuse this name."""
    match = re.fullmatch(rf"(.*)-\d{{5}}-of-{count:05}\.gguf", name, re.DOTALL)
    return [f"{match[1]}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)] if match else None
