"""The practice PowerServe aborts on the requests that abort the real one."""

import http.client
import json
import queue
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
from workbench.running.chat import Conversation
from workbench.running.model import LoadedModel
from workbench.running.openai import Served
from workbench.running.serve import Reconnecting, Serving, serve
from workbench.runtimes.events import Started, Token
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
        serve(LoadedModel(phone, setups["phone"]), taken.getsockname()[1], Job(), print)
    assert not phone.journal


def test_where_the_server_cannot_run_the_plan_each_request_is_one_run(phone, setups):
    with serving(phone, replace(setups["phone-powerserve"], backend=Backend.CPU)) as (client, _):
        assert ask(client).choices[0].message.content == ANSWER
        assert ask(client, max_tokens=2).choices[0].finish_reason == "length"
        assert phone.ask(ListRunning())[ListRunning()] == []


def send(client, method, headers):
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
        body = json.dumps({"messages": user(QUESTION)}) if method == "POST" else None
        connection.request(method, "/v1/chat/completions", body, {"Content-Type": "text/plain", **headers})
        reply = connection.getresponse()
        return reply.status, reply.getheader("Access-Control-Allow-Origin"), b"Paris" in reply.read()


@pytest.mark.parametrize("name", ["phone", "phone-powerserve"])
def test_web_pages_are_refused_unless_their_origin_is_allowed(phone, setups, name):
    page = "http://app.test:3000"
    with serving(phone, setups[name], origins=["HTTP://App.test:3000/"]) as (client, _):
        own = f"localhost:{client.base_url.port}"
        for headers in (
            {"Origin": "https://other.test"},
            {"Origin": "null"},
            {"Origin": "http://localhost:1"},
            {"Host": "other.test"},
            {"Host": "localhost.other.test:80", "Origin": "http://localhost.other.test:80"},
            {"Sec-Fetch-Site": "cross-site"},
        ):
            assert send(client, "POST", headers) == (403, None, False), headers
            assert send(client, "OPTIONS", headers) == (403, None, False), headers
        for headers in ({}, {"Host": "[::1]:9"}, {"Host": own, "Origin": f"http://{own}"}):
            assert send(client, "POST", headers) == (200, None, True), headers
        assert send(client, "POST", {"Origin": page, "Sec-Fetch-Site": "cross-site"}) == (200, page, True)
        assert send(client, "OPTIONS", {"Origin": page}) == (204, page, False)


@pytest.mark.parametrize("origin", ["*", "localhost:3000", "http://*.test", "http://a.test/page", "http://["])
def test_what_is_no_origin_is_refused(phone, setups, origin):
    with pytest.raises(BadInput, match="is not an origin"):
        serve(LoadedModel(phone, setups["phone"]), 0, Job(), print, [origin])


@pytest.mark.parametrize("name", ["phone", "phone-powerserve"])
def test_serving_shares_a_chats_model_reports_speeds_and_outlasts_a_pulled_cable(phone, setups, name):
    heard, events = [], queue.SimpleQueue()

    def wait_for(kind):
        while not isinstance(event := events.get(timeout=60), kind):
            pass
        return event

    chat = Conversation(phone, setups[name], heard.append)
    with serving(phone, None, events.put, chat.model) as (client, _):
        ask(client)
        served = wait_for(Served)
        assert served.speeds.decode_tps and str(served).startswith("200 POST /v1/chat/completions · prompt ")
        assert not any(isinstance(event, Token) for event in heard)
        assert chat.ask(QUESTION, Job()).text == ANSWER
        assert sum(isinstance(event, Started) for event in heard) == 1

        phone.unplug()
        wait_for(Reconnecting)
        with pytest.raises(openai.InternalServerError) as refusal:
            ask(client)
        assert refusal.value.status_code == 503
        phone.plug()
        wait_for(Serving)
        assert ask(client).choices[0].message.content == ANSWER


def test_powerserve_is_not_awaited_on_a_port_that_it_was_told_not_to_use(phone, setups):
    with pytest.raises(BadInput, match="chooses the server's port"):
        serve(LoadedModel(phone, replace(setups["phone-powerserve"], args=("--port", "9000"))), 0, Job(), print)
