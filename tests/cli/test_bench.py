import json
import shutil

from workbench.bench import history
from workbench.session import Session
from workbench.simulator.kit import practice_setups


def test_a_simulated_device_has_no_speeds(cli):
    result = json.loads(cli("--simulate", "bench", "phone", "-r", 2, "--json").stdout)
    assert (result["simulated"], result["decode_tps"], result["bandwidth"]) == (True, None, None)
    assert [run["decode_tps"] for run in result["runs"]] == [None, None]
    assert "SIMULATED" in cli("--simulate", "bench", "phone", "-r", 1).stdout
    assert not history.path().exists()


def test_tuning_a_simulated_device_rejects_but_saves_nothing(cli):
    result = cli("--simulate", "bench", "headset", "--tune")
    assert (result.exit_code, "✗ Vulkan" in result.stdout, "SIMULATED" in result.stdout) == (0, True, True)
    assert not Session(simulate=True).setups.path.exists()


def test_a_setup_that_cannot_run_fails_with_its_findings(cli):
    for flags in ((), ("--tune", "--backend", "npu")):
        result = cli("--simulate", "bench", "sa8295-first-try", "--json", *flags)
        assert result.exit_code == 1
        assert json.loads(result.stdout)["findings"][0]["severity"] == "error"


def test_tuning_flags_does_not_stage_over_a_saved_setup_of_the_models_name(cli, tmp_path):
    phone = practice_setups()["phone"]
    model = shutil.copy(phone.model, tmp_path / "phone.gguf")
    on_phone = ("--simulate", "-s", "simulated-phone")
    cli(*on_phone, "bench", "--runtime", phone.runtime, "--model", model, "--backend", "cpu", "--tune", "-r", 1)
    staged = json.loads(cli(*on_phone, "clean", "--json").stdout)["items"]
    assert [item["name"] for item in staged if item["kind"] == "setup"] == ["phone-2"]
