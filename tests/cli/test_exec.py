import json
from pathlib import Path

import pytest

from tests.planning.plans import on_device, write
from tests.rig.rig import wait_until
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


@pytest.fixture
def script(tmp_path):
    def make(text, name="script"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        return tmp_path / name

    return make


def test_all_of_a_long_output_arrives_with_its_lines_whole(cli, rig, script):
    rig("sm8750")
    program = script("seq 30000; head -c 200000 /dev/zero | tr '\\0' x; echo; printf '\\037end'")
    expected = "".join(f"{number}\n" for number in range(1, 30001)) + "x" * 200_000 + "\n\x1fend"
    result = json.loads(cli("exec", program, "--json").stdout)
    assert (result["output"] == expected, result["output_cut"]) == (True, 0)
    assert (cli("exec", program).stdout == expected.replace("\x1f", "") + "\n") is True


def test_daemons_outlive_it_until_their_folder_is_cleaned(cli, rig, script):
    bench = rig("sm8750")
    server = script(
        "setsid sh -c ': >a; exec sleep 777' &\nnohup sh -c ': >b; exec sleep 778' >/dev/null 2>&1 &\nsleep 779 &\n"
        "until [ -e a -a -e b ]; do :; done; echo started; exit 3"
    )
    result = json.loads(cli("exec", server, "--json").stdout)
    assert (result["output"], result["exit_code"]) == ("started\n", 3)
    assert cli("exec", script("echo hello", "client")).exit_code == 0
    wait_until(lambda: sorted(bench.processes()) == ["sleep 777", "sleep 778"])
    assert len(result["left_running"]) >= 2
    cli("clean", Path(result["folder"]).name)
    wait_until(lambda: not bench.processes())


def test_verbose_shows_the_command_and_the_devices_log(cli):
    done = cli("--simulate", "-s", "simulated-phone", "exec", practice_kit() / "fastrpc-sample/conv3x3", "--verbose")
    assert "$ cd " in done.stderr and "adsprpc" in done.stderr


def test_what_the_arguments_name_is_staged_and_what_it_writes_stays(cli, rig, script, tmp_path):
    bench, model = rig("sm8750"), write(tmp_path / "far/m.gguf", 300_000)
    write(Path("bundle/part1.bin"), 7)
    size = Path("bundle/config.json").write_text('{"ctx-bins": ["part1.bin"], "gone": "absent.bin"}')
    program = script('wc -c <"$1"; wc -c <"${2#--config=}"; wc -c <part1.bin; mkdir -p out; echo >>out/model1.so')
    for _ in range(2):
        result = json.loads(cli("exec", program, "--json", "--", model, "--config=bundle/config.json").stdout)
        assert result["output"].split() == ["300000", str(size), "7"]
    assert on_device(bench, f"{result['folder']}/out/model1.so").read_text() == "\n\n"


def test_an_input_that_it_wrote_over_is_set_aside_and_named(cli, rig, script):
    bench, program = rig("sm8750"), script('echo result >"$1"')
    write(Path("q4.gguf"), 300_000)
    for _ in range(2):
        findings = json.loads(cli("exec", program, "--json", "--", "q4.gguf").stdout)["findings"]
    (moved,) = next(finding["evidence"] for finding in findings if finding["cause"] == "set-aside")
    assert on_device(bench, moved.removeprefix("now ")).read_text() == "result\n"


def test_libraries_that_the_arguments_name_are_staged(cli, rig, script):
    bench, arguments = rig("sm8750"), ("--backend", "libQnnHtp.so", "-o", "libnew.so")
    done = cli("exec", script(""), "--libs", practice_kit().sdk, "--force", "--json", "--", *arguments)
    staged = {path.name for path in on_device(bench, json.loads(done.stdout)["folder"]).rglob("*.so")}
    assert staged >= {"libQnnHtp.so", "libQnnHtpV79Stub.so", "libQnnHtpV79Skel.so"}


def test_a_program_of_a_runtime_gets_what_run_stages(cli):
    (program,) = (practice_kit() / "llama.cpp").rglob("llama-completion")
    arguments = ("-m", practice_kit().gguf, "-p", "Hi", "--device", "HTP0")
    done = cli("--simulate", "-s", "simulated-phone", "exec", program, "--", *arguments)
    assert done.exit_code == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [(b"#!/bin/sh\r\necho\r\n", "CRLF"), (b"#! /bin/bash -e\necho\n", "/bin/bash, which the device lacks")],
)
def test_a_script_that_cannot_start_is_told_why(cli, rig, text, said):
    rig("sm8750")
    Path("script").write_bytes(text)
    done = cli("exec", "script")
    assert done.exit_code == 1 and said in done.stderr
