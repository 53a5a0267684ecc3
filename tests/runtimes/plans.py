"""Plans made by hand, and stand-in runtimes written as shell scripts."""

from pathlib import Path

from tests.rig.profiles import ROOT
from workbench.inventory.facts import Fact, Facts
from workbench.job import Job
from workbench.planning.plan import Placement, Plan
from workbench.running.stage import StagedSetup
from workbench.runtimes.helptext import FlagProbe
from workbench.runtimes.llamacpp import LLAMA_CPP
from workbench.setups.setup import Backend, Setup
from workbench.staging.transfer import apply

FOLDER = f"{ROOT}/setups/test"

HELP = """\
-h,    --help, --usage                  print usage and exit
-t,    --threads N                      number of CPU threads
-C,    --cpu-mask M                     CPU affinity mask. Complements cpu-range
--cpu-strict <0|1>                      use strict CPU placement (default: 0)
-c,    --ctx-size N                     size of the prompt context
-n,    --predict, --n-predict N         number of tokens to predict
-ub,   --ubatch-size N                  physical maximum batch size
-fa,   --flash-attn [on|off|auto]       set Flash Attention use
-bf,   --binary-file FNAME              binary file containing the prompt
-e,    --escape, --no-escape            whether to process escapes sequences
--mmap, --no-mmap                       whether to memory-map model
-dev,  --device <dev1,dev2,..>          comma-separated list of devices to use for offloading
                                        use --list-devices to see a list of available devices
-ngl,  --gpu-layers, --n-gpu-layers N   max. number of layers to store in VRAM
-fit,  --fit [on|off]                   whether to adjust unset arguments to fit in device memory
-lv,   --verbosity, --log-verbosity N   Set the verbosity threshold. Values:
                                         - 3: info
                                         - 4: debug
--log-prefix, --no-log-prefix           Enable prefix in log messages
--temp, --temperature N                 temperature
--display-prompt, --no-display-prompt   whether to print prompt at generation
-cnv,  --conversation, -no-cnv, --no-conversation
                                        whether to run in conversation mode
-st,   --single-turn                    run conversation for a single turn only
"""

PRELUDE = f"""\
#!/bin/sh
if [ "$1" = --help ]; then
  echo asked >>{ROOT}/asked
  echo '{HELP}'
  exit
fi
for word; do [ "$previous" = -bf ] && prompt=$word; previous=$word; done
loaded() {{
  echo "load_tensors: ${{1:-CPU}} model buffer size = 100.00 MiB" >&2
  echo "generate: n_ctx = 4096, n_batch = 2048" >&2
}}
"""


def make_plan(backend=Backend.CPU, *, setup=None, facts=None, **fields):
    defaults = {
        "runtime": LLAMA_CPP,
        "programs": {"llama-completion": f"{FOLDER}/bin/llama-completion"},
        "model": f"{FOLDER}/models/m.gguf",
    }
    return Plan(
        setup=Setup(**{"runtime": Path("/runtime"), "model": Path("/m.gguf"), "backend": backend} | (setup or {})),
        facts=Facts(**{name: Fact(value, "test") for name, value in (facts or {}).items()}),
        backend=backend,
        folder=FOLDER,
        **defaults | fields,
    )


def scripted(device, script, backend=Backend.CPU, **fields):
    """Stage a llama-completion that runs this script. It has $prompt, a file, and `loaded [BUFFER]`."""
    program = Placement(f"{FOLDER}/bin/llama-completion", (PRELUDE + script).encode(), executable=True)
    plan = make_plan(backend, files=(program,), **fields)
    staged = apply(device, plan, Job())
    return StagedSetup(plan, staged, LLAMA_CPP.launcher(plan, FlagProbe(device, plan, Job())))
