import asyncio
import gzip
from contextlib import asynccontextmanager

import pytest
from workbench.screens.widgets.log_lines import LogLines
from workbench.screens.widgets.log_pane import LogPane

from tests.benchmarks import synthetic_log
from tests.screens.drive import LARGE, SMALL, using
from workbench.logs import farf

FINDING = "The DSP cannot find libc++.so.1"


def line(message, level="I", tag="netd"):
    return f"03-14 09:26:53.589   812   815 {level} {tag:8}: {message}\n".encode()


@asynccontextmanager
async def showing(*chunks, size=LARGE, keys=()):
    """The Logs page, with these lines in place of the device's own."""
    async with using(size, serial="simulated-sa8295") as user:
        user.log = user.app.live_log
        user.log.follow(None)
        await asyncio.sleep(0.05)
        user.log.clear()
        for chunk in chunks:
            user.log.add(chunk)
        await user.press("4", *keys)
        user.lines = user.app.query_one("#logs").query_one(LogLines)
        await user.until(lambda: user.lines.view)
        yield user


def under_cursor(user):
    return user.lines.view.store.line(user.lines.cursor) if user.lines.cursor else ""


async def test_one_key_shows_what_the_default_view_hides():
    async with showing(line("no route"), size=SMALL) as user:
        await user.sees("No line is about the NPU or GPU")
        user.log.add(line("fastrpc_apps_user.c:750: Error 0x80000406", "E", "./my-app"))
        await user.sees("Error 0x80000406 ‹AEE_EUNABLETOLOAD›")
        assert "no route" not in user.screen
        await user.press("a")
        await user.sees("no route")


async def test_a_filter_applies_to_the_past_and_a_wrong_one_is_explained():
    async with showing(line("first", tag="vold"), line("second", "W")) as user:
        await user.press("F")
        await user.sees("Filter tag:adsprpc")
        await user.type("level:warn")
        await user.sees("second")
        assert "first" not in user.screen
        await user.type("x")
        await user.sees("There is no level warnx")
        assert "second" in user.screen
        await user.press("escape")
        await user.sees("Log · NPU and GPU")

        await user.press("a")
        await user.sees("first")
        await user.press("up", "minus")
        await user.until(lambda: "second" not in user.screen)
        assert "-tag=:netd" in user.screen


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_a_finding_leads_to_its_evidence_even_if_the_filter_hides_it(size):
    async with showing(*synthetic_log.chunks(3000), size=size, keys=["F"]) as user:
        await user.type("tag:netd")
        await user.press("enter")
        await user.sees("Log · filtered")
        await user.sees(FINDING)
        assert "Put the Hexagon" in user.screen
        await user.press("tab", "enter")
        await user.until(lambda: "dlerror" in under_cursor(user))
        assert "▶" in user.screen


async def test_the_newest_failure_is_first_and_copies_with_the_logs_own_key():
    async with showing(*synthetic_log.chunks(300)) as user:
        await user.sees(FINDING)
        user.log.add_output("Segmentation fault\n", pid=77)
        await user.sees("The program failed")
        assert user.screen.index("The program failed") < user.screen.index(FINDING)
        await user.press("tab", "y")
        assert "[runtime-failed]" in user.app.clipboard


async def test_search_and_errors_step_both_ways():
    noise = [line("noise")] * 100
    async with showing(line("needle one", "E"), *noise, line("needle two", "E"), *noise, keys=["a"]) as user:
        await user.sees("all lines")
        await user.press("slash")
        await user.type("needle")
        for key, expected in [
            ("enter", "two"),
            ("N", "one"),
            ("n", "two"),
            ("right_square_bracket", "one"),
            ("left_square_bracket", "two"),
        ]:
            await user.press(key)
            await user.sees(f"needle {expected}")
            assert under_cursor(user).endswith(expected)


