import pytest
from workbench.screens.widgets.vitals import sparkline

from tests.inventory import reports
from tests.rig.profiles import PROFILES
from tests.screens.drive import LARGE, SMALL, using


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_the_first_screen_has_every_verdict_and_says_that_it_is_simulated(size):
    async with using(size) as user:
        for text in ("4 simulated devices", "SA8295P", "✗ llama.cpp NPU", "! PowerServe", "Temperature", "°C"):
            assert text in user.screen


async def test_the_list_chooses_the_apps_device_and_follows_it():
    async with using() as user:
        await user.press("down")
        await user.sees("Snapdragon 8 Elite")
        assert user.app.serial == "simulated-phone"
        await user.press("d")
        await user.sees("XR2 Gen 2")
        await user.press("up")
        await user.until(lambda: user.app.serial == "simulated-phone")


async def test_advice_comes_with_its_source_and_the_facts_can_be_reached_by_key():
    async with using(SMALL) as user:
        await user.press("i")
        await user.sees("(Inferred: ggml-org/llama.cpp")
        await user.press(*["pagedown"] * 12)
        await user.sees("SELinux")


async def test_two_devices_side_by_side_are_both_copied():
    async with using() as user:
        await user.until(lambda: len(user.app.state.inventories) == 4)
        await user.press("c", "enter")
        await user.sees("≠ Hexagon arch")
        await user.press("y")
        assert user.app.clipboard.count("(simulated device)") == 2
        await user.press("c")
        await user.sees("Will it work?")


async def test_a_real_device_is_probed_only_once_chosen_and_its_text_stays_text(rig):
    name = "[/b][@click=app.quit]x"
    attached = rig(
        PROFILES["sm8750"].plus(props={"ro.product.model": name}, commands={"cmd gpu vkjson": reports.vkjson()})
    )
    async with using(simulate=False) as user:
        await user.sees("k Check the NPU and GPU")
        assert user.screen.count(name) >= 2
        assert list(attached.tmp().iterdir()) == []
        await user.press("enter")
        await user.sees("Chat on ")
        await user.press("escape")
        await user.sees("1.3.0, Adreno (TM) 830")
        await user.settle()
        await user.press("k")
        await user.sees("Checked")


async def test_a_pulled_cable_and_a_dead_server_are_told_apart(rig):
    attached = rig("sa8295")
    async with using(SMALL, simulate=False) as user:
        attached.unplug()
        await user.sees("This device is offline")
        assert "Not live" in user.screen
        attached.plug()
        await user.until(lambda: "✗ This device" not in user.screen)
        attached.kill_server()
        await user.sees("adb server")


async def test_with_no_device_it_offers_wifi_and_connects(rig):
    attached = rig("sm8750")
    attached.adb("disconnect")
    async with using(SMALL, simulate=False) as user:
        await user.sees("No device is attached")
        await user.press("plus")
        await user.type(attached.serials[0])
        await user.press("enter")
        await user.sees("Snapdragon 8 Elite")
        assert type(user.app.focused).__name__ == "DeviceList"


async def test_pairing_leads_on_to_connecting(monkeypatch):
    calls = []
    async with using(SMALL) as user:
        monkeypatch.setattr(user.app.session.hubs[0], "connect", lambda *words, **_: calls.append(words) or "paired")
        await user.press("W")
        for text in ("127.0.0.1:37000", "123456"):
            await user.type(text)
            await user.press("enter")
        await user.sees("Connect over the network")
        await user.type("41000")
        await user.press("enter")
        await user.until(lambda: len(calls) == 2)
        assert calls == [("127.0.0.1:37000", "123456"), ("127.0.0.1:41000",)]


def test_a_sparkline_has_a_fixed_scale_and_gaps():
    assert sparkline([-5, 50, None, 100, 400], 0, 100) == "▁▄ ▇▇"
