import pytest

from tests.bench.runs import outcome
from tests.screens.drive import LARGE, SMALL, using
from workbench.bench import history


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_the_history_is_charted_and_copied(size):
    history.record(outcome(44, backend="npu", device="[/bold] phone"))
    async with using(size, serial="simulated-phone") as user:
        await user.press("3", "b")
        await user.sees("44.0")
        assert "[/bold] phone" in user.screen
        await user.press("m", "e")
        assert "100.0" in user.screen
        assert user.app.clipboard.startswith("version,time,kind")


async def test_a_simulated_bench_and_tune_give_no_speeds():
    async with using(serial="simulated-headset") as user:
        await user.press("3", "b", "b")
        await user.sees("no speeds to show")
        await user.press("t")
        await user.sees("✗ Vulkan")
        await user.settle()
        assert "No runs yet" in user.screen


async def test_tuning_changes_and_saves_the_setup():
    async with using(serial="simulated-phone") as user:
        user.app.device.simulated = False
        await user.press("3", "b", "t")
        await user.sees("saved as phone", 200)
        assert user.app.setup.threads
        assert user.app.session.setup("phone") == user.app.setup


async def test_escape_stops_the_work_and_then_closes(monkeypatch):
    monkeypatch.delenv("WORKBENCH_UNPACED")
    async with using(serial="simulated-phone") as user:
        await user.press("3", "b", "b")
        await user.sees("Warming up")
        await user.press("escape")
        await user.sees("Copy CSV")
        await user.press("escape")
        assert "History" not in user.screen
