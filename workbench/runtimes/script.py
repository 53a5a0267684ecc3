"""run.sh: the launch, left on the device for use without Workbench."""

from dataclasses import replace
from shlex import quote

from workbench.device.requests import Write
from workbench.runtimes.launcher import Launcher
from workbench.staging.plan import Plan

_TEMPLATE = """\
#!{shell}
# Written by Workbench, and replaced at each staging. {usage}
# If memory runs out, the model should die before the system's services do.
echo 1000 2>/dev/null >/proc/$$/oom_score_adj
cd {folder} || exit
exec {command} "$@"
"""
_SERVER_PORT = 8080
_SERVING = "Usage: run.sh [RUNTIME_ARGS...], which starts the server."
_PROMPTING = """\
Usage: run.sh [PROMPT] [RUNTIME_ARGS...]
case $1 in
  -*) ;;
  *) prompt=${1:-What is the capital of France?}; [ $# -gt 0 ] && shift; set -- -p "$prompt" "$@" ;;
esac"""


def run_script(plan: Plan, launcher: Launcher) -> Write | None:
    usage, command = _PROMPTING, launcher.one_shot(None)
    if not command:
        if not launcher.can_serve(plan):
            return None
        usage, command = _SERVING, launcher.server(_SERVER_PORT)
    shell = "/bin/sh" if plan.facts.os.value == "linux" else "/system/bin/sh"
    text = _TEMPLATE.format(shell=shell, usage=usage, folder=quote(plan.folder), command=replace(command, cwd=None))
    return Write(f"{plan.folder}/run.sh", text.encode(errors="surrogateescape"), executable=True)
