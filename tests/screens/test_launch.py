import json
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from textual.events import Paste

from tests.rig.rig import wait_until
from tests.screens.drive import LARGE, SMALL, using
from workbench.bench import history
from workbench.setups.setup import Backend


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_a_run_shows_its_answer_figures_and_command(size):
    async with using(size, serial="simulated-phone") as user:
        await user.press("r")
        await user.sees("Paris")
        await user.settle()
        assert "on the NPU" in user.screen
        assert "tokens/s" in user.screen
        await user.press("M")
        await user.sees("HTP0")
    assert not history.load().runs


async def test_the_page_before_a_run():
    async with using(SMALL, serial="simulated-phone") as user:
        await user.press("3")
        await user.sees("NPU. This build")
        await user.settle()
        user.matches_snapshot("launch-ready")


async def test_a_chat_loads_the_model_once_and_markup_stays_text():
    async with using(serial="simulated-phone") as user:
        await user.press("3", "enter")
        for prompt in ("[/bold] [INST] hi", "What is the capital of France?"):
            await user.type(prompt)
            await user.press("enter")
            await user.settle()
            assert prompt in user.screen
        assert "Paris" in user.screen
        assert len([line for line in user.app.device.journal if "--port" in line]) == 1


async def test_a_pasted_prompt_keeps_all_its_lines():
    async with using(serial="simulated-phone") as user:
        await user.press("3", "enter")
        user.app.post_message(Paste("Summarise this:\r\nWhat is the capital of France?"))
        await user.sees("Summarise this:")
        await user.press("enter")
        await user.sees("Paris")
        assert (
            user.app.frame.page._conversation.messages[0].content == "Summarise this:\nWhat is the capital of France?"
        )


async def ask(user, prompt):
    await user.type(prompt)
    await user.press("enter")
    await user.until(lambda: not user.app.tasks.shown)


async def test_a_small_screen_is_the_answers_with_markdown_and_folded_thinking():
    async with using(SMALL, serial="simulated-phone") as user:
        await user.press("3", "enter")
        await ask(user, "Some Python, please")
        await user.sees("def reverse")
        assert user.app.screen.query_one("Transcript").size.height >= 18
        assert "Thought for" in user.screen
        assert not any(hidden in user.screen for hidden in ("```", "<think>", "A short function"))
        await user.press("escape", "z")
        await user.sees("A short function")
        await user.press("l")
        await user.sees("llama")


async def test_lines_recall_and_the_system_prompt():
    async with using(serial="simulated-phone") as user:
        await user.press("3", "S")
        await user.type("Be brief.")
        await user.press("enter", "enter", "a", "ctrl+j", "b", "enter")
        await user.settle()
        conversation, field = user.app.frame.page._conversation, user.app.focused
        assert (conversation.system, conversation.messages[0].content, field.text) == ("Be brief.", "a\nb", "")
        await user.press("c", "up")
        assert field.text == "a\nb"
        await user.press("down")
        assert field.text == "c"


async def test_serving_shares_the_chats_model_and_outlasts_escape(monkeypatch):
    monkeypatch.setattr("workbench.screens.widgets.serve_panel.USUAL_PORT", 0)
    async with using(SMALL, serial="simulated-phone") as user:
        await user.press("3")
        assert "v Serve" in user.screen
        await user.press("v")
        await user.sees("Serving http://127.0.0.1:")
        await user.press("enter")
        await ask(user, "What is the capital of France?")
        await user.press("escape", "escape")
        url = urlsplit(user.app.screen.query_one("ServePanel").url)
        body = json.dumps({"messages": [{"role": "user", "content": "A haiku"}]})
        with closing(HTTPConnection(url.netloc)) as client:
            client.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
            assert b"Warm chip" in client.getresponse().read()
        await user.sees("200 ")
        assert len([line for line in user.app.device.journal if "--port" in line]) == 1
        await user.press("v")
        await user.settle()
        assert "Serving" not in user.screen


async def test_gibberish_is_flagged_and_checked_against_the_cpu():
    async with using(serial="simulated-headset") as user:
        user.app.setup = replace(user.app.setup, backend=Backend.VULKAN)
        await user.press("r")
        await user.sees("This looks garbled")
        await user.press("K")
        await user.sees("gets wrong what the CPU gets right")


async def test_f_fixes_a_refused_run_and_the_old_answer_goes():
    async with using(SMALL, serial="simulated-sa8295") as user:
        user.app.setup = replace(user.app.setup, libs=user.app.setup.libs[:1])
        await user.press("r")
        await user.settle()
        assert "press f" in user.screen and "What is the capital" in user.screen
        await user.press("f")
        await user.settle()
        assert not user.app.plan.findings
        assert "What is the capital" not in user.screen


async def test_the_log_follows_again_even_if_textual_loses_the_show_event():
    async with using(serial="simulated-phone") as user:
        await user.press("3", "1")
        page = await user.app.frame.action_show("launch")
        # As after a scroll: a look at a widget's place now hides the change from the next layout.
        user.app.frame._compositor._full_map_invalidated = True
        assert page.query_one("LogPane").region
        await user.pause()
        user.app.live_log.add_output("ggml-hex: still heard")
        await user.sees("still heard")


async def test_the_form_names_a_mistake_and_browses_to_a_file(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "tiny [1].gguf").touch()
    async with using(SMALL) as user:
        await user.press("3", "e", "down")
        await user.type(f"{tmp_path}/mo")
        await user.press("ctrl+o", "tab")
        await user.sees("tiny [1].gguf")
        await user.press("down", "down", "enter", "down")
        await user.type("vulcan")
        await user.press("enter")
        await user.sees("Did you mean vulkan?")
        await user.press("ctrl+u", "enter")
        assert user.app.setup.model == tmp_path / "models" / "tiny [1].gguf"


async def test_from_nothing_to_a_real_answer_by_keyboard(rig, llama_package, smol_model):
    board = rig("linux-board")
    async with using(simulate=False) as user:
        await user.press("3", "e")
        await user.type(str(llama_package))
        await user.press("enter")
        await user.type(str(smol_model))
        await user.press("down", "down", "enter", "down", "down", "down")
        await user.type("-t 1 --temp 0 -n 12")
        await user.press("enter", "r")
        await user.sees("Paris", seconds=200)
        await user.settle()
        assert "tokens/s" in user.screen
        assert "CPU 100%" in user.screen
        await user.sees("eval time")  # The log pane is drawn a moment after the run ends.

        await user.press("enter")
        await user.type("Count to one thousand.")
        await user.press("enter")
        await user.until(lambda: any("llama-server" in line and "--port" in line for line in board.processes()))
        board.unplug()
        await user.sees("Lost the connection")
        board.plug()
        await user.until(lambda: user.app.ready)
        await user.type("What is the capital of Italy?")
        await user.press("enter")
        await user.sees("Rome", seconds=200)

        await user.settle()
        await user.press("ctrl+s", *"smol", "enter")
        await user.sees("Saved smol")
    assert "[setups.smol]" in Path("workbench.toml").read_text()
    assert len(history.load().runs) == 1
    wait_until(lambda: not board.processes())
