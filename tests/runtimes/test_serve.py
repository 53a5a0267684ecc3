"""The practice PowerServe aborts on the requests that abort the real one."""

import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import openai
import pytest

from tests.runtimes.serving import serving, user
from workbench.device.requests import Kill, ListRunning
from workbench.errors import BadInput
from workbench.job import Job
from workbench.running.serve import serve
from workbench.runtimes.events import ignore
from workbench.setups.setup import Backend

QUESTION, ANSWER = "What is the capital of France?", "The capital of France is Paris."


def ask(client, **options):
    return client.chat.completions.create(model="anything", messages=user(QUESTION), **options)


@pytest.mark.parametrize("name", ["phone", "phone-powerserve"])
def test_the_openai_client_is_served_until_the_runtime_dies(phone, setups, name):
    with serving(phone, setups[name]) as (client, served):
        assert len(client.models.list().data) == 1
        whole = ask(client, temperature=0)
        assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (ANSWER, "stop")
        assert whole.usage.completion_tokens > 0
        assert "".join(chunk.choices[0].delta.content or "" for chunk in ask(client, stream=True)) == ANSWER
        assert ask(client, max_tokens=2).choices[0].finish_reason == "length"

        phone.ask(*map(Kill, phone.ask(ListRunning())[ListRunning()]))
        assert served.result(10)[0].cause == "out-of-memory"


def test_no_request_aborts_powerserve(phone, setups):
    requests = [
        ("chat/completions", {"messages": user(QUESTION)}, 200),
        ("chat/completions", {"model": "", "messages": user(QUESTION), "temperature": 0, "top_p": 0}, 200),
        ("chat/completions", {"model": "bin", "messages": [{"role": "user"}], "max_tokens": None}, 200),
        ("chat/completions", {"messages": user([{"type": "text", "text": "Hi"}]), "max_tokens": 10**9}, 200),
        ("chat/completions", {"model": "m"}, 400),
        ("chat/completions", {"messages": []}, 400),
        ("chat/completions", {"messages": user(QUESTION), "temperature": -1}, 400),
        ("chat/completions", {"messages": user("word " * 5000), "stream": True}, 400),
        ("chat/completions", {"messages": user(QUESTION), "n": 2}, 400),
        ("completions", {"prompt": QUESTION}, 200),
        ("completions", {"prompt": QUESTION, "stop": ""}, 200),
        ("completions", {"prompt": ""}, 400),
        ("completions", "[[[", 400),
        ("embeddings", {}, 404),
    ]
    with serving(phone, setups["phone-powerserve"]) as (client, served):
        for route, body, status in requests:
            with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
                connection.request("POST", f"/v1/{route}", json.dumps(body))
                reply = connection.getresponse()
                assert (reply.status, "error" in json.load(reply)) == (status, status != 200), body
        with pytest.raises(openai.BadRequestError) as refusal:
            client.chat.completions.create(model="m", messages=user("word " * 5000))
        assert refusal.value.code == "context_length_exceeded"

        ask(client, stream=True).close()
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda _: ask(client).choices[0].message.content, range(4))) == {ANSWER}
        assert not served.done()


def test_powerserve_answers_end_at_a_stop_sequence(phone, setups):
    with serving(phone, setups["phone-powerserve"]) as (client, _):
        (cut,) = ask(client, stop=["never", "ance is"]).choices
        assert (cut.message.content, cut.finish_reason) == ("The capital of Fr", "stop")
        streamed = ask(client, stop=" of", stream=True)
        assert "".join(chunk.choices[0].delta.content for chunk in streamed) == "The capital"
        uncut = ask(client, stop="never", max_tokens=2)
        assert (uncut.choices[0].finish_reason, uncut.usage.completion_tokens) == ("length", 2)


def test_a_taken_port_is_refused_before_anything_is_staged(phone, setups):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="Cannot listen"):
        serve(phone, setups["phone"], taken.getsockname()[1], Job(), ignore, print)
    assert not phone.journal


def test_a_qnn_build_of_powerserve_cannot_serve_from_the_cpu(phone, setups):
    with pytest.raises(BadInput, match="always uses the NPU"):
        serve(phone, replace(setups["phone-powerserve"], backend=Backend.CPU), 0, Job(), ignore, print)


def test_powerserve_is_not_awaited_on_a_port_that_it_was_told_not_to_use(phone, setups):
    with pytest.raises(BadInput, match="chooses the server's port"):
        serve(phone, replace(setups["phone-powerserve"], args=("--port", "9000")), 0, Job(), ignore, print)
