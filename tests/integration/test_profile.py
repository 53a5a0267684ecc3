"""What stays on the CPU, from real llama.cpp's scheduler on Mesa's software Vulkan."""

import json
from pathlib import Path

import pytest

_DRIVERS = Path("/usr/share/vulkan/icd.d")


def test_the_layers_that_were_not_offloaded_are_found_on_the_cpu(rig, cli, llama_package, smol_model):
    if not list(_DRIVERS.glob("lvp_*")):
        pytest.skip("needs Debian's mesa-vulkan-drivers")
    board = rig("linux-board", mounts=(llama_package, smol_model, _DRIVERS))
    setup = ("--runtime", f"device:{llama_package}", "--model", f"device:{smol_model}", "--backend", "vulkan")
    options = ("--env", "GGML_VK_VISIBLE_DEVICES=0", "--threads", 1, "--context", 256, "-p", "My merger plan", "-n", 3)
    # Of 30 layers and the output, the last layer and the output are offloaded.
    result = cli("profile", *setup, *options, "--save", "run.log", "--json", "--", "-ngl", 2, "--no-op-offload")
    assert result.exit_code == 0, result.stdout
    graphs = json.loads(result.stdout)["graphs"]
    for phase in ("prefill", "decode"):
        assert graphs[phase]["splits"]["Vulkan0"] == 1
        assert graphs[phase]["cpu_ops"][0] == {"op": "MUL_MAT", "count": 29 * 7, "layers": list(range(29))}
    assert graphs["prefill"]["copied_bytes"] > graphs["decode"]["copied_bytes"] > 0
    assert json.loads(cli("profile", "--log", "run.log", "--json").stdout)["graphs"] == graphs
    assert "merger" not in Path("run.log").read_text()
    assert "SCHED_DEBUG" not in next(board.tmp().rglob("run.sh")).read_text()
