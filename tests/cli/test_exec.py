import json

from workbench.simulator.kit import practice_kit


def practice(cli, *args):
    sample = practice_kit() / "fastrpc-sample/conv3x3"
    done = cli("--simulate", "-s", "simulated-phone", "exec", sample, "--json", "--", *args)
    return done.exit_code, json.loads(done.stdout)


def test_a_sample_that_works(cli):
    code, result = practice(cli)
    assert (code, result["exit_code"]) == (0, 0)
    assert result["output"] and all(finding["severity"] == "note" for finding in result["findings"])


def test_a_dsp_crash_is_found_in_logcat(cli):
    code, result = practice(cli, "--crash")
    assert (code, result["findings"][0]["cause"]) == (1, "dsp-crash")


def test_arguments_arrive_unchanged_on_real_adbd_with_dsp_logging_on(cli, rig, tmp_path):
    bench = rig("sm8750")
    (program := tmp_path / "probe").write_bytes(b"#!/bin/sh\nprintf '<%s>\\n' \"$@\"; exit 3\n")
    done = cli("exec", program, "--", "-x", "it's $(id) *", "")
    assert (done.exit_code, done.stdout) == (1, "<-x>\n<it's $(id) *>\n<>\n")
    assert "exit code 3" in done.stderr
    assert list(bench.tmp().glob("workbench/setups/*/dsp/probe.farf"))
