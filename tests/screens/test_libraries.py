import shutil
from dataclasses import replace

import pytest

from tests.screens.drive import LARGE, SMALL, using
from workbench.device.requests import Write
from workbench.findings import has_error
from workbench.setups.setup import Setup
from workbench.simulator.kit import practice_kit
from workbench.staging import space


async def open_page(user, **changes):
    await user.press("2")
    user.app.setup = replace(user.app.setup, **changes)
    await user.settle()


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_a_good_setup_shows_its_sdks_and_its_tree(size):
    async with using(size) as user:
        await open_page(user)
        for text in ("● QNN 2.47.0", "✓ complete", "DSP ✓ libQnnHtpV68Skel.so", "└ ✓ libc++abi.so.1", "No problems"):
            assert text in user.screen
        await user.press("down", "enter")
        await user.sees("v68/G0/pic/libc++.so.1")


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_a_wrong_set_shows_its_cause_and_its_fix(size):
    kit = practice_kit()
    async with using(size) as user:
        await open_page(user, libs=(kit.sdk, kit / "decoys/arm64"))
        user.matches_snapshot(f"libraries-wrong-{size[0]}")
        await user.press("f")
        await user.settle()
        user.app.clear_notifications()
        await user.until(lambda: "Setup changed" not in user.screen)
        user.matches_snapshot(f"libraries-fixed-{size[0]}")


async def test_adding_hexagon_tools_cures_a_missing_libcxx():
    kit = practice_kit()
    async with using(SMALL) as user:
        await open_page(user, libs=(kit.sdk,))
        assert "needs Hexagon's libc++ too" in user.screen and "✗ libc++.so.1" in user.screen
        await user.press("plus", "ctrl+u")
        await user.type(str(kit.hexagon_tools))
        await user.press("enter")
        await user.settle()
        assert "● libc++ 8.4.03" in user.screen and "No problems" in user.screen


async def test_one_key_applies_a_fix_wherever_the_focus_is():
    async with using(LARGE) as user:
        await open_page(user, env={"DSP_LIBRARY_PATH": "/nowhere"})
        assert has_error(user.app.plan.findings)
        await user.press("f")
        await user.settle()
        assert (user.app.setup.env, user.app.plan.findings) == ({}, ())


async def test_looking_again_notices_a_changed_folder_whose_name_stays_text(tmp_path):
    folder = tmp_path / "[red]mine"
    folder.mkdir()
    async with using(LARGE) as user:
        await open_page(user, libs=(folder,))
        assert "[red]mine" in user.screen and "nothing for the NPU" in user.screen
        shutil.copytree(practice_kit().old_sdk, folder / "sdk")
        await user.press("k")
        await user.sees("QNN 2.40.0")


async def test_with_no_setup_the_page_says_what_to_do():
    async with using(LARGE) as user:
        user.app.setup = None
        await user.press("2")
        await user.sees("Press e to pick a runtime and a model")


async def test_space_is_freed_only_after_a_yes():
    async with using(SMALL) as user:
        await open_page(user)
        await user.press("s")
        await user.settle()
        user.app.clear_notifications()
        await user.press("u")
        await user.sees("setup  sa8295")
        await user.press("ctrl+x", "enter")
        await user.settle()
        assert space.usage(user.app.device).items
        user.app.device.ask(Write(f"{user.app.plan.folder}/result.raw", b"mine")).check()
        await user.press("ctrl+x", "shift+tab", "enter")
        await user.sees("sa8295/result.raw")
        assert space.usage(user.app.device).used_bytes == 4
        await user.press("shift+tab", "enter")
        await user.sees("Nothing is staged")
        assert not space.usage(user.app.device).items


async def test_an_audit_finds_the_arm_libcxx_and_stages_a_corrected_copy(rig):
    devices, kit = rig("sa8295"), practice_kit()
    folder = devices.tmp() / "proj"
    shutil.copytree(kit / "powerserve-sa8295/out", folder / "bin")
    shutil.copytree(kit / "models/practice-8295", folder / "model")
    for source in (kit.sdk / "lib/hexagon-v68/unsigned", kit.sdk / "lib/aarch64-android", kit / "decoys/arm64"):
        shutil.copytree(source, folder / "qnn_libs", dirs_exist_ok=True)
    (folder / "workspace.json").write_text('{"model_main": "model"}')
    for program in (folder / "bin").iterdir():
        program.chmod(0o755)

    async with using(LARGE, simulate=False) as user:
        user.app.setup = Setup(runtime=kit / "llama.cpp", model=kit.gguf, libs=(kit.hexagon_tools,))
        await user.press("2", "I", "end")
        await user.type("absent")
        await user.press("enter", "enter")
        await user.sees("Cannot open /data/local/tmp/absent")
        await user.press("end", *["backspace"] * len("absent"))
        await user.type("proj")
        await user.press("enter", "enter")
        await user.sees("Stage a corrected copy")
        assert "✗ libc++.so.1" in user.screen
        await user.press("s")
        await user.settle()
        assert not has_error(user.app.plan.findings)

    (staged,) = {path.read_bytes() for path in (devices.tmp() / "workbench").rglob("libc++.so.1")}
    assert staged == (kit.hexagon_tools / "Tools/target/hexagon/lib/v68/G0/pic/libc++.so.1").read_bytes()
    assert (folder / "qnn_libs/libc++.so.1").read_bytes() == (kit / "decoys/arm64/libc++.so.1").read_bytes()
