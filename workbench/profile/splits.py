"""Reads which processor each op was given to, from what ggml's scheduler prints with GGML_SCHED_DEBUG=2.

The scheduler cuts a graph into splits: runs of ops on one processor. Each split waits for the one before it, and
for its inputs to be copied over.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from workbench.profile.npu_ops import Phase

_SPLIT = re.compile(rb"## SPLIT #(\d{1,9}): ([\w:-]{1,40}) # \d+ inputs")
_INPUT = re.compile(rb"\( *(\d{1,5})([KM])\)\]")
_NODE = re.compile(rb"node # *\d+ \( *(\w{1,10})\): (.{1,20}) \( *(\d{1,5})([KM])\) \[")
_RESERVING = re.compile(rb"reserving a graph for ubatch with n_tokens = *(\d{1,9})")
_LAYER = re.compile(rb"(?:-|_l)(\d{1,4})\b")
_CPU_BACKENDS = ("CPU", "BLAS")


@dataclass
class Graph:
    """How one pass through the model was shared out."""

    splits: Counter[str] = field(default_factory=Counter)
    """By backend, as are `ops`."""
    ops: Counter[str] = field(default_factory=Counter)
    cpu_ops: Counter[str] = field(default_factory=Counter)
    """By op. The scheduler cuts an op's name to ten letters."""
    cpu_layers: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    copied_bytes: int = 0
    """At least this much: the scheduler rounds each size down."""
    first_result_bytes: int | None = None
    """Grows with the number of tokens, which the scheduler does not print."""

    @property
    def all_on_cpu(self) -> bool:
        return all(backend in _CPU_BACKENDS for backend in self.splits)


class SplitReader:
    """Keeps the widest and the narrowest graph that ran. Those that were only built to size buffers do not count."""

    def __init__(self) -> None:
        self._graph: Graph | None = None
        self._backend = ""
        self._reserved_tokens: int | None = None
        self._next_reserved_tokens: int | None = None
        self._one_token_bytes: int | None = None
        self._widest: Graph | None = None
        self._narrowest: Graph | None = None

    def feed(self, lines: list[bytes]) -> None:
        for line in lines:
            if b"node #" in line:
                if self._graph and (node := _NODE.search(line)):
                    self._add_node(self._graph, node)
            elif b"## SPLIT" in line and (split := _SPLIT.search(line)):
                if split[1] == b"0" or self._graph is None:
                    self._end_graph()
                    self._graph = Graph()
                self._backend = split[2].decode()
                self._graph.splits[self._backend] += 1
                self._graph.copied_bytes += sum(_bytes(*size) for size in _INPUT.findall(line))
            elif b"reserving a graph" in line and (reserving := _RESERVING.search(line)):
                self._next_reserved_tokens = int(reserving[1])

    def graphs(self) -> dict[Phase, Graph]:
        self._end_graph()
        widest, narrowest = self._widest, self._narrowest
        if not widest or not narrowest:
            return {}
        if _width(widest) > _width(narrowest):
            if self._one_token_bytes is not None and _width(narrowest) > self._one_token_bytes:
                return {Phase.PREFILL: widest}
            return {Phase.PREFILL: widest, Phase.DECODE: narrowest}
        if self._one_token_bytes is None:
            return {Phase.UNKNOWN: narrowest}
        return {Phase.PREFILL if _width(widest) > self._one_token_bytes else Phase.DECODE: narrowest}

    def _add_node(self, graph: Graph, node: re.Match[bytes]) -> None:
        if graph.first_result_bytes is None:
            graph.first_result_bytes = _bytes(node[3], node[4])
        graph.ops[self._backend] += 1
        if self._backend in _CPU_BACKENDS:
            graph.cpu_ops[node[1].decode()] += 1
            if layer := _LAYER.search(node[2]):
                graph.cpu_layers[node[1].decode()].add(int(layer[1]))

    def _end_graph(self) -> None:
        graph = self._graph
        if graph and self._reserved_tokens == 1:
            self._one_token_bytes = graph.first_result_bytes
        elif graph and self._reserved_tokens is None:
            self._widest = max(graph, self._widest or graph, key=_width)
            self._narrowest = min(graph, self._narrowest or graph, key=_width)
        self._graph = None
        self._reserved_tokens, self._next_reserved_tokens = self._next_reserved_tokens, None


def _width(graph: Graph) -> int:
    return graph.first_result_bytes or 0


def _bytes(number: bytes, unit: bytes) -> int:
    return int(number) << (10 if unit == b"K" else 20)
