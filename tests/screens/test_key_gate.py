"""Keys that arrive all at once, as from a paste or a slow link."""

import pytest
from textual._xterm_parser import XTermParser

from tests.screens.drive import using


def burst(user, text):
    user.app.gates_keys = True
    for event in XTermParser().feed(text):
        user.app.post_message(event)


@pytest.mark.parametrize("text", ["qs", "so quit\rq", "2 rows"])
async def test_pasted_text_runs_no_command(text):
    async with using(serial="simulated-phone") as user:
        burst(user, text)
        await user.sees("Ignored")
        assert (user.app.frame.page.id, user.app.return_code, user.app.tasks.shown) == ("devices", None, None)


async def test_text_that_follows_the_keys_to_a_field_reaches_it_whole():
    async with using(serial="simulated-phone") as user:
        burst(user, "3\rquick:\r\rthe capital of France?\r")
        await user.sees("Paris")
        await user.settle()
        assert user.app.frame.page._conversation.messages[0].content == "quick:\n\nthe capital of France?"
