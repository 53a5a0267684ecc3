"""The checklist through real adb."""

import json

from tests.screens.drive import SMALL, using
from workbench.simulator.kit import make_kit


def steps(result):
    return {step["key"]: step for step in json.loads(result.stdout)["steps"]}


def test_the_sa8295_faults_show_and_nothing_is_written(rig, cli, tmp_path):
    board, kit = rig("sa8295"), make_kit(tmp_path)
    parts = ("--runtime", kit / "powerserve-arm32", "--model", kit / "models/practice-8G3", "--libs", kit.sdk)
    result = cli("bringup", *parts, "--json")
    failed = [key for key, step in steps(result).items() if step["state"] == "failed"]
    assert (result.exit_code, failed) == (1, ["libcxx", "build", "model"])
    assert not list(board.tmp(0).iterdir())


def test_a_board_with_no_npu_reaches_real_first_tokens(rig, cli, llama_package, smol_model):
    rig("linux-board")
    result = cli("bringup", "--runtime", llama_package, "--model", smol_model, "--fix", "--json")
    (answer,) = steps(result)["tokens"]["details"]
    assert result.exit_code == 0
    assert "Paris" in answer and "tokens a second" in answer
    assert json.loads(cli("bringup", "--json").stdout)["current"] is None


def test_what_the_device_hides_is_not_ticked(rig, cli, tmp_path):
    rig("sm8635")
    assert steps(cli("bringup", "--libs", make_kit(tmp_path).sdk, "--json"))["libcxx"]["state"] == "unchecked"


async def test_the_probe_runs_only_when_the_user_asks_for_it(rig):
    rig("sa8295")
    async with using(SMALL, simulate=False) as user:
        await user.press("5")
        await user.sees("Choose a route")
        await user.press("enter", "down", "enter")
        await user.sees("Step 3: QNN SDK")
        assert not user.app.state.chosen
        await user.press("up")
        await user.sees("Ask the NPU itself")
        await user.press("enter")
        await user.until(lambda: user.app.state.chosen == {user.app.serial})
