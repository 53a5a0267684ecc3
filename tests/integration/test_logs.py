import json
import subprocess
import sys

import pytest

from tests.rig.profiles import PROFILES, ROOT
from tests.rig.rig import wait_until
from workbench.diagnosis.live import LiveLog
from workbench.logs import capture, farf
from workbench.logs.capture import State
from workbench.logs.formats import NOTICE

# Android's own logcat obeys a time, and names its buffers in a place of its choosing.
OBEDIENT_LOGCAT = r"""#!/system/bin/sh
echo "--------- beginning of main"
case $3 in
  -d) exec cat /rig/logcat.txt;;
  -t) case $4 in *.*) exec sed -n "/^$4/,\$p" /rig/logcat.txt;; *) exec tail -n $4 /rig/logcat.txt;; esac;;
esac
exec tail -n +1 -f /rig/logcat.txt
"""
JOURNALCTL = r"""#!/system/bin/sh
case "$*" in *--follow*) exec tail -n +1 -f /rig/logcat.txt;; esac
exec cat /rig/logcat.txt
"""


def with_program(profile, name, script):
    return PROFILES[profile].plus(files={f"/system/bin/{name}": script})


@pytest.fixture(params=["ignores times", "obeys times", "journal"])
def bench(request, rig):
    return rig(
        {
            "ignores times": "sa8295",
            "obeys times": with_program("sa8295", "logcat", OBEDIENT_LOGCAT),
            "journal": with_program("linux-board", "journalctl", JOURNALCTL),
        }[request.param]
    )


@pytest.fixture
def live():
    log = LiveLog()
    yield log
    log.close()


def entries(start, end, day="03-14"):
    """Ten to a millisecond, so that a time alone cannot say where to resume."""
    return [f"{day} 09:26:53.{n // 10:03}   812   815 I QnnDsp  : line {n}" for n in range(start, end)]


def log(bench, lines, number=0):
    with bench.logcat(number).open("a") as file:
        file.writelines(f"{line}\n" for line in lines)


def held(live):
    return b"".join(block.read() for block in live.current.store.blocks()).decode().splitlines()


def wait_for(live, line):
    wait_until(lambda: held(live)[-1:] == [line])


def interrupt(bench, live, meanwhile):
    bench.unplug()
    wait_until(lambda: live.state is State.WAITING)
    meanwhile()
    bench.plug()
    wait_until(lambda: live.state is State.FOLLOWING)


def test_since_gives_one_run_and_nothing_older(bench):
    (device,) = bench.devices
    log(bench, entries(0, 505))
    mark = capture.mark(device)
    assert capture.since(device, mark) == b""
    log(bench, entries(505, 520))
    assert capture.since(device, mark).decode().splitlines() == entries(505, 520)


def test_a_run_that_repeats_the_last_one_word_for_word_is_seen(rig):
    bench = rig("sa8295")
    log(bench, ["no skel", "no skel"])
    mark = capture.mark(bench.devices[0])
    log(bench, ["no skel", "no skel"])
    assert capture.since(bench.devices[0], mark) == b"no skel\nno skel\n"


def test_a_pulled_cable_loses_and_repeats_nothing(bench, live):
    before, during, after = [*entries(0, 3005), "same"], ["same", *entries(3005, 3010)], ["same", "end"]
    log(bench, before)
    live.follow(bench.devices[0])
    wait_for(live, "same")
    interrupt(bench, live, lambda: log(bench, during))
    log(bench, after)
    wait_for(live, "end")

    lines = held(live)
    notice = lines.pop(len(before))
    assert notice.startswith(NOTICE)
    assert "no lines were lost" in notice
    assert lines == before + during + after


@pytest.mark.parametrize(
    ("kept", "new", "verdict"),
    [
        ([], entries(0, 5, day="01-01"), "may be missing"),
        (entries(2990, 3000), entries(3000, 3005), "may be missing"),
        (entries(500, 3000), entries(3000, 3005), "no lines were lost"),
    ],
    ids=["a reboot sets the clock back", "most of the buffer was dropped", "old lines were dropped"],
)
def test_a_device_that_dropped_lines_is_picked_up_again(rig, live, kept, new, verdict):
    bench = rig("sa8295")
    log(bench, entries(0, 3000))
    live.follow(bench.devices[0])
    wait_for(live, entries(0, 3000)[-1])
    interrupt(bench, live, lambda: bench.logcat().write_text("".join(f"{line}\n" for line in kept + new)))
    log(bench, ["end"])
    wait_for(live, "end")

    lines = held(live)
    assert verdict in lines.pop(3000)
    assert lines == [*entries(0, 3000), *new, "end"]


def test_each_device_keeps_its_own_lines_and_no_reader_is_left(rig, live):
    bench = rig("sa8295", "sm8750")
    for number, line in ((0, "first"), (1, "other"), (0, "second")):
        log(bench, [line], number)
        live.follow(bench.devices[number])
        wait_for(live, line)
    assert [line for line in held(live) if not line.startswith(NOTICE)] == ["first", "second"]
    live.close()
    wait_until(lambda: not bench.processes(0) and not bench.processes(1))


def test_a_board_without_a_log_says_so_and_still_takes_a_runs_output(rig, live, cli):
    (device,) = rig("linux-board").devices
    assert capture.since(device, capture.mark(device)) == b""
    live.follow(device)
    wait_until(lambda: live.state is State.NO_LOG)
    live.add_output("loaded")
    assert held(live)[0].endswith("run     : loaded")
    result = cli("logs")
    assert result.exit_code == 1
    assert "has no logcat" in result.stderr


def test_dsp_logging_is_a_file_on_the_search_path(rig):
    bench = rig("sa8295")
    files = farf.paths(f"{ROOT}/setups/a/dsp", [f"{ROOT}/setups/a/bin/llama-cli"])
    file = bench.tmp() / "workbench/setups/a/dsp/llama-cli.farf"
    assert farf.toggle(bench.devices[0], files)
    assert file.read_bytes() == b"0x1f001f\n"
    assert not farf.toggle(bench.devices[0], files)
    assert not file.exists()


def test_the_command_prints_each_line_as_it_comes(rig):
    bench = rig("sa8295")
    argv = [sys.executable, "-c", "from workbench.cli.main import main; main()", "logs", "--json"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env=bench.environment) as process:
        try:
            for number, line in enumerate(entries(0, 2)):
                log(bench, ["03-14 09:26:53.000   1   1 I netd    : noise", line])
                assert json.loads(process.stdout.readline())["message"] == f"line {number}"
        finally:
            process.terminate()
    wait_until(lambda: not bench.processes())


def test_dump_prints_and_exits(rig, cli):
    log(rig("sa8295"), [*entries(0, 2), "noise"])
    assert cli("logs", "--dump").stdout.splitlines() == entries(0, 2)
    assert cli("logs", "--dump", "--all").stdout.splitlines() == [*entries(0, 2), "noise"]
