"""The live pane beside Textual's RichLog, and filters beside lnav."""

import asyncio
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from textual import events
from textual.app import App
from textual.widgets import RichLog
from workbench.screens.widgets.log_lines import LogLines

from tests.benchmarks import synthetic_log
from tests.benchmarks.harness import WORKBENCH, Row, command, seconds
from tests.screens.drive import LARGE, using
from workbench.diagnosis.live import LiveLog
from workbench.diagnosis.relevance import NPU_AND_GPU, parse_query
from workbench.job import Job
from workbench.logs import lines
from workbench.logs.view import View

PIECE = 4096
"""What logcat writes at a time."""

FILTERS = {
    "a rare word": ("skel", ":filter-in skel"),
    "a word in 1 line of 4": ("timeout", ":filter-in timeout"),
    "a regex": ("line~:0x8[0-9a-f]+", ":filter-in 0x8[0-9a-f]+"),
    "a tag left out": ("-tag:WindowManager", ":filter-out WindowManager"),
}


def rows():
    yield Row(
        "Live pane, diagnosis on", asyncio.run(pane_rate()), "lines/s", "RichLog", asyncio.run(rich_log_rate()), 50
    )
    delays, idle = asyncio.run(under_load())
    yield Row("Key to paint at 20,000 lines a second, median", statistics.median(delays), "ms", at_most=50)
    yield Row(
        "Key to paint at 20,000 lines a second, 95th percentile",
        statistics.quantiles(delays, n=20)[-1],
        "ms",
        at_most=50,
    )
    yield Row("Logs page, while the device logs 10 hidden lines a second", idle, "% of a core", at_most=2)
    with tempfile.TemporaryDirectory() as folder:
        for count, name in ((1_000_000, "1M"), (10_000_000, "10M")):
            yield from saved_log(synthetic_log.write(Path(folder, "log.txt"), count), name)
        small = synthetic_log.write(Path(folder, "log.txt"), 1000)
        yield Row("logs --file, 1,000 lines", seconds(command(WORKBENCH, "logs", "-f", small)))


def saved_log(path, name):
    def lnav(*commands):
        words = [word for each in commands for word in ("-c", each)]
        env = {**os.environ, "HOME": str(path.parent), "XDG_CONFIG_HOME": str(path.parent)}
        # Its filter's time is a difference of two runs, so each must be as free of noise as can be.
        run = command("lnav", "-nNq", *words, path, env=env)
        return min(seconds(run, repeats=1) for _ in range(4 if name == "1M" else 2))

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        opening, filtering, memory = pool.submit(open_and_filter, path).result()
    loading = lnav()
    yield Row(f"Open and diagnose {name} lines", opening, "s", "lnav, opening only", loading)
    for what, (_, theirs) in list(FILTERS.items())[: None if name == "1M" else 1]:
        yield Row(f"New filter over {name} lines: {what}", filtering[what], "s", "lnav", lnav(theirs) - loading, 2)
    yield Row(
        f"Whole process's memory, {name} lines", memory / 1e6, "MB", "the text", path.stat().st_size / 1e6, at_most=2
    )


def open_and_filter(path):
    log, start = LiveLog(), time.perf_counter()
    log.load(path, Job())
    store = log.current.store
    assert View(store, NPU_AND_GPU).catch_up().rows
    assert log.findings()
    opening = time.perf_counter() - start
    for block in store.blocks():
        assert block.index  # The pane does this while it is idle.
    filtering = {
        what: seconds(lambda ours=ours: View(store, parse_query(ours)).catch_up())
        for what, (ours, _) in FILTERS.items()
    }
    return opening, filtering, psutil.Process().memory_info().rss


async def open_page(user):
    await user.press("4", "a")
    await user.sees("all lines")
    return user.app.query_one("#logs").query_one(LogLines), user.app.live_log


async def pane_rate(count=500_000):
    text = b"".join(synthetic_log.chunks(count))
    async with using(LARGE) as user:
        pane, log = await open_page(user)
        expected, start = pane.count + count, time.perf_counter()

        def feed():
            for chunk in lines.chunks(text[at : at + PIECE] for at in range(0, len(text), PIECE)):
                log.add(chunk)

        await asyncio.to_thread(feed)
        await user.until(lambda: pane.count >= expected)
        rate = count / (time.perf_counter() - start)
        assert log.findings()
        return rate


async def rich_log_rate(count=10_000):
    text = b"".join(synthetic_log.chunks(count)).decode().splitlines()
    app, widget = App(), RichLog()
    async with app.run_test(size=LARGE) as pilot:
        await app.mount(widget)
        await pilot.pause()
        start = time.perf_counter()
        for at in range(0, count, 1000):
            for line in text[at : at + 1000]:
                widget.write(line)
            await asyncio.sleep(0)
        await pilot.pause()
        return count / (time.perf_counter() - start)


async def under_load():
    """The wrap key redraws every row."""
    text = b"".join(synthetic_log.chunks(200_000)).splitlines(keepends=True)
    done = threading.Event()
    async with using(LARGE) as user:
        pane, log = await open_page(user)

        def feed():
            start = time.perf_counter()
            for tick in range(100_000):
                log.add(b"".join(text[(at := tick % 1000 * 200) : at + 200]))
                if done.wait(start + tick / 100 - time.perf_counter()):
                    return

        feeder = threading.Thread(target=feed)
        feeder.start()
        delays = []
        for _ in range(60):
            await asyncio.sleep(0.13)
            painted, wrapped, start = asyncio.Event(), pane.wrap, time.perf_counter()
            user.app.post_display_hook = lambda was=wrapped, event=painted: pane.wrap != was and event.set()
            user.app.post_message(events.Key("w", "w"))
            await painted.wait()
            delays.append(1000 * (time.perf_counter() - start))
        done.set()
        feeder.join()
        await user.press("a")
        await user.sees("NPU and GPU")
        await asyncio.sleep(3)
        start = time.process_time()
        for _ in range(50):
            log.add(text[1])
            await asyncio.sleep(0.1)
        return delays, 100 * (time.process_time() - start) / 5
