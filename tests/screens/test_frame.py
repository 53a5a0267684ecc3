import pkgutil
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest
from textual.binding import Binding
from workbench.screens.frame import PAGES

from tests.rig.profiles import PROFILES
from tests.screens.drive import LARGE, SMALL, using
from workbench import screens
from workbench.session import Session


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_every_page_opens_with_help_and_is_labelled_simulated(size):
    async with using(size) as user:
        for number, title in enumerate(PAGES.values(), 1):
            await user.press(str(number))
            await user.settle()
            assert "SIMULATED" in user.screen.splitlines()[0]
            await user.press("question_mark")
            await user.sees(f"Help: {title}")
            await user.press("escape")


async def test_the_mouse_and_the_palette_do_what_keys_do():
    async with using() as user:
        await user.pilot.click(offset=(user.screen.index("Launch"), 0))
        await user.sees("Press Enter to chat")
        await user.press("ctrl+p", *"edit setup")
        await user.sees("Pick the runtime")
        await user.press("enter")
        await user.sees("tab Complete")


async def test_the_footer_shows_only_keys_that_work_and_takes_clicks():
    async with using(SMALL) as user:
        await user.press("3")
        assert user.screen.splitlines()[-1].split("  ")[-1] == "q Quit"
        await user.pilot.click(offset=(user.screen.splitlines()[-2].index("Chat"), 22))
        await user.until(lambda: "q Quit" not in user.screen)
        assert "f1 Help" in user.screen


async def test_help_says_which_keys_need_a_panel_in_focus():
    async with using((160, 80)) as user:
        await user.press("3", "question_mark")
        await user.sees("In the log")
        own, _, log = user.screen.partition("In the log")
        assert "Pick the runtime" in own and "Go to the next error" in log


@pytest.mark.parametrize(
    ("keys", "answer"),
    [("3y", "no answer to copy"), ("3U", "No model is loaded"), ("5y", "nothing to copy"), ("3l", "a All")],
)
async def test_a_key_with_nothing_to_do_still_answers(keys, answer):
    async with using(SMALL) as user:
        for key in keys:
            await user.press(key)
            await user.settle()
        await user.sees(answer)


async def test_the_log_docks_under_a_page():
    async with using() as user:
        await user.press("l")
        await user.sees("NPU and GPU")
        await user.press("4")
        await user.until(lambda: user.screen.count("NPU and GPU") == 1 and "Findings" in user.screen)
        await user.press("2")
        await user.sees("NPU and GPU")
        await user.press("l")
        await user.until(lambda: "NPU and GPU" not in user.screen)


async def test_staging_shows_the_adb_commands_that_it_stands_for():
    async with using(serial="simulated-phone") as user:
        await user.press("s")
        await user.sees("Staged phone")
        await user.press("A")
        await user.sees("adb -s simulated-phone push")


async def test_a_setup_that_will_not_load_is_not_staged_by_enter_alone():
    async with using(serial="simulated-sa8295") as user:
        user.app.setup = user.app.session.setup("sa8295-first-try")
        await user.press("s")
        await user.sees("This setup will not load")
        await user.press("enter")
        await user.settle()
        assert not [line for line in user.app.device.journal if " push " in line and "probe" not in line]


async def test_a_report_is_written_and_never_replaces_a_file_unasked(own_home):
    async with using(serial="simulated-phone") as user:
        await user.press("R", "enter")
        await user.sees("Wrote the report")
        await user.press("R", "enter")
        await user.sees("Replace the file?")
    assert "SM8750" in (own_home / "workbench-report.html").read_text(encoding="utf-8")


async def test_a_mistake_in_the_saved_setups_stays_in_view_until_it_is_mended():
    saved = Path("workbench.toml")
    saved.write_text('[setups.a]\nruntime = "x"\nmodle = "y"\n')
    async with using() as user:
        for page in "352":
            user.app.clear_notifications()
            await user.press(page)
            await user.until(lambda: not user.app.screen.query("Toast") and "Did you mean model?" in user.screen)
        saved.unlink()
        await user.press("k")
        await user.sees("No problems")


async def test_the_theme_is_remembered():
    async with using() as user:
        user.app.theme = "nord"
    async with using() as user:
        assert user.app.theme == "nord"


async def test_plugging_in_only_reads_and_a_pulled_cable_recovers(rig):
    name = "[@click=app.quit]x[/] [/red]"
    attached = rig(PROFILES["sm8750"].plus(props={"ro.product.model": name + "\x1b[2J"}))
    async with using(simulate=False) as user:
        assert name in user.screen
        assert "\x1b" not in user.screen
        assert list(attached.tmp().iterdir()) == []

        attached.unplug()
        await user.sees("✗ offline")
        attached.kill_server()
        await user.sees("✗ disconnected")
        attached.start_server()
        await user.until(lambda: user.app.ready)
        assert "v79" in user.screen.splitlines()[0]


async def test_a_device_can_be_named_by_its_chip():
    session = Session(simulate=True, serials=["sm8750"])
    session.resolve_chips()
    async with using(serial=session.serials[0]) as user:
        assert (user.app.serial, user.app.ready) == ("simulated-phone", True)


async def test_a_simulated_device_that_does_not_exist_is_named():
    async with using(serial="nope") as user:
        await user.sees("There is no simulated device nope")


async def test_a_named_chip_is_selected_when_it_arrives(rig):
    attached = rig("sa8295", "sm8750")
    attached.unplug(1)
    async with using(simulate=False, serial="sm8750") as user:
        assert not user.app.ready
        attached.plug(1)
        await user.until(lambda: user.app.ready)
        assert user.app.serial == attached.serials[1]
        assert "disconnected" not in user.screen


# Each key with more than one label, apart from Enter and Escape, which do the main thing and go back.
SHARED_KEYS = {
    "e": {"Edit setup", "My own files"},
    "z": {"Fold repeats", "Thinking"},
    "k": {"Check", "Check again", "Readiness"},
    "v": {"Serve", "Stop serving"},
    "o": {"Open", "Open a log"},
    "s": {"Stage", "Stage a corrected copy"},
    "y": {"Copy", "Copy answer"},
    "L": {"Live log", "Go live", "Recording"},
    "plus": {"Add SDK", "Connect"},
    "space": {"Pause", "Stop"},
    "ctrl+n": {"New chat", "Start over"},
    "ctrl+s": {"Save", "Save as a page", "Save a trace"},
}


def test_each_key_means_one_thing_everywhere():
    meanings = defaultdict(set)
    for module in pkgutil.walk_packages(screens.__path__, "workbench.screens."):
        for cls in vars(import_module(module.name)).values():
            if isinstance(cls, type) and cls.__module__ == module.name:
                for binding in Binding.make_bindings(vars(cls).get("BINDINGS", ())):
                    meanings[binding.key] |= {binding.description} - {""}
    shared = {key: labels for key, labels in meanings.items() if len(labels) > 1 and key not in ("enter", "escape")}
    assert shared == SHARED_KEYS
    assert [meanings[key] for key in "cfmx"] == [{"Compare"}, {"Fix"}, {"Models"}, {"Explain"}]
