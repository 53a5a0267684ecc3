from tests.screens.drive import SMALL, using
from workbench.simulator.kit import make_kit

QUESTION = "What is the capital of France?"


async def test_two_keys_lead_from_a_device_to_a_chat(hub):
    async with using(SMALL, serial="simulated-phone") as user:
        await user.press("enter")
        await user.sees("Download about 833 MB and chat")
        assert "licence: MIT" in user.screen and "licence: Llama 3.2" in user.screen
        await user.press("enter")
        await user.sees("Llama-3.2-1B-Instruct-Q4_0 on the NPU")
        await user.type(QUESTION)
        await user.press("enter")
        await user.sees("Paris")
        await user.press("escape", "m")
        await user.sees("✓ downloaded")
    assert hub.requests == []


async def test_a_saved_setup_downloads_nothing_until_the_user_agrees(rig, hub, own_home):
    kit = make_kit(own_home / "kit")
    hub.add_model("org/m", "m-Q4_0.gguf", kit.gguf)
    (own_home / "workbench.toml").write_text('[setups.demo]\nruntime = "kit/llama.cpp"\nmodel = "hf:org/m"\n')
    phone = rig("sm8750")
    async with using(SMALL, simulate=False) as user:
        await user.press("3")
        await user.sees("has not been downloaded yet")
        await user.press("enter")
        await user.sees("Download?")
        assert hub.requests == []
        await user.press("enter")
        await user.until(lambda: list(phone.tmp().glob("workbench/store/*.gguf")))


async def test_the_form_folds_the_rest_and_tab_completes_paths(own_home):
    for name in ("model-a.gguf", "model-b.gguf"):
        (own_home / name).touch()
    async with using(SMALL) as user:
        await user.press("3", "e", "tab")
        assert "More (libs, name set)" in user.screen and "threads" not in user.screen
        await user.press("m", "tab", "tab")
        assert user.app.focused.value == "model-"
        assert "model-a.gguf  model-b.gguf" in user.screen
        await user.press("b", "tab", "tab")
        assert user.app.focused.id == "backend"
        await user.press("enter")
        assert user.app.setup.model == own_home / "model-b.gguf"
