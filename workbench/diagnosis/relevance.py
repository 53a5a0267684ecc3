"""The default view of a log: lines that name the NPU or GPU, and any others that the catalogue knows."""

from collections.abc import Iterable
from functools import partial

from workbench.diagnosis.matcher import matcher
from workbench.diagnosis.reading import Reader
from workbench.findings import Finding
from workbench.logs import query, terms
from workbench.logs.block import Block, Mask

_reader = Reader()


def _relevant(block: Block) -> Mask:
    numbers = [
        number for start, end in matcher().known_words.stretches(block.read()) for number in block.between(start, end)
    ]
    lines = zip(numbers, block.lines(numbers), strict=True) if numbers else ()
    return block.mask(number for number, line in lines if _reader.read(line)[0].shown)


_RELEVANT = terms.Remembered(_relevant)


def remember(block: Block, shown: Iterable[int]) -> None:
    """Keep the lines that the diagnoser chose for the default view, so that the block need not be searched again."""
    _RELEVANT.masks[block] = block.mask(number for number in shown if block.first <= number < block.end)


def errors(findings: Iterable[Finding]) -> query.Query:
    """A query for the errors. Evidence counts whatever its level: the DSP reports even a crash as verbose."""
    numbers = [number for finding in findings for number in finding.lines]

    def evidence(block: Block) -> Mask:
        return block.mask(number for number in numbers if block.first <= number < block.end)

    return query.Query("level:error", terms.any_of([terms.level("error"), evidence]))


NPU_AND_GPU = query.Query("is:npu", _RELEVANT)
parse_query = partial(query.parse_query, kinds={"npu": NPU_AND_GPU.select, **terms.KINDS})
