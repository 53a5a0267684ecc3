"""Made-up runs, for tests of what is done with them."""

from dataclasses import replace
from pathlib import Path

import msgspec

from tests.planning.plans import plan_of
from workbench.bench.records import summarise
from workbench.inventory.facts import Fact, Facts
from workbench.runtimes.events import Outcome, Shares
from workbench.setups.setup import Backend, Setup
from workbench.staging.transfer import Staged


def outcome(decode=20.0, *, device="Phone", model="llama-1b", backend="cpu", threads=4, args=(), lib="a", **details):
    """One generation. `lib` stands for the contents of its library."""
    setup = Setup(runtime=Path(), model=Path(f"{model}.gguf"), threads=threads, args=args, prompts=("a secret",))
    plan = replace(plan_of({}), setup=setup, backend=Backend(backend), facts=Facts(model=Fact(device, "test")))
    usual = {
        "simulated": False,
        "prefill_tps": 100.0,
        "build": "9222",
        "placement": Shares(cpu=1.0),
        "prompt_tokens": 141,
        "generated_tokens": 128,
        "staged": Staged(hashes={"lib/libggml.so": lib * 64, "models/model.gguf": model}),
    }
    return Outcome(plan=plan, decode_tps=decode, text="a secret", command="run -p 'a secret'", **usual | details)


def bench(speed=20.0, *, label=None, batch=None, start_temperature=None, noise=(1, 1.01, 0.99, 1.02, 0.98), **details):
    """The record of a bench whose runs vary a little around a speed."""
    run = summarise([outcome(speed * factor, **details) for factor in noise], "bench")
    return msgspec.structs.replace(run, label=label, batch=batch, start_temperature=start_temperature)
