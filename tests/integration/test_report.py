import json
from hashlib import sha256

import pytest

from tests.diagnosis.logs import CASCADE
from tests.report.test_document import keep, run
from workbench.simulator.kit import make_kit

LOGCAT = (
    "11-02 09:14:03.120  4242  4250 E powerserve-run: Error 0x80000406: remote_handle_open_domain: dynamic loading "
    "failed for file:///libQnnHtpV68Skel.so on domain 3 (dlerror signature verify start failed for libQnnHtpV68Skel.so)"
    " unit RIGSERIAL8295, chip 1357924680 = 0x50f04948\n"
)


@pytest.fixture
def setup(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    kit = make_kit(tmp_path / "kit")
    runtime, model = kit / "powerserve-sa8295", kit / "models/practice-8295"
    return ["--runtime", runtime, "--model", model, "--libs", kit.sdk, "--libs", kit.hexagon_tools]


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_a_report_has_every_part_and_nothing_private(rig, cli, setup, tmp_path, name):
    board = rig("sa8295")
    board.logcat().write_text(LOGCAT)
    assert cli("stage", *setup).exit_code == 0
    keep(run(31.5, device="SA8295P board", soc="SA8295P", model="practice-8295"), run(99.9))
    private = [board.serials[0], "RIGSERIAL8295", "1357924680", "50f04948", str(tmp_path), "my secret plan"]
    words = ["report", "-o", tmp_path / name, *setup]

    assert cli(*words, "--", "--system-prompt", "my secret plan").exit_code == 0
    text = (tmp_path / name).read_text("utf-8")
    for part in ("SA8295P", "v68", "PowerServe", "qnn_libs/libQnnHtpV68Skel.so", "pd-signature", "31.5"):
        assert part in text
    assert sha256(next(board.tmp().rglob("libQnnHtpV68Skel.so")).read_bytes()).hexdigest()[:12] in text
    assert not [each for each in [*private, "99.9", "Simulated"] if each in text]

    assert cli(*words, "--private", "--", "--system-prompt", "my secret plan").exit_code == 0
    text = (tmp_path / name).read_text("utf-8").replace("\\", "")
    assert [each for each in private if each not in text] == []


def test_a_bare_board_without_logcat_still_gets_a_report(rig, cli):
    rig("linux-board")
    result = cli("report")
    assert result.exit_code == 0
    assert "llama.cpp CPU" in result.stdout
    assert "Staged" not in result.stdout


def test_a_check_of_the_device_decides_what_the_log_cannot(rig, cli, setup):
    board = rig("sa8295")
    assert cli("stage", *setup).exit_code == 0
    (folder,) = (board.tmp() / "workbench/setups").iterdir()
    for libcxx in folder.rglob("libc++.so.1"):
        libcxx.unlink()
    on_device = f"/data/local/tmp/workbench/setups/{folder.name}"
    (finding,) = json.loads(cli("diagnose", "-", "--json", "--on-device", on_device, stdin=CASCADE).stdout)["findings"]
    assert finding["cause"] == "dsp-dependency-missing"
    assert any("0x80000406" in line for line in finding["consequences"])
