"""Turns a conversation into the text that a model was trained on, for runtimes that apply no template themselves.

A template is Jinja code that came with the model. Jinja's sandbox keeps it from files and from Python, but not from
looping or allocating without end, so it runs in a process of its own, which is ended at a limit.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from workbench.artifacts.gguf import read_chat_template
from workbench.artifacts.source import Source
from workbench.errors import BadInput
from workbench.runtimes.events import Message
from workbench.text import sanitize, size

MOST_CPU_SECONDS = 5
MOST_MEMORY = 500_000_000
_POLL_SECONDS = 0.02
_RENDERER = Path(__file__).with_name("render_template.py")


@dataclass(frozen=True)
class ChatTemplate:
    """A Hugging Face chat template, with the text of the tokens that it may name."""

    jinja: str
    bos_token: str = ""
    """Empty where the runtime's tokenizer adds that token itself."""
    eos_token: str = ""

    @classmethod
    def of_gguf(cls, file: Source | None) -> "ChatTemplate | None":
        """The template in a GGUF file's header, if it has one."""
        found = read_chat_template(file) if file else None
        return cls(*found) if found else None

    def apply(self, messages: Sequence[Message]) -> str:
        """The text that asks the model for the next answer. Raises BadInput if the template fails."""
        turns = [{"role": message.role, "content": message.content} for message in messages]
        values = {"messages": turns, "bos_token": self.bos_token, "eos_token": self.eos_token}
        reply = _render(json.dumps({"template": self.jinja, "values": values}).encode())
        if "error" in reply:
            raise BadInput(
                f"The model's chat template failed: {sanitize(reply['error'][:200])}",
                "Format the prompt yourself, and give it to `workbench run --raw`.",
            )
        return reply["text"]


CHATML = ChatTemplate(
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant{{ '\\n' }}"
)


def _render(request: bytes) -> dict[str, str]:
    import psutil

    # -P keeps this package's modules from hiding the standard library's.
    command, pipe = [sys.executable, "-P", str(_RENDERER)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
        assert child.stdin
        try:
            with suppress(OSError):
                child.stdin.write(request + b"\n")
                child.stdin.flush()
            while True:
                with suppress(subprocess.TimeoutExpired):
                    output, _ = child.communicate(timeout=_POLL_SECONDS)
                    return dict(json.loads(output)) if child.returncode == 0 else {"error": "it crashed"}
                with suppress(psutil.Error):
                    # On Windows, a virtual environment's python.exe only starts the real one.
                    started = psutil.Process(child.pid)
                    worker = (started.children() or [started])[0] if sys.platform == "win32" else started
                    if worker.memory_info().rss > MOST_MEMORY:
                        return {"error": f"it needs more than {size(MOST_MEMORY)} of memory"}
                    if worker.cpu_times().user > MOST_CPU_SECONDS:
                        return {"error": f"it runs for more than {MOST_CPU_SECONDS} s"}
        finally:
            child.kill()
