"""Writes small ExecuTorch programs, by the slots of its schema."""

import struct

import flatbuffers

from workbench.simulator.builders import context_binary


def _table(builder, fields):
    """`fields` maps a slot to a dict (table), a list of them, bytes, or a (type, number) pair."""
    offsets = {}
    for slot, value in fields.items():
        if isinstance(value, dict):
            offsets[slot] = _table(builder, value)
        elif isinstance(value, bytes):
            offsets[slot] = builder.CreateByteVector(value)
        elif isinstance(value, list):
            items = [item if isinstance(item, int) else _table(builder, item) for item in value]
            builder.StartVector(4, len(items), 4)
            for item, given in zip(reversed(items), reversed(value), strict=True):
                builder.PrependInt32(item) if isinstance(given, int) else builder.PrependUOffsetTRelative(item)
            offsets[slot] = builder.EndVector()
    builder.StartObject(max(fields) + 1)
    for slot, value in fields.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            getattr(builder, f"Prepend{value[0]}Slot")(slot, value[1], 0)
    return builder.EndObject()


def _buffer(fields):
    builder = flatbuffers.Builder()
    builder.Finish(_table(builder, fields))
    return bytes(builder.Output())


def pte(arch=75, soc_model=57, payload=None, wrapper=256, backend=b"QnnBackend", **context):
    payload = context_binary(arch=arch, soc_model=soc_model, **context) if payload is None else payload
    data = struct.pack("<I8xQ", 0x5678ABCD, len(payload)).ljust(wrapper, b"\0") + payload
    chip = {0: ("Int32", soc_model), 1: {0: ("Int32", arch), 1: ("Uint32", 8)}}
    spec = _buffer({0: chip, 1: {0: ("Int32", 2)}})
    delegate = {0: backend, 1: {0: ("Int8", 1)}, 2: [{0: b"qnn_compile_spec", 1: spec}]}
    methods = [{0: name, 7: [delegate]} for name in (b"kv_forward", b"prefill_forward")]
    methods.append({0: b"get_max_context_len", 2: [{0: ("Uint8", 2), 1: {0: ("Int64", 1024)}}], 4: [0]})
    program = _buffer({1: methods, 4: [{1: ("Uint64", len(data))}]})
    # The identifier and the extended header go after the root's offset, which moves by their length.
    size = len(program) + 32
    header = struct.pack("<I4s4sIQQ4x", struct.unpack_from("<I", program)[0] + 32, b"ET12", b"eh00", 24, size, size)
    return header + program[4:] + data
