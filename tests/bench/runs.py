"""Made-up runs, for tests of what is done with them."""

from dataclasses import replace
from pathlib import Path

from tests.planning.plans import plan_of
from workbench.inventory.facts import Fact, Facts
from workbench.runtimes.events import Outcome, Shares
from workbench.setups.setup import Backend, Setup


def outcome(decode=20.0, *, device="Phone", model="llama-1b", backend="cpu", threads=4, args=(), **details):
    setup = Setup(runtime=Path(), model=Path(f"{model}.gguf"), threads=threads, args=args, prompts=("a secret",))
    plan = replace(plan_of({}), setup=setup, backend=Backend(backend), facts=Facts(model=Fact(device, "test")))
    usual = {"simulated": False, "prefill_tps": 100.0, "build": "9222", "placement": Shares(cpu=1.0)}
    return Outcome(plan=plan, decode_tps=decode, text="a secret", command="run -p 'a secret'", **usual | details)