async def test_pause_holds_the_lines_and_keeps_capturing():
    async with showing(line("qnn early"), keys=["space"]) as user:
        user.log.add(line("qnn late"))
        await user.sees("paused, 1 new")
        assert "qnn late" not in user.screen
        await user.press("space")
        await user.sees("qnn late")


async def test_scrolling_up_stops_following_and_end_resumes():
    async with showing(*(line(f"qnn {n}.") for n in range(200))) as user:
        await user.sees("qnn 199.")
        user.lines.scroll_to(y=20, animate=False, immediate=True)
        user.log.add(line("qnn newest"))
        await user.until(lambda: user.lines.count == 202)
        assert "qnn 20." in user.screen
        await user.press("end")
        await user.sees("qnn newest")


async def test_wrap_fold_and_context():
    long = line(f"qnn {'word ' * 30}the-end")
    async with showing(line("neighbour"), *[line("qnn again")] * 50, long, size=SMALL) as user:
        await user.sees("qnn word")
        assert "the-end" not in user.screen
        await user.press(*["right"] * 9)
        await user.sees("the-end")
        await user.press("w")
        assert "the-end" in user.screen
        assert "qnn word" in user.screen
        await user.press("z")
        await user.sees("×50 qnn again")
        await user.pilot.click(LogPane, offset=(user.screen.splitlines()[-3].index("Context"), 20))
        await user.sees("neighbour")


async def test_copy_and_save_give_the_lines_as_logged(own_home):
    lines = [line(f"qnn {n}") for n in range(4)]
    async with showing(*lines, line("hidden")) as user:
        await user.sees("qnn 3")
        await user.press("V", "up", "y")
        assert user.app.clipboard.encode() == b"".join(lines[2:])
        await user.pilot.mouse_down(user.lines, offset=(5, 1))
        await user.pilot.mouse_down(user.lines, offset=(5, 3), shift=True)
        await user.press("y")
        assert user.app.clipboard.encode() == b"".join(lines[:3])

        await user.press("ctrl+s", "enter")
        await user.sees("Saved 5 lines")
        label, *saved = next(own_home.glob("log-*.txt")).read_bytes().splitlines(keepends=True)
        assert b"simulated" in label
        assert saved == lines


async def test_device_text_stays_text():
    async with showing(line("qnn [/data] [@click=app.quit]x[/] \x1b]0;title\x07end", tag="[b]")) as user:
        await user.sees("qnn [/data] [@click=app.quit]x[/] end")
        await user.press("enter")
        await user.sees("Line 2")
        assert "\x1b" not in user.screen


async def test_a_saved_log_opens_while_the_live_one_is_kept(tmp_path):
    (tmp_path / "[old].gz").write_bytes(gzip.compress(b"".join(synthetic_log.chunks(500))))
    (tmp_path / "junk").write_bytes(bytes(range(128, 256)) * 9)
    async with showing(line("qnn live")) as user:
        await user.press("o", "ctrl+u")
        await user.type(str(tmp_path / "[old].gz"))
        await user.press("enter")
        await user.sees(FINDING)
        assert "[old].gz · NPU and GPU" in user.screen
        await user.press("L")
        await user.until(lambda: "qnn live" in user.screen and FINDING not in user.screen)

        user.app.query_one("#logs").open(tmp_path / "junk")
        await user.sees("is not text")
        await user.sees("qnn live")


async def test_one_key_switches_dsp_logging():
    async with showing() as user:
        files = farf.paths(user.app.plan.dsp_folder, user.app.plan.programs.values())
        for state in ("on", "off"):
            await user.press("D")
            await user.sees(f"DSP logging is {state}")
            assert farf.is_on(user.app.device, files) == (state == "on")


async def test_a_hidden_pane_does_no_work_and_catches_up():
    async with showing() as user:
        await user.press("2")
        await user.until(lambda: not user.log.listeners)
        await asyncio.to_thread(user.log.add_output, "[ERROR] printed meanwhile")
        await user.press("l")
        await user.sees("E run")
        assert "printed meanwhile" in user.screen
