"""What the benchmarks share: a row of results, and timing."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

WORKBENCH = str(Path(sys.executable).with_name("workbench"))


@dataclass(frozen=True)
class Row:
    """Our figure, beside a peer's if there is one. `target` bounds the ratio, or with no peer, the figure."""

    work: str
    ours: float
    unit: str = "s"
    peer: str = ""
    theirs: float | None = None
    at_least: float | None = None
    """How many times better than the peer; for a unit that ends in "/s", more is better."""
    at_most: float | None = None
    """How many times the peer's figure."""

    @property
    def ratio(self):
        if self.theirs is None:
            return None
        inverted = self.at_least is not None and not self.unit.endswith("/s")
        return self.theirs / self.ours if inverted else self.ours / self.theirs

    @property
    def met(self):
        value = self.ours if self.ratio is None else self.ratio
        if self.at_least is not None:
            return value >= self.at_least
        return None if self.at_most is None else value <= self.at_most


def seconds(work, repeats=3, before=lambda: None):
    """The median time of `work()`. `before` runs ahead of each try, untimed."""
    times = []
    for _ in range(repeats):
        before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def by_turns(ours, theirs, repeats=5):
    """The median time of each. They alternate, since the machine's speed drifts."""
    pairs = [(seconds(ours, 1), seconds(theirs, 1)) for _ in range(repeats)]
    return [statistics.median(times) for times in zip(*pairs, strict=True)]


def command(*words, ok=(0,), **options):
    """A function that runs a whole process quietly, for `seconds`."""

    def run():
        done = subprocess.run(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)
        if done.returncode not in ok:
            raise RuntimeError(f"{words} exited {done.returncode}: {done.stderr.decode()}")

    return run
