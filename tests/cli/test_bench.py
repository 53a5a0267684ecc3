import json

from workbench.bench import history
from workbench.session import Session


def test_a_simulated_device_has_no_speeds(cli):
    result = json.loads(cli("--simulate", "bench", "phone", "-r", 2, "--json").stdout)
    assert (result["simulated"], result["decode_tps"], result["bandwidth"]) == (True, None, None)
    assert [run["decode_tps"] for run in result["runs"]] == [None, None]
    assert "SIMULATED" in cli("--simulate", "bench", "phone", "-r", 1).stdout
    assert not history.path().exists()


def test_tuning_a_simulated_device_rejects_but_saves_nothing(cli):
    result = cli("--simulate", "bench", "headset", "--tune")
    assert (result.exit_code, "✗ Vulkan" in result.stdout, "SIMULATED" in result.stdout) == (0, True, True)
    assert not Session(simulate=True).setups_path.exists()


def test_a_setup_that_cannot_run_fails_with_its_findings(cli):
    for flags in ((), ("--tune", "--backend", "npu")):
        result = cli("--simulate", "bench", "sa8295-first-try", "--json", *flags)
        assert result.exit_code == 1
        assert json.loads(result.stdout)["findings"][0]["severity"] == "error"
