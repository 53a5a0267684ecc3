"""A runtime that Workbench has never heard of, with only what is required, on a real shell."""

import json
from dataclasses import dataclass

import pytest

from tests.runtimes.serving import serving, user
from workbench.artifacts.kinds import ModelFolder
from workbench.device.protocol import Command
from workbench.planning.builder import PlanBuilder
from workbench.planning.plan import Plan
from workbench.runtimes.base import Launcher, Speeds
from workbench.runtimes.registry import RUNTIMES
from workbench.runtimes.runtime import Runtime
from workbench.setups.setup import Backend, Setup

PARROT = """#!/bin/sh
echo "$(cat "$1/greeting") I heard $(grep -c Polly "$2") times."
echo "speed 12.5" >&2
"""


@dataclass(frozen=True, kw_only=True)
class Phrases(ModelFolder):
    kind = "phrases"
    noun = "phrase book"


class ParrotLauncher(Launcher):
    def one_shot(self, prompt):
        return Command((self.plan.programs["parrot"], self.plan.model, *([prompt.path] if prompt else [])))

    def speeds(self, log):
        (speed,) = (float(line.split()[1]) for line in log if line.startswith("speed"))
        return Speeds(prompt_tokens=9, generated_tokens=5, prefill_tps=100, decode_tps=speed)


class Parrot(Runtime):
    name = "Parrot"
    program_names = ("parrot",)
    model_kinds = ("phrases",)

    def read_model(self, folder):
        return Phrases(folder=folder, files=folder.files()) if "greeting" in folder.files() else None

    def find_programs(self, inputs):
        return {file.name: file for file in inputs.nearby_files if file.name in self.program_names}

    def lay_out(self, inputs):
        builder = PlanBuilder(inputs, inputs.target)
        program = builder.add("parrot", self.find_programs(inputs)["parrot"], executable=True)
        for path, file in inputs.model.files.items():
            builder.add(f"model/{path}", file)
        return Plan(
            setup=inputs.setup,
            facts=inputs.facts,
            runtime=self,
            backend=Backend.CPU,
            folder=builder.folder,
            files=builder.files,
            programs={"parrot": program},
            model=builder.path("model"),
            artifact=inputs.model,
        )

    def launcher(self, plan, flag_probe):
        return ParrotLauncher(plan, flag_probe)


@pytest.fixture
def parrot(tmp_path):
    for path, text in {"build/parrot": PARROT, "book/greeting": "Hello."}.items():
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(text)
    RUNTIMES.append(Parrot())
    yield Setup(runtime=tmp_path / "build", model=tmp_path / "book")
    RUNTIMES.pop()


def test_it_goes_through_every_command(cli, rig, parrot):
    board = rig("linux-board")
    setup = ["--runtime", parrot.runtime, "--model", parrot.model]
    assert "phrase book" in cli("inspect", parrot.model).stdout
    checked = json.loads(cli("doctor", *setup, "--json").stdout)
    assert (checked["runtime"], checked["findings"]) == ("Parrot", [])

    ran = json.loads(cli("run", *setup, "-p", "Polly", "--json").stdout)
    assert (ran["text"], ran["decode_tps"]) == ("Hello. I heard 1 times.", 12.5)
    assert "I heard 2 times." in cli("chat", *setup, stdin="Polly\nPolly again\n").stdout
    assert json.loads(cli("bench", *setup, "-r", 2, "--json").stdout)["decode_tps"] == 12.5
    with serving(board.devices[0], parrot) as (client, _):
        reply = client.chat.completions.create(model="any", messages=user("Polly"))
        assert (reply.choices[0].message.content, reply.usage.total_tokens) == ("Hello. I heard 1 times.", 14)
