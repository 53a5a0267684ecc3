"""The process in which a chat template runs: a JSON request on stdin, a JSON reply on stdout."""

import json
import sys
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.ext import loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

_LONGEST_TEXT = 8_000_000


def render(template: str, values: dict[str, Any]) -> str:
    """Renders with the settings and helpers that Hugging Face's transformers gives a template."""

    def refuse(message: str) -> NoReturn:
        raise TemplateError(message)

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols])
    jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    helpers = {"raise_exception": refuse, "strftime_now": lambda form: datetime.now().strftime(form)}
    text = jinja.from_string(template, helpers).render(values, add_generation_prompt=True, tools=None)
    return text if len(text) <= _LONGEST_TEXT else refuse(f"it writes more than {_LONGEST_TEXT:,} characters")


if __name__ == "__main__":
    try:
        reply = {"text": render(**json.loads(sys.stdin.buffer.readline()))}
    except Exception as error:  # The template is foreign code, and may raise anything.
        reply = {"error": str(error) or type(error).__name__}
    print(json.dumps(reply))
