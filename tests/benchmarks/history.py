"""Reading and adding to a long history."""

import msgspec

from tests.bench.runs import bench, outcome
from tests.benchmarks.harness import WORKBENCH, Row, command, seconds
from workbench import storage
from workbench.bench import history


def rows():
    for count in (100, 1_000, 10_000):
        runs = (bench(10 + n % 7, model=f"model-{n % 40}", threads=1 + n % 6, lib="abc"[n % 3]) for n in range(count))
        storage.write_whole(history.path(), msgspec.json.Encoder().encode_lines(runs))
        yield Row(f"history, {count:,} runs", seconds(command(WORKBENCH, "history")))
        yield Row(f"history --csv, {count:,} runs", seconds(command(WORKBENCH, "history", "--csv")))
        yield Row(f"history --over-time, {count:,} runs", seconds(command(WORKBENCH, "history", "--over-time")))
        yield Row(f"compare, {count:,} runs", seconds(command(WORKBENCH, "compare")))
        yield Row(f"Keeping a run after {count:,}", 1000 * seconds(lambda: history.record(outcome())), "ms")
