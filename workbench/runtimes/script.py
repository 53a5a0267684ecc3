"""run.sh: the launch, left on the device for use without Workbench."""

from dataclasses import replace
from shlex import quote

from workbench.device.protocol import Command
from workbench.device.requests import Write
from workbench.staging.plan import Plan

_TEMPLATE = """\
#!{shell}
# Written by Workbench, and replaced at each staging. Usage: run.sh [PROMPT] [RUNTIME_ARGS...]
{prompt}
# If memory runs out, the model should die before the system's services do.
echo 1000 2>/dev/null >/proc/$$/oom_score_adj
cd {folder} || exit
exec {command} "$@"
"""
_PROMPT = """\
case $1 in
  -*) ;;
  *) prompt=${1:-What is the capital of France?}; [ $# -gt 0 ] && shift; set -- -p "$prompt" "$@" ;;
esac"""


def run_script(plan: Plan, command: Command) -> Write:
    shell = "/bin/sh" if plan.facts.os.value == "linux" else "/system/bin/sh"
    text = _TEMPLATE.format(shell=shell, prompt=_PROMPT, folder=quote(plan.folder), command=replace(command, cwd=None))
    return Write(f"{plan.folder}/run.sh", text.encode(errors="surrogateescape"), executable=True)
