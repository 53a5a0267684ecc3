import pytest

from tests.bench.runs import bench, outcome
from tests.screens.drive import LARGE, SMALL, using
from workbench.bench import history


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_the_history_is_charted_and_copied(size):
    history.record(outcome(44, backend="npu", device="[/bold] phone"))
    async with using(size, serial="simulated-phone") as user:
        await user.press("3", "b")
        await user.sees("44.0")
        assert "[/bold] phone" in user.screen
        await user.press("H", "Y")
        assert "100.0" in user.screen
        assert user.app.clipboard.startswith("version,time,kind")


async def test_a_simulated_bench_and_tune_give_no_speeds():
    async with using(serial="simulated-headset") as user:
        await user.press("3", "b", "b")
        await user.sees("no speeds to show")
        await user.settle()
        await user.press("t", "enter", "enter")
        await user.sees("✗ Vulkan")
        await user.settle()
        assert "No runs yet" in user.screen


async def test_tuning_changes_and_saves_the_setup():
    async with using(serial="simulated-phone") as user:
        user.app.device.simulated = False
        await user.press("3", "b", "t", "enter")
        await user.type("8")
        await user.press("enter")
        await user.sees("saved as phone", 200)
        assert "Time to read 512 tokens and write 8" in user.screen
        assert user.app.setup.threads
        assert user.app.session.setup("phone") == user.app.setup


async def test_escape_stops_the_work_and_then_closes(monkeypatch):
    monkeypatch.delenv("WORKBENCH_UNPACED")
    async with using(serial="simulated-phone") as user:
        await user.press("3", "b", "b")
        await user.sees("Warming up")
        await user.press("escape")
        await user.sees("c Compare")
        await user.press("escape")
        assert "History" not in user.screen


async def test_a_sweep_is_charted_and_copied_as_markdown():
    async with using(SMALL, serial="simulated-phone") as user:
        user.app.device.simulated = False
        await user.press("3", "b", "B")
        for key, text in (("threads", "2, x"), ("tokens", "8"), ("repeats", "1")):
            user.app.screen.query_one(f"#{key}").value = text
        await user.press("enter")
        await user.sees("Threads cannot be")
        user.app.screen.query_one("#threads").value = "2, 4"
        await user.press("enter")
        await user.sees("too few runs")
        await user.settle()
        await user.press("y")
        assert "| 4 threads | " in user.app.clipboard


async def test_two_benches_are_compared_and_shown_over_time():
    history.keep(bench(20, label="before"), bench(30, label="after", lib="b"))
    async with using(serial="simulated-phone") as user:
        await user.press("3", "b")
        await user.sees("30.0")
        await user.press("c", "enter")
        await user.sees("✓ faster")
        await user.press("c", "down", "enter", "down", "enter")
        await user.sees("✗ slower")
        await user.press("h")
        await user.sees("→ build 9222")


async def test_a_sustained_run_draws_its_timeline():
    async with using(serial="simulated-phone") as user:
        user.app.device.simulated = False
        await user.press("3", "b", "E")
        await user.type("0.002")
        await user.press("enter")
        await user.sees("not measured:")
        assert all(word in user.screen for word in ("Sustained", "CPU clock"))


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_the_dialog_fits_the_terminal(size):
    async with using(size) as user:
        await user.press("3", "b")
        await user.sees("No runs yet")
        assert "esc Close" in user.screen
