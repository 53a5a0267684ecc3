import pytest
from workbench.screens.bringup import BringupPage

from tests.screens.drive import LARGE, SMALL, using
from workbench.simulator.kit import practice_kit


async def press(user, *keys):
    await user.press(*keys)
    await user.settle()


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["small", "large"])
async def test_a_newcomer_meets_each_fault_in_turn_and_fixes_it_by_keyboard(size):
    async with using(size) as user:
        await press(user, "5")
        user.matches_snapshot(f"bringup-first-fault-{size[0]}")
        for heading, shown in [
            ("Step 4: Hexagon libc++", "libc++.so.1 is built for ARM64 Android"),
            ("Step 5: Runtime build", "built for 32-bit ARM"),
            ("Step 6: Model", "compiled for v75"),
            ("Step 7: Staging", "Stage the set"),
            ("Step 8: Library test", "Load the libraries"),
            ("Step 9: First tokens", "Ask the model"),
        ]:
            assert heading in user.screen and shown in user.screen
            await press(user, "enter")
        assert "9 of 9 done" in user.screen and "Paris" in user.screen
        user.matches_snapshot(f"bringup-done-{size[0]}")
        assert user.app.setup == user.app.session.setups.all()["practice-8295"]


async def test_a_command_is_copied_whole():
    async with using(SMALL) as user:
        await press(user, "5")
        await press(user, "down", "y")
        assert user.app.clipboard.startswith("cmake -B build") and "-DPOWERSERVE_USE_DUMMY=OFF" in user.app.clipboard
        await press(user, "down", "y")
        assert "--soc 8295" in user.app.clipboard


async def test_returning_checks_again_and_resumes_at_the_first_fault():
    async with using(SMALL) as user:
        await press(user, "5")
        assert user.app.setup.name == "sa8295"
        await press(user, "enter")
        await press(user, "home", "1")
        (practice_kit().sdk / "lib/aarch64-android/libQnnHtpV68Stub.so").rename("stub")
        await press(user, "5")
        assert "Step 3: QNN SDK" in user.screen


async def test_the_next_start_resumes_and_n_starts_over():
    async with using(SMALL) as user:
        await press(user, "5")
        await press(user, "enter")
    async with using(SMALL) as user:
        await press(user, "5")
        assert "Step 5: Runtime build" in user.screen
        await press(user, "ctrl+n")
        assert "Step 4: Hexagon libc++" in user.screen


async def test_from_nothing_each_part_is_picked():
    kit = practice_kit()
    async with using(LARGE, serial="simulated-phone") as user:
        await press(user, "5")
        await press(user, "ctrl+n")
        user.matches_snapshot("bringup-from-nothing")
        await press(user, "enter", "end", "enter")
        await user.sees("Step 3: QNN SDK")
        for part, next_step in [(kit.sdk, 5), (kit / "powerserve", 6), (kit / "models/practice-8G4", 7)]:
            await user.press("enter")
            await user.sees("enter Choose ·")
            user.app.focused.value = str(part)
            await user.press("enter")
            await user.sees(f"Step {next_step}:")


async def test_a_pulled_cable_reopens_the_first_step_and_mends_by_itself():
    async with using(SMALL) as user:
        await press(user, "5")
        device = user.app.device
        device.unplug()
        await user.sees("Step 1: Device")
        assert "disconnected" in user.screen
        device.plug()
        await user.sees("Step 4: Hexagon libc++")


async def test_a_setup_chosen_elsewhere_is_the_one_that_is_checked():
    async with using(SMALL) as user:
        user.app.setup = user.app.session.setups.all()["phone-powerserve"]
        await press(user, "5")
        assert user.app.frame.query_one(BringupPage).checklist.setup.name == "phone-powerserve"


async def test_the_mouse_applies_a_fix():
    async with using(SMALL) as user:
        await press(user, "5")
        await user.pilot.click("StepKeys .-main")
        await user.sees("Step 5: Runtime build")


async def test_moving_to_the_next_device_never_calls_it_unusable():
    async with using(SMALL, serial="simulated-sa8295") as user:
        await user.press("5")
        await user.settle()
        await user.press("d")
        await user.until(lambda: user.app.frame.page.checklist is None or "SA8295" not in user.screen)
        assert "not usable" not in user.screen
        await user.sees("SM8750 · v79")
        await user.sees("Simulated phone")


async def test_the_cpu_route_goes_from_nothing_to_tokens_by_enter_alone():
    async with using(SMALL) as user:
        await press(user, "5")
        await press(user, "home", "enter", "home", "enter")
        for offer in ("Download about", "Stage the set", "Load the libraries", "Ask the model"):
            await user.sees(offer)
            await press(user, "enter")
        assert "7 of 7 done" in user.screen


async def test_what_a_copied_command_adds_in_a_terminal_is_taken_up(cli):
    async with using(SMALL) as user:
        await press(user, "5")
        assert "Step 4: Hexagon libc++" in user.screen
        cli("--simulate", "bringup", "sa8295-genie")
        await press(user, "k")
        assert "Genie on the NPU" in user.screen and "Step 6: Staging" in user.screen
