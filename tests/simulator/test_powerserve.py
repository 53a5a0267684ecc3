import http.client
import json

import pytest

from tests.simulator.by_hand import HOME, Shell
from workbench.simulator.builders import context_binary, elf

CXX = "hexagon-tools/8.4.03/Tools/target/hexagon/lib/v68/G0/pic"
SKEL_CASCADE = "DspTransport.openSession qnn_open failed, 0x80000406"
RUN = ("bin/powerserve-run", "-d", HOME, "-m", "model", "-n", "64", "-p", "What is the capital of France?")


@pytest.fixture
def board(kit):
    """An SA8295 with everything right."""
    shell = Shell("sa8295")
    shell.push(kit / "powerserve-sa8295/out", "bin")
    shell.push(kit.sdk / "lib/hexagon-v68/unsigned/libQnnHtpV68Skel.so", "qnn_libs")
    shell.push(kit.sdk / "lib/aarch64-android", "qnn_libs")
    shell.push(kit / CXX, "qnn_libs")
    shell.push(kit / "models/practice-8295", "model")
    shell.write("workspace.json", b"{}")
    return shell


def test_the_right_set_answers(board):
    ran = board.run(*RUN)
    assert ran.code == 0
    assert "France?The capital of France is Paris.[end of text]\n" in ran.stdout
    assert "decode speed (7 tokens)" in ran.stdout


def test_without_libcxx_only_logcat_names_it(board):
    board.remove("qnn_libs/libc++.so.1")
    ran = board.run(*RUN, pty=True)
    assert ran.code == 134
    assert ran.stdout.count("QnnDsp <E>") == 11
    assert "libc++.so.1" not in ran.stdout
    assert "cannot open libc++.so.1, errno 2" in ran.logcat


def test_on_a_pipe_the_abort_loses_qnns_lines(board):
    board.remove("qnn_libs/libc++.so.1")
    ran = board.run(*RUN)
    assert ran.stdout == ""
    assert "failed to create QNN device" in ran.stderr


@pytest.mark.parametrize("folder", ["qnn_libs", "qnn_libs/cdsp"])
def test_an_arm_namesake_hides_the_right_libcxx(board, kit, folder):
    board.push(kit / CXX, ".")
    board.push(kit / "decoys/arm64", folder)
    ran = board.run(*RUN, pty=True)
    assert SKEL_CASCADE in ran.stdout
    assert "wrong ELF class 2 expected 1 in ./libc++.so.1" in ran.logcat


@pytest.mark.parametrize(
    ("folder", "env", "code"),
    [
        (".", {}, 0),
        ("elsewhere", {"ADSP_LIBRARY_PATH": f"{HOME}/elsewhere"}, 134),
        ("elsewhere", {"LD_LIBRARY_PATH": f"{HOME}/elsewhere"}, 134),
        ("elsewhere", {"DSP_LIBRARY_PATH": f"{HOME}/qnn_libs;{HOME}/elsewhere"}, 0),
        ("elsewhere", {"DSP_LIBRARY_PATH": f"{HOME}/qnn_libs:{HOME}/elsewhere"}, 134),
        ("qnn_libs", {"DSP_LIBRARY_PATH": ""}, 134),
    ],
)
def test_the_dsp_searches_by_fastrpcs_rules(board, kit, folder, env, code):
    board.remove("qnn_libs/libc++.so.1")
    board.push(kit / CXX / "libc++.so.1", folder)
    assert board.run(*RUN, **env).code == code


def test_a_libcxx_without_the_skels_symbols_fails(board):
    board.write("qnn_libs/libc++.so.1", elf("v68", soname="libc++.so.1"))
    assert "undefined symbol PLT #12 _ZNSt3__15mutex4lockEv" in board.run(*RUN).logcat


@pytest.mark.parametrize(
    ("source", "folder", "message"),
    [
        ("models/practice-8G3", "model", "Fail to get context blob with err 30002"),
        ("models/practice-8295-qnn51", "model", "Using newer context binary on old SDK"),
        ("qairt/2.40.0.251030/lib/hexagon-v68/unsigned/libQnnHtpV68Skel.so", "qnn_libs", "Skel lib id mismatch"),
        ("qairt/2.40.0.251030/lib/aarch64-android/libQnnHtpV68Stub.so", "qnn_libs", "Stub lib id mismatch"),
        ("qairt/2.47.0.260601/lib/hexagon-v68/unsigned", "qnn_libs", 'System.so" is 32-bit instead of 64-bit'),
        ("powerserve-arm32/out", "bin", 'libQnnHtp.so" is 64-bit instead of 32-bit'),
        ("powerserve/out", "bin", "failed to set HTP power config"),
        ("powerserve-dummy/out", "bin", "failed to allocate RPC memory"),
    ],
)
def test_each_wrong_part_fails_in_its_own_words(board, kit, source, folder, message):
    board.push(kit / source, folder)
    ran = board.run(*RUN, pty=True)
    assert ran.code == 134
    assert message in ran.stdout


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (context_binary(vtcm_mb=16), "vtcm size with value 16777216 unsupported"),
        (context_binary()[:-1], "err 30010"),
        (b"version https://git-lfs", "err 30001"),
    ],
    ids=["vtcm", "cut short", "pointer"],
)
def test_a_context_binary_is_really_read(board, context, message):
    board.write("model/qnn/practice_0.bin", context)
    assert message in board.run(*RUN, pty=True).stdout


def test_only_a_qnn_build_offers_speculation(board, kit):
    assert "--use-spec" in board.run("bin/powerserve-run", "--help").stdout
    board.push(kit / "powerserve-cpu/out", "bin")
    assert board.run(*RUN, "--use-spec").code == 109


def test_the_server_chats_and_dies_of_temperature_zero(board):
    request = {"model": "model", "messages": [{"role": "user", "content": "The capital of France?"}]}
    with board.serving("bin/powerserve-server", "-d", HOME) as server:
        assert board.http("/health")[0] == 404
        assert board.http("/v1/chat/completions", request | {"model": "other"})[0] == 400
        reply = json.loads(board.http("/v1/chat/completions", request)[1])
        assert reply["choices"][0]["message"]["content"].endswith("Paris.[end of text]")
        with pytest.raises(http.client.RemoteDisconnected):
            board.http("/v1/chat/completions", request | {"temperature": 0})
        assert b"m_temperature > 0" in b"".join(output.data for output in server.output(10))
    assert server.exit_code == 134
