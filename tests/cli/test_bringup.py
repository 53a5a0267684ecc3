import json

from workbench.simulator.kit import practice_kit


def states(result):
    return {step["key"]: step["state"] for step in json.loads(result.stdout)["steps"]}


def test_the_practice_board_starts_with_a_newcomers_faults(cli):
    result = cli("--simulate", "bringup")
    assert result.exit_code == 1
    assert "(SIMULATED)" in result.stdout
    assert "✗ 4 Hexagon libc++" in result.stdout
    assert "· 7 Staging           Waits for step 4" in result.stdout
    assert "With --fix: Take libraries from" in result.stdout


def test_fix_goes_all_the_way_and_is_remembered(cli):
    assert cli("--simulate", "bringup", "sa8295-first-try", "--fix").exit_code == 0
    later = cli("--simulate", "bringup", "--json")
    assert set(states(later).values()) == {"done"}
    assert json.loads(later.stdout)["setup"]["name"] == "practice-8295"
    assert (
        "Paris" in cli("--simulate", "-s", "simulated-sa8295", "run", "practice-8295", "-p", "Capital of France").stdout
    )
    assert cli("--simulate", "doctor", "sa8295-first-try").exit_code == 1


def test_a_part_of_a_setup_is_checked_as_far_as_it_goes(cli):
    kit = practice_kit()
    result = cli("--simulate", "bringup", "--libs", kit.sdk, "--libs", kit.hexagon_tools, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["current"], report["setup"]["runtime"]) == (0, "model", None)
    assert list(states(result).values())[:6] == ["done"] * 4 + ["not-needed", "to-do"]
    assert report["route"] == "genie-npu"


def test_the_pieces_can_be_given_one_at_a_time(cli):
    def setup_after(*flags):
        setup = json.loads(cli("--simulate", "bringup", "--json", *flags).stdout)["setup"]
        return len(setup["libs"]), bool(setup["runtime"]), bool(setup["model"])

    kit = practice_kit()
    assert setup_after("--libs", kit.sdk) == (1, False, False)
    assert setup_after("--runtime", kit / "powerserve-sa8295") == (1, True, False)
    assert setup_after("--libs", kit.hexagon_tools, "--model", kit / "models/practice-8295") == (2, True, True)
    assert setup_after() == (2, True, True)
    assert setup_after("--runtime", kit / "llama.cpp") == (2, True, False)
    assert setup_after("--start-over", "--libs", kit.sdk) == (1, False, False)


def test_fix_that_cannot_finish_says_so_by_its_exit_code(cli):
    result = cli("--simulate", "-s", "simulated-phone", "bringup", "--route", "powerserve", "--fix")
    assert result.exit_code == 1
    assert "Give the QAIRT SDK's folder with --libs" in result.stdout


def test_no_device_is_the_first_step(cli):
    result = cli("--simulate", "-s", "absent", "bringup", "--json")
    assert result.exit_code == 3
    assert list(states(result).values()) == ["failed"] + ["waiting"] * 8


def test_the_cpu_route_downloads_only_with_consent_and_reaches_tokens(cli):
    assert cli("--simulate", "bringup", "--route", "cpu", "--fix").exit_code == 2
    result = cli("--simulate", "bringup", "--fix", "--yes", "--json")
    assert (result.exit_code, json.loads(result.stdout)["route"]) == (0, "llama.cpp-cpu")
    assert states(result)["tokens"] == "done"


def test_the_genie_route_reaches_tokens(cli):
    assert "QNN SDK" in cli("--simulate", "bringup", "--route", "genie").stdout
    kit = practice_kit()
    result = cli(
        "--simulate", "bringup", "--libs", kit.sdk, "--model", kit / "models/practice-genie-8295", "--fix", "--json"
    )
    assert (result.exit_code, states(result)["tokens"]) == (0, "done")
