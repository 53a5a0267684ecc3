from pathlib import Path

import pytest

from tests.diagnosis.logs import CASCADE


@pytest.mark.parametrize(("name", "start"), [("r.HTML", "<!doctype html>"), ("r.md", "## Workbench report")])
def test_the_extension_chooses_the_format(cli, tmp_path, name, start):
    result = cli("--simulate", "report", "sa8295-first-try", "-o", tmp_path / name)
    assert (result.exit_code, result.stdout) == (0, "")
    text = (tmp_path / name).read_text("utf-8")
    assert text.startswith(start)
    assert "dsp-dependency-missing" in text


def test_an_unknown_extension_writes_nothing(cli, tmp_path):
    assert cli("--simulate", "report", "sa8295", "-o", tmp_path / "r.pdf").exit_code == 2
    assert not (tmp_path / "r.pdf").exists()


def test_a_saved_log_needs_no_device(rig, cli):
    rig()
    assert cli("report").exit_code == 3
    result = cli("report", "--log", "-", stdin=CASCADE)
    assert result.exit_code == 0
    assert "skel-load-failed" in result.stdout


@pytest.mark.parametrize("name", ["issue.md", "link.md"])
def test_a_report_never_replaces_its_log(cli, name):
    Path("issue.md").write_text("my notes")
    Path("link.md").symlink_to("issue.md")
    result = cli("report", "--log", "issue.md", "-o", name)
    assert result.exit_code == 2 and "would replace" in result.stderr
    assert Path("issue.md").read_text() == "my notes"
