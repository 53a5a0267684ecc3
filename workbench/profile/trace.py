"""Writes a profile in the Trace Event format, which Perfetto opens."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from workbench import storage
from workbench.errors import BadInput
from workbench.profile.npu_ops import Op, Timeline


def write_trace(timeline: Timeline, path: Path) -> None:
    if not timeline.ops:
        raise BadInput("There is no trace to write", "A trace shows the NPU's ops, and this profile has none.")
    storage.write_whole(path, b'{"traceEvents":[\n' + b",\n".join(_events(timeline)) + b"\n]}\n")


def _events(timeline: Timeline) -> Iterator[bytes]:
    """Yield a track for each session, with its batches, and their ops inside them.

    An op is placed in its batch by the NPU's cycle counter. That counter does not show the time between batches,
    so they are laid end to end.
    """
    tracks: dict[str, _Track] = {}
    constant: dict[Op, bytes] = {}
    columns = zip(timeline.ops, timeline.microseconds, timeline.cycles, timeline.start_cycles, strict=True)
    for op, microseconds, cycles, start in columns:
        if op.session not in tracks:
            tracks[op.session] = _Track(len(tracks) + 1)
            name = {"ph": "M", "name": "thread_name", "args": {"name": op.session}}
            yield msgspec.json.encode(name | {"pid": 1, "tid": len(tracks)})
        track = tracks[op.session]
        if op not in constant:
            details = {"tensors": op.tensors, "shape": op.shape, "types": op.types, "layer": op.layer, "unit": op.unit}
            event = {"ph": "X", "name": op.name, "pid": 1, "tid": track.number, "args": {} if op.is_batch else details}
            constant[op] = msgspec.json.encode(event)[:-1]
        time = track.add_batch(microseconds, cycles, start) if op.is_batch else track.add_op(microseconds, start)
        yield b'%s,"ts":%d,"dur":%d}' % (constant[op], time, microseconds)


class _Track:
    """Gives each batch and op its start, in microseconds. Ops never overlap, which Perfetto would not draw."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._last_end = self._batch_start = self._batch_length = self._first_cycle = self._cycles = 0

    def add_batch(self, microseconds: int, cycles: int, start: int) -> int:
        self._last_end = self._batch_start = max(self._last_end, self._batch_start + self._batch_length)
        self._batch_length, self._cycles, self._first_cycle = microseconds, cycles, start
        return self._batch_start

    def add_op(self, microseconds: int, start: int) -> int:
        time, cycles_in = self._last_end, (start - self._first_cycle) % 2**32
        if cycles_in < self._cycles:
            offset = min(cycles_in * self._batch_length // self._cycles, self._batch_length - microseconds)
            time = max(time, self._batch_start + offset)
        self._last_end = time + microseconds
        return time
