"""Work on several threads, and on several devices at once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import TypeVar

from workbench.device.protocol import Device
from workbench.errors import WorkbenchError
from workbench.job import Job, Progress
from workbench.text import counted

T = TypeVar("T")


def results_of(futures: Sequence[Future[T]]) -> list[T]:
    """Wait for all results, or raise the first failure. It waits in steps, so that Windows can deliver Ctrl+C."""
    running = set(futures)
    while running:
        done, running = wait(running, 0.5, FIRST_EXCEPTION)
        for future in done:
            future.result()
    return [future.result() for future in futures]


def on_each(devices: Sequence[Device], work: Callable[[Device, Job], T], job: Job) -> list[T | WorkbenchError]:
    """Do some work on each device at once. One that fails does not stop the rest, and their transfers are added up."""
    counts: dict[int, Progress] = {}
    reporting = threading.Lock()

    def report(number: int, now: Progress) -> None:
        with reporting:
            if now.waiting:
                job.wait(f"{devices[number].serial}: {now.label}", 0)
                return
            if len(devices) == 1:
                job.report(now.label, now.done, now.total)
                return
            if now.total:
                counts[number] = now
            elif number in counts:
                counts[number] = replace(counts[number], done=counts[number].total)
            done, total = sum(p.done for p in counts.values()), sum(p.total for p in counts.values())
            if done < total:
                job.report(f"Staging on {counted(len(devices), 'device')}", done, total)
            else:
                job.report(f"{devices[number].serial}: {now.label}")

    def attempt(device: Device, part: Job) -> T | WorkbenchError:
        try:
            with job.on_cancel(part.cancel):
                return work(device, part)
        except WorkbenchError as error:
            return error

    parts = [Job(partial(report, number)) for number in range(len(devices))]
    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            results = results_of([pool.submit(attempt, *each) for each in zip(devices, parts, strict=True)])
        finally:
            # After Ctrl+C, the pool would otherwise wait for every transfer.
            for part in parts:
                part.cancel()
    job.check()
    return results
