"""The default view of a log: lines that name the NPU or GPU, and any others that a cause's rule knows."""

from collections.abc import Iterable
from functools import partial

from workbench.diagnosis.matcher import matcher
from workbench.findings import Finding
from workbench.logs import query, terms
from workbench.logs.block import Block, Mask, timeless


def _relevant(block: Block) -> Mask:
    named = terms.names_npu_or_gpu(block)
    if named == block.everything:
        return named
    candidates = block.containing([offset + 1 for offset in matcher().candidates(block.read())]) & ~named
    if not candidates:
        return named
    numbers = list(block.numbers(candidates))
    verdicts: dict[object, bool] = {}  # A flood repeats one message.
    known = []
    for number, line in zip(numbers, block.lines(numbers), strict=True):
        if (message := timeless(line)) not in verdicts:
            verdicts[message] = matcher().match(line.decode()) is not None
        if verdicts[message]:
            known.append(number)
    return named | block.mask(known)


def errors(findings: Iterable[Finding]) -> query.Query:
    """Evidence counts whatever its level: the DSP reports even a crash as verbose."""
    numbers = [number for finding in findings for number in finding.lines]

    def evidence(block: Block) -> Mask:
        return block.mask(number for number in numbers if block.first <= number < block.end)

    return query.Query("level:error", terms.any_of([terms.level("error"), evidence]))


NPU_AND_GPU = query.Query("is:npu", terms.remembered(_relevant))
parse_query = partial(query.parse_query, kinds={"npu": NPU_AND_GPU.select, **terms.KINDS})
