"""Draw docs/images/ from the app on the simulated devices: `uv run python docs/make_screenshots.py`."""

import asyncio
import os
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS.parent))

from tests.screens.drive import using  # noqa: E402
from workbench.simulator.kit import practice_kit  # noqa: E402


def save(user, name):
    assert os.environ["WORKBENCH_HOME"][-8:] not in user.screen, f"{name} would show a path of this machine"
    svg = user.app.export_screenshot(title="Workbench")
    # Rich links a web font. The viewer's own monospace font will do.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    (DOCS / "images" / f"{name}.svg").write_text(svg, encoding="utf-8")


async def press(user, *keys):
    await user.press(*keys)
    await user.settle()


async def first_try():
    kit = practice_kit()
    async with using((130, 26), serial="simulated-sa8295") as user:
        user.app.setup = replace(user.app.setup, libs=(kit.sdk, kit.old_sdk, kit / "decoys/arm64"))
        await press(user, "2")
        save(user, "libraries")
    async with using((130, 32), serial="simulated-sa8295") as user:
        await press(user, "5")
        save(user, "bringup")


async def a_chat():
    async with using((100, 24), serial="simulated-phone") as user:
        await press(user, "3", "enter")
        for prompt in ("What is an NPU?", "Write a Python function that reverses a string."):
            await user.type(prompt)
            await press(user, "enter")
        save(user, "chat")


async def a_phone():
    async with using((160, 32), serial="simulated-phone") as user:
        await press(user, "3", "enter")
        for prompt in user.app.setup.prompts:
            await user.type(prompt)
            await press(user, "enter")
        await press(user, "escape")
        save(user, "launch")
        await user.pilot.resize_terminal(130, 28)
        await press(user, "p")
        await user.sees("loaded and ready")
        await press(user, "ctrl+r")
        await user.sees("The demo is ready")
        await press(user, "3", "c")
        await user.sees("Compare with")
        await press(user, "end", "enter")
        await user.sees("not compared")
        save(user, "presenter")
        await user.pilot.resize_terminal(130, 36)
        await press(user, "escape", "escape", "1")
        await user.sees("simulated devices")
        save(user, "devices")


if __name__ == "__main__":
    (DOCS / "images").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(HOME=home, USERPROFILE=home, WORKBENCH_HOME=home)
        asyncio.run(first_try())
        asyncio.run(a_chat())
        asyncio.run(a_phone())
