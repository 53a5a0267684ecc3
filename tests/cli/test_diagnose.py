import gzip
import json
import subprocess
import sys

import pytest

from tests.diagnosis.logs import CASCADE, NO_LIBCXX, NOISE, logcat
from workbench.logs.formats import SIMULATED

LOG = CASCADE + logcat(NO_LIBCXX)


def findings(result):
    return json.loads(result.stdout)["findings"]


@pytest.mark.parametrize(
    "data",
    [
        LOG.replace("\n", "\r\n").encode("utf-16"),
        LOG.encode("utf-8-sig"),
        gzip.compress(LOG.encode()),
        LOG.replace("failed", "\x1b[31mfailed\x1b[0m").encode(),
    ],
    ids=["utf-16", "bom", "gzip", "colour"],
)
def test_a_log_reads_the_same_however_it_was_saved(cli, tmp_path, data):
    (tmp_path / "log").write_bytes(data)
    result = cli("diagnose", "--json", tmp_path / "log")
    assert result.exit_code == 1
    assert findings(result) == findings(cli("diagnose", "--json", "-", stdin=LOG))


def test_one_file_explains_another(cli, tmp_path):
    (tmp_path / "logcat").write_text(NOISE * 5000 + logcat(NO_LIBCXX))
    (finding,) = findings(cli("diagnose", "--json", "-", tmp_path / "logcat", stdin=CASCADE))
    assert (finding["cause"], finding["severity"]) == ("dsp-dependency-missing", "error")
    assert all(finding[key] for key in ("title", "evidence", "fix"))


def test_consequences_are_folded_until_asked_for(cli):
    assert "platform config" not in cli("diagnose", "-", stdin=LOG).stdout
    assert "platform config" in cli("diagnose", "-v", "-", stdin=LOG).stdout


@pytest.mark.parametrize("log", ["", NOISE])
def test_nothing_found_is_no_failure(cli, log):
    result = cli("diagnose", "-", stdin=log)
    assert result.exit_code == 0
    assert "No known cause" in result.stdout


def test_a_simulated_log_is_labelled(cli):
    assert "simulated" in cli("diagnose", "-", stdin=SIMULATED + LOG.encode()).stdout


def test_a_saved_setup_decides(cli):
    result = cli("--simulate", "diagnose", "--json", "--setup", "sa8295-first-try", "-", stdin=CASCADE)
    assert [finding["cause"] for finding in findings(result)] == ["dsp-dependency-missing"]


def test_a_missing_file_is_bad_input(cli):
    result = cli("diagnose", "nowhere.log")
    assert result.exit_code == 2
    assert "nowhere.log" in result.stderr


@pytest.mark.parametrize("words", [["diagnose", "-"], ["explain", "1008"]])
def test_nothing_heavy_is_imported(words):
    code = "from workbench.cli.main import main; main()"
    argv = [sys.executable, "-X", "importtime", "-c", code, *words]
    imported = subprocess.run(argv, input=LOG, capture_output=True, encoding="utf-8").stderr
    assert "workbench.diagnosis.catalogue" in imported
    assert [name for name in ("textual", "adbutils", "elftools") if name in imported] == []


@pytest.mark.parametrize(
    ("log", "failed", "exit_code"), [("Aborted\n", True, 1), ("[BEGIN]: Paris[END]\n", False, 0), (NOISE, None, 0)]
)
def test_json_says_whether_it_failed(cli, log, failed, exit_code):
    result = cli("diagnose", "--json", "-", stdin=log)
    assert (json.loads(result.stdout)["failed"], result.exit_code) == (failed, exit_code)


def test_the_setting_can_be_given(cli):
    assert "In Termux" in cli("diagnose", "--setting", "termux", "-", stdin=CASCADE).stdout
