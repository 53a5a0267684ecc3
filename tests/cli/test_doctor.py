import json

import pytest


@pytest.mark.parametrize("name", ["sa8295", "phone", "phone-powerserve", "headset"])
def test_the_working_practice_setups_pass_and_are_labelled(name, cli):
    result = cli("--simulate", "doctor", name)
    assert result.exit_code == 0
    assert "(SIMULATED)" in result.stdout.splitlines()[0]
    assert result.stdout.splitlines()[-1].startswith("✓ Nothing was found")


def test_a_newcomers_faults_are_all_shown_with_their_remedies(cli):
    result = cli("--simulate", "doctor", "sa8295-first-try")
    assert result.exit_code == 1
    for words in ("[wrong-abi]", "[dsp-dependency-missing]", "[context-binary-incompatible]", "→ Use the model"):
        assert words in result.stdout
    assert result.stdout.splitlines()[-1] == "✗ It will not load: 3 errors, 1 warning"


def test_json_has_each_findings_keys(cli):
    record = json.loads(cli("--simulate", "doctor", "sa8295-first-try", "--json").stdout)
    assert (record["simulated"], len(record["findings"])) == (True, 4)
    assert all({"cause", "severity", "title", "evidence", "fix"} <= each.keys() for each in record["findings"])


@pytest.mark.parametrize("words", [(), ("phone", "--on-device", "/data/local/tmp/x")])
def test_it_takes_a_setup_or_a_folder(words, cli):
    assert cli("--simulate", "doctor", *words).exit_code == 2
