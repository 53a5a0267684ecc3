import json
from pathlib import Path

from tests.profile import logs
from tests.screens.drive import SMALL, using


async def open_log(user, name, text):
    Path(name).write_text(text)
    await user.press("o")
    await user.type(name)
    await user.press("enter")
    await user.sees(f"Profile: {name}")


async def test_two_saved_logs_are_shown_compared_and_traced():
    async with using(SMALL) as user:
        await user.press("P")
        await open_log(user, "before.log", logs.answer())
        assert "matrix unit (HMX)" in user.screen
        await user.press("escape", "P")
        await open_log(user, "after.log", logs.answer(matmul_us=50))
        await user.press("left")
        await user.sees("-44%")
        await user.press("ctrl+s", "enter")
        await user.sees("Wrote the trace")
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
