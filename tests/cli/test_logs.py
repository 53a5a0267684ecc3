import gzip
import json

import pytest

AT = "03-14 09:26:53.589   812   815"
FASTRPC = f"{AT} E ./my-app: vendor/qcom/proprietary/adsprpc/src/fastrpc_apps_user.c:750: Error 0x27"
NOISE = f"{AT} E netd    : no route"
KNOWN_TO_A_RULE = "/system/bin/sh: ./main: can't execute: Permission denied"
LOG = f"{FASTRPC}\n{NOISE}\n{KNOWN_TO_A_RULE}\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], [FASTRPC, KNOWN_TO_A_RULE]),
        (["--all"], [FASTRPC, NOISE, KNOWN_TO_A_RULE]),
        (["tag:netd"], [NOISE]),
        (["-message:route", "level:error"], [FASTRPC]),
        (["is:npu -tag:my-app"], [KNOWN_TO_A_RULE]),
    ],
)
def test_a_query_replaces_the_default_view(cli, words, expected):
    assert cli("logs", "-f", "-", *words, stdin=LOG).stdout.splitlines() == expected


def test_json_is_one_object_a_line(cli, tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(LOG.encode("utf-16")))
    _, noise, bare = map(json.loads, cli("logs", "-af", tmp_path / "log.gz", "--json").stdout.splitlines())
    assert noise == {
        "time": "03-14 09:26:53.589",
        "pid": 812,
        "tid": 815,
        "level": "E",
        "tag": "netd",
        "package": None,
        "message": "no route",
        "line": NOISE,
        "notice": False,
        "simulated": False,
    }
    assert (bare["message"], bare["tag"], bare["level"]) == (KNOWN_TO_A_RULE, None, None)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_escape_codes_do_not_reach_the_terminal(cli, flags):
    output = cli("logs", "-af", "-", *flags, stdin="a\x1b]0;title\x07b\x9b2J\x1bc\n").stdout
    assert output
    assert not set(output) & set("\x1b\x07\x9b")


def test_an_empty_default_view_says_how_to_see_more(cli):
    assert "--all" in cli("logs", "-f", "-", stdin=NOISE).stderr


@pytest.mark.parametrize("words", [["level:loud"], ["-f", "absent.log"]])
def test_bad_input_exits_2(cli, words):
    assert cli("logs", *words).exit_code == 2


def test_a_simulated_log_says_so(cli):
    flags = ["logs", "--dump", "--all", "--simulate", "-s", "simulated-sa8295"]
    assert "simulated device" in cli(*flags).stdout.splitlines()[0]
    assert json.loads(cli(*flags, "--json").stdout.splitlines()[0])["simulated"]
