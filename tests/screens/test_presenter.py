from pathlib import Path

import pytest
from workbench.screens.widgets.large_type import large

from tests.screens.drive import LARGE, SMALL, using
from workbench.device.requests import Kill, ListRunning
from workbench.job import Job
from workbench.present.demo import Began
from workbench.present.rehearsal import rehearse
from workbench.runtimes.events import Token
from workbench.session import Session
from workbench.setups.location import OnDevice
from workbench.setups.setup import Backend, Setup
from workbench.simulator.kit import practice_setups


def presenting(size=LARGE, name="phone", serial="simulated-phone"):
    return using(size, serial=serial, presenting=practice_setups()[name])


def shows_large(user, word):
    return all(row.rstrip() in user.screen for row in large(word).splitlines())


def rehearsed(serial):
    rehearse(Session(simulate=True).open(serial), practice_setups()["phone"], Job())


@pytest.mark.parametrize(("size", "theme"), [(SMALL, "workbench-light"), (LARGE, "workbench-dark")])
async def test_a_rehearsal_then_an_answer_then_a_comparison(size, theme):
    async with presenting(size) as user:
        user.app.theme = theme
        await user.sees("Not rehearsed")
        await user.settle()
        assert "Compare" not in user.screen
        user.matches_snapshot(f"presenter-ready-{size[0]}")
        await user.press("ctrl+r")
        await user.sees("The demo is ready")

        await user.press("1")
        await user.sees("Paris")
        await user.sees("reading speed")
        assert shows_large(user, "NPU")
        assert "SIMULATED" in user.screen
        assert user.app.screen.query_one("Lane VerticalScroll").size.height >= size[1] // 2

        await user.press("c")
        await user.sees("Compare with")
        await user.press("end", "enter")
        await user.sees("Simulated speeds are not compared")
        await user.until(lambda: user.screen.count("Paris") == 2)
        assert user.screen.count("seconds to start") == 2


async def test_only_a_rehearsed_device_is_raced_and_by_its_marketing_name():
    rehearsed("simulated-headset")
    async with presenting() as user:
        await user.sees("loaded and ready")
        await user.settle()
        await user.press("T")
        await user.sees("Simulated speeds are not compared")
        await user.until(lambda: user.screen.count("Paris") == 2)
        assert "XR2" in user.screen
        assert "simulated-" not in user.screen


async def test_a_dead_device_plays_the_recording_and_the_summary_says_so(monkeypatch):
    monkeypatch.setattr("workbench.present.demo.PATIENCE_SECONDS", 0)
    rehearsed("simulated-phone")
    async with presenting(SMALL) as user:
        await user.sees("Rehearsed and recorded")
        device = user.app.device
        device.unplug()
        await user.press("1")
        await user.sees("Paris")
        assert "RECORDING of" in user.screen
        await user.until(lambda: not user.app.tasks.running)
        device.plug()
        await user.press("2")
        await user.sees("stays with you")
        assert "RECORDING" not in user.screen
        await user.settle()
        await user.press("escape", "ctrl+s", "ctrl+s")
        await user.sees("-2.html")
    page = next(Path().glob("demo-*-2.html")).read_text(encoding="utf-8")
    assert page.count("not a live answer") == 1
    assert "Simulated device" in page


async def test_the_time_to_start_shows_while_the_answer_is_written():
    async with presenting() as user:
        await user.sees("loaded and ready")
        await user.settle()
        for event in (Began(None), Token("One", 0.25), Token(" two", 0.5, 20.0)):
            user.app.screen.query_one("Lane").hear(event)
        await user.sees("seconds to start")
        assert "0.25" in [each.value for each in user.app.screen.query("LargeFigure")]


async def test_a_named_chip_that_is_not_attached_has_its_recording():
    rehearsed("simulated-phone")
    async with presenting(serial="SM8650") as user:
        await user.press("1")
        await user.sees("RECORDING of")


async def test_a_pulled_cable_is_one_calm_line_and_recovers():
    async with presenting() as user:
        await user.sees("loaded and ready")
        device = user.app.device
        device.unplug()
        await user.press("1")
        await user.sees("Waiting for the device")
        assert "simulated-phone" not in user.screen
        device.plug()
        await user.sees("Paris")
        assert "Waiting" not in user.screen


async def test_a_setup_that_cannot_run_shows_no_path():
    async with presenting(name="sa8295-first-try", serial="simulated-sa8295") as user:
        await user.sees("The model could not start")
        user.app.say("/home/someone/secret")
        await user.settle()
        assert "/" not in user.screen
        await user.press("escape")
        await user.sees("32-bit ARM")


async def test_a_real_model_that_is_killed_comes_back(rig, llama_package, smol_model):
    board = rig("linux-board", mounts=(llama_package, smol_model))
    files = {"runtime": OnDevice(str(llama_package)), "model": OnDevice(str(smol_model))}
    options = {"backend": Backend.CPU, "threads": 1, "temperature": 0, "max_tokens": 12}
    async with using(simulate=False, presenting=Setup(**files, **options)) as user:
        await user.sees("loaded and ready", seconds=200)
        device = board.devices[0]
        device.ask(*map(Kill, device.ask(ListRunning())[ListRunning()]))
        await user.press("enter")
        await user.type("What is the capital of Italy?")
        await user.press("enter")
        await user.sees("Rome", seconds=200)
        await user.settle()
        assert shows_large(user, "CPU")
        assert "SIMULATED" not in user.screen
        assert "tokens a second" in user.screen
        assert board.serials[0] not in user.screen
