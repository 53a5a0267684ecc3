from contextlib import closing

import pytest

from workbench.device.requests import Kill, ListRunning
from workbench.errors import DeviceLost
from workbench.job import Job
from workbench.running.chat import Conversation
from workbench.runtimes.events import Message, Started, Token
from workbench.simulator.hub import SimulatedHub

QUESTION, STORY = "What is the capital of France?", "Tell me a story about a robot."


class Heard(list):
    on_token = None

    def __call__(self, event):
        self.append(event)
        if isinstance(event, Token) and self.on_token:
            act, self.on_token = self.on_token, None
            act()

    @property
    def starts(self):
        return sum(isinstance(event, Started) for event in self)


@pytest.fixture
def paced(monkeypatch):
    """So that an answer can be interrupted."""
    monkeypatch.delenv("WORKBENCH_UNPACED")


@pytest.fixture
def hub():
    return SimulatedHub()


@pytest.fixture
def heard():
    return Heard()


@pytest.fixture(params=["phone", "phone-powerserve"])
def chat(request, phone, setups, heard):
    with closing(Conversation(phone, setups[request.param], heard)) as conversation:
        yield conversation
    assert running(phone) == []


def running(device):
    return device.ask(ListRunning())[ListRunning()]


def test_each_turn_is_measured_and_a_stop_keeps_the_model_loaded(paced, chat, heard):
    job = Job()
    heard.on_token = job.cancel
    stopped = chat.ask(STORY, job)
    assert stopped.stopped and stopped.text and stopped.ok

    turn = chat.ask(QUESTION, Job())
    assert (turn.text, turn.placement.largest) == ("The capital of France is Paris.", "npu")
    assert min(turn.prefill_tps, turn.decode_tps, turn.first_token_seconds) > 0
    assert [message.content for message in chat.messages] == [STORY, stopped.text, QUESTION, turn.text]
    assert heard.starts == 1


def test_a_pulled_cable_and_a_crash_each_lose_one_answer(paced, chat, heard, phone):
    heard.on_token = phone.unplug
    with pytest.raises(DeviceLost):
        chat.ask(STORY, Job())
    assert not chat.loaded
    phone.plug()

    heard.on_token = lambda: phone.ask(*map(Kill, running(phone)))
    assert chat.ask(STORY, Job()).findings[0].cause == "out-of-memory"
    assert "Paris" in chat.ask(QUESTION, Job()).text
    assert (heard.starts, len(chat.messages)) == (3, 2)


def test_a_full_context_forgets_the_oldest_turns(chat):
    recent = [Message("user", "Hello"), Message("assistant", "Hello.")]
    chat.messages = [Message("user", "old " * 3000), Message("assistant", "Yes."), *recent]
    assert chat.ask(QUESTION, Job()).ok
    assert chat.messages[:-2] == recent
    assert chat.ask("new " * 3000, Job()).findings[0].cause == "context-full"
    assert chat.loaded and len(chat.messages) == 4


def test_the_system_prompt_is_sent_with_every_turn(phone, setups):
    with closing(Conversation(phone, setups["phone"], system="Be brief. " * 50)) as chat:
        assert chat.ask(QUESTION, Job()).prompt_tokens > 150 and len(chat.messages) == 2


def test_a_server_with_no_key_is_said_to_be_open_and_stops_when_idle(phone, setups, heard):
    with closing(Conversation(phone, setups["phone-powerserve"], heard)) as chat:
        assert "server-open" in [finding.cause for finding in chat.ask(QUESTION, Job()).findings]
        server = chat.model.server
        assert server.idle_timer.interval == 600
        server.idle_timer.function()
        assert not chat.loaded and running(phone) == []
        assert "Paris" in chat.ask(QUESTION, Job()).text and heard.starts == 2
