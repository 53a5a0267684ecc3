"""Draw docs/images/ from the app on the practice devices: `uv run python docs/make_screenshots.py`."""

import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS.parent))

from tests.screens.drive import using  # noqa: E402

SIZE = (132, 34)


def save(user, name):
    svg = user.app.export_screenshot(title="Workbench")
    # Rich links a web font. The viewer's own monospace font will do.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    (DOCS / "images" / f"{name}.svg").write_text(svg, encoding="utf-8")


async def main():
    async with using(SIZE, serial="simulated-sa8295") as user:
        await user.press("5")
        await user.settle()
        save(user, "bringup")
        user.app.setup = user.app.session.setup("sa8295-first-try")
        await user.press("2")
        await user.settle()
        save(user, "libraries")
    async with using(SIZE, serial="simulated-phone") as user:
        save(user, "devices")
        await user.press("3", "enter")
        await user.type("What is an NPU?")
        await user.press("enter")
        await user.settle()
        await user.press("escape")
        save(user, "launch")
        await user.press("p")
        await user.sees("loaded and ready")
        await user.press("2")
        await user.settle()
        save(user, "presenter")


if __name__ == "__main__":
    (DOCS / "images").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        # The screens shorten paths under the home folder, so none of this machine's appears.
        os.environ.update(HOME=home, USERPROFILE=home, WORKBENCH_HOME=home)
        asyncio.run(main())
