"""--all, and choosing a device by its chip, through real adbd."""

import json
import threading

from workbench.bench import recorded


def test_a_chip_picks_its_device_and_all_picks_every_one(rig, cli, llama_package, smol_model):
    serials = rig("sa8295", "sm8750").serials
    setup = ("--runtime", llama_package, "--model", smol_model, "--json")
    assert json.loads(cli("doctor", "-s", "sm8750", *setup).stdout)["serial"] == serials[1]
    assert {each["serial"] for each in json.loads(cli("doctor", "--all", *setup).stdout)} == set(serials)
    assert cli("doctor", "-s", "SM8850", *setup).exit_code == 3


def test_run_and_bench_use_every_device_at_once(rig, cli, llama_package, smol_model, monkeypatch):
    serials = rig("linux-board", "sm8750", mounts=(llama_package, smol_model)).serials
    setup = ("--runtime", f"device:{llama_package}", "--model", f"device:{smol_model}", "--threads", 1)
    short = ("--all", "--context", 256, "-n", 2, "-p", "Hi", "--json")

    def generate_once_all_have_started(*arguments):
        together.wait(60)
        return generate(*arguments)

    together, generate = threading.Barrier(2), recorded.generate
    monkeypatch.setattr(recorded, "generate", generate_once_all_have_started)
    # The build is for this computer's CPU, so the phone refuses it, and the board goes on.
    for result in (cli("run", *setup, *short), cli("bench", "-r", 1, *setup, *short)):
        worked = {each["serial"]: bool(each.get("prompt_tokens")) for each in json.loads(result.stdout)}
        assert (result.exit_code, worked) == (1, dict(zip(serials, (True, False), strict=True)))
