"""Ends a program of ours when the device is about to run out of memory.

Android's low-memory killer chooses only among apps, so it would close all of those and spare the model.
The guard runs on the device, where it keeps working however slow the link has become.
"""

MESSAGE = "Workbench ended this program because the device was running out of memory"

# It acts when less than 1/32 of the memory, and less than 384 MB, is available twice in a row. `$$` is the shell that
# goes on to become the program.
SCRIPT = f"""\
( (low=0; while sleep 0.5; do
total=0 free=
while read -r name kb _; do
  case $name in MemTotal:) total=$kb;; MemAvailable:) free=$kb; break;; esac
done </proc/meminfo
[ -n "$free" ] || exit
if [ $free -lt $((total / 32)) ] && [ $free -lt 375000 ]; then low=$((low + 1)); else low=0; fi
[ $low -lt 2 ] || {{ echo "{MESSAGE} ($((free / 977)) MB left)" >&4; kill -s KILL $$; exit; }}
done) 4>&2 >/dev/null 2>&1 & ); """
"""Starts the guard in the background. The same shell must then `exec` the program."""
