import base64
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import command_line as module
from workbench.command_line import command_line
from workbench.device.adb.wording import AdbWording

SCRIPTS = st.text("ab /'\"$`\\!%&|;#@,(模“", min_size=1, max_size=12)


def test_a_usual_command_has_only_the_quotes_that_every_shell_knows():
    line = AdbWording("R5CX").shell("cd /data/local/tmp && chmod +x 'a b'")
    assert line == "adb -s R5CX shell \"cd /data/local/tmp && chmod +x 'a b'\""


@given(st.lists(SCRIPTS, min_size=1, max_size=3))
def test_sh_gives_the_words_back(words):
    printed = subprocess.check_output(["sh", "-c", command_line("printf", "%s\\n", *words)], text=True)
    assert printed.splitlines() == words


@given(SCRIPTS)
def test_on_windows_nothing_is_left_for_cmd_or_powershell_to_act_on(script):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "on_windows", lambda: True)
        line = AdbWording("R5CX").shell(script).removeprefix("adb -s R5CX shell ")
    found = re.fullmatch(r'"([^"$`%“]*[^"$`%“\\])"|(\w[\w/@]*|/[\w/@]*)', line)
    carried = found[1] or found[2]
    encoded = re.fullmatch(r"echo (\S+) \| base64 -d \| sh", carried)
    assert (base64.b64decode(encoded[1]).decode() if encoded else carried) == script
