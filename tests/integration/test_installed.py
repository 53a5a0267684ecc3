"""Workbench as users get it: installed outside the checkout, and in a real terminal."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.rig import wait_until

CHECKOUT = Path(__file__).parents[2]


def tracked(*folders):
    listing = subprocess.run(["git", "ls-files", "-z", *folders], cwd=CHECKOUT, capture_output=True, text=True)
    return set(listing.stdout.split("\0")) - {""}


@pytest.mark.skipif(not (shutil.which("uv") and (CHECKOUT / ".git").exists()), reason="needs uv and a git checkout")
def test_a_wheel_holds_every_file_and_runs(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in tracked("workbench", "screens", "assets", "pyproject.toml", "README.md"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, source / name)
    subprocess.run(
        ["uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", site, source],
        check=True,
    )

    installed = {path.relative_to(site / "workbench").as_posix() for path in site.glob("workbench/**/*")}
    assert {name.removeprefix("workbench/") for name in tracked("workbench", "screens", "assets")} <= installed
    assert not (site / "screens").exists()

    words = ["--simulate", "run", "phone", "-p", "What is the capital of France?", "--json"]
    done = subprocess.run([sys.executable, "-m", "workbench", *words], cwd=site, capture_output=True, check=True)
    assert "Paris" in json.loads(done.stdout)["text"]


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_quitting_mid_answer_restores_the_terminal_and_leaves_nothing(rig, llama_package, smol_model, tmp_path):
    board = rig("linux-board", mounts=(llama_package, smol_model))

    def tmux(*words):
        return subprocess.run(["tmux", "-S", tmp_path / "tmux", *words], capture_output=True, text=True).stdout

    def sees(text):
        wait_until(lambda: text in tmux("capture-pane", "-p"), 200)

    present = [sys.executable, "-m", "workbench", "present"]
    present += ["--runtime", f"device:{llama_package}", "--model", f"device:{smol_model}"]
    script = f'before=$(stty -g); {shlex.join(present)} --threads 1; echo "exit $?"; '
    script += '[ "$before" = "$(stty -g)" ] && echo restored; read line'
    tmux("-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script)
    try:
        sees("loaded and ready")
        tmux("send-keys", "3")
        sees("road trip.")
        tmux("send-keys", "q")
        sees("restored")
        assert tmux("capture-pane", "-p").split() == ["exit", "0", "restored"]
        wait_until(lambda: not board.processes())
    finally:
        tmux("kill-server")
