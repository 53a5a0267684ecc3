"""Chat and presenter mode: the cost of a turn, of drawing an answer, and of a rehearsal."""

import asyncio
import os
import subprocess
import time
from dataclasses import replace

from tests.benchmarks.harness import WORKBENCH, Row, seconds
from tests.screens.drive import SMALL, using
from workbench.job import Job
from workbench.markdown import MarkdownLines
from workbench.present.rehearsal import rehearse
from workbench.simulator.hub import SimulatedHub
from workbench.simulator.kit import practice_setups

SECTION = """\
## A heading

Some **words** of a paragraph, which runs on for long enough to wrap at the edge of the screen, with `code` in it.

1. The first item of a list
2. The second item of a list

```python
def add(a, b):
    return a + b
```

"""


def stream(text):
    """Redraw after every word, which is more often than the screen does."""
    lines, written = MarkdownLines(76), ""
    for word in text.split(" "):
        written += word + " "
        lines.update(written)


async def redraw_seconds(turns):
    async with using(SMALL, serial="simulated-phone") as user:
        await user.press("3")
        transcript = user.app.screen.query_one("Transcript")
        for _ in range(turns):
            transcript.begin("A question")
            transcript.add(SECTION * 5)
            transcript.remark("The figures")
        transcript.begin("The last question")
        await user.pause()
        await asyncio.sleep(1)
        start = time.process_time()
        for _ in range(20):
            transcript.add(SECTION)
            await asyncio.sleep(0.1)
        return (time.process_time() - start) / 20


def rows():
    os.environ["WORKBENCH_UNPACED"] = "1"
    try:
        for turns in (10, 100):
            words, piped = [WORKBENCH, "--simulate", "chat", "phone"], b"What is an NPU?\n" * turns
            spent = seconds(lambda: subprocess.run(words, input=piped, capture_output=True, check=True))  # noqa: B023
            yield Row(f"chat, {turns} piped turns on a device that takes no time", spent)
        for sections in (10, 100):
            text = SECTION * sections
            spent = seconds(lambda: stream(text), 1) / len(text.split(" "))  # noqa: B023
            yield Row(f"Drawing Markdown, for each word of {len(text.split()):,}", 1000 * spent, "ms", at_most=5)
        for turns in (10, 100):
            spent = asyncio.run(redraw_seconds(turns))
            yield Row(f"Launch page, CPU time of a redraw after {turns} turns", 1000 * spent, "ms", at_most=50)
        for count in (1, 9):
            setup = replace(practice_setups()["phone"], prompts=tuple(f"An NPU? {n}" for n in range(count)))
            device = SimulatedHub(paced=False).open("simulated-phone")
            yield Row(f"Rehearsing {count} prompts on 3 backends", seconds(lambda: rehearse(device, setup, Job())))  # noqa: B023
    finally:
        del os.environ["WORKBENCH_UNPACED"]
