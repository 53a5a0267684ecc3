"""Checking a Genie bundle, applying a chat template, and what `serve` adds to a request."""

import http.client
import json
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from tests.benchmarks.harness import WORKBENCH, Row, seconds
from tests.rig.rig import CACHE, Rig
from tests.runtimes.serving import serving, user
from workbench.job import Job
from workbench.running.model import LoadedModel
from workbench.runtimes.chat_template import CHATML
from workbench.runtimes.events import Message
from workbench.setups.setup import Backend, Setup
from workbench.simulator.kit import practice_kit, write_genie_bundle


def rows():
    yield from bundles()
    for turns in (10, 100):
        messages = [Message("user", "word " * 200)] * turns
        yield Row(f"Apply a chat template to {turns} turns", seconds(lambda chat=messages: CHATML.apply(chat)))
    yield from serve()


def bundles():
    kit = practice_kit()
    for parts, tokens in ((3, 150_000), (30, 1_500_000)):
        with tempfile.TemporaryDirectory() as folder:
            bundle = write_genie_bundle(Path(folder), 68, 39, order=range(1, parts + 1))
            vocabulary = {f"token{number}": number for number in range(tokens)}
            merges = [[name, "x"] for name in vocabulary]
            (bundle / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary, "merges": merges}}))
            words = [WORKBENCH, "--simulate", "-s", "simulated-sa8295", "doctor", "--model", bundle]
            words += ["--libs", kit.sdk, "--libs", kit.hexagon_tools]

            def doctor(words=words):
                subprocess.run(words, capture_output=True, check=True)

            what = f"doctor, a Genie bundle of {parts} parts and {tokens:,} tokens"
            yield Row(f"{what}, first", seconds(doctor, before=(bundle / "tokenizer.json").touch))
            yield Row(f"{what}, again", seconds(doctor))


def serve():
    runtime, model = CACHE / "package-9222", CACHE / "smol.gguf"
    body, headers = json.dumps({"messages": user("Hello"), "max_tokens": 1}).encode(), {}
    with Rig("linux-board") as rig:
        loaded = LoadedModel(rig.devices[0], Setup(runtime=runtime, model=model, backend=Backend.CPU, threads=1))
        with serving(None, None, model=loaded) as (client, _):
            server = loaded.server.http

            def through_serve():
                with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
                    connection.request("POST", "/v1/chat/completions", body, headers)
                    assert b"choices" in connection.getresponse().read()

            def direct():
                with server.request("POST", "/v1/chat/completions", body, server.authorization, Job()) as reply:
                    assert b"choices" in reply.read()

            # In turns, so that both meet the same load on the machine.
            pairs = [(seconds(through_serve, 1), seconds(direct, 1)) for _ in range(21)]
            ours, theirs = (sorted(times)[10] for times in zip(*pairs, strict=True))
            yield Row("serve, one token", ours, "s", "the same request over adb alone", theirs)
