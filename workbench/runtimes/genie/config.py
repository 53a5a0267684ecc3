"""Genie's JSON config: reading it as strictly as Genie does, and checking its keys.

The rules were found by giving changed configs to the libGenie.so of QAIRT 2.51, and the tests do that again.
"""

import difflib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from workbench.artifacts.kinds import Problem, Version
from workbench.findings import Severity

MOST_BYTES = 1_000_000
MOST_DEPTH = 32
MOST_FAULTS = 20
"""Of one file's keys."""
HTP = "QnnHtp"

Json = dict[str, Any]
_STRING_OR_PLACEHOLDER = re.compile(r'"(?:[^"\\]|\\.)*+"?|(<[^<>"\\\n]{1,40}>)', re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Fault(Problem):
    """Something that is wrong with one of a bundle's files. `what` is a whole statement."""

    cause: str = "genie-config"
    severity: Severity = Severity.ERROR
    correction: str | None = None
    """What Workbench can change in the staged copy to cure it."""
    since_sdk: int = 0
    """The N of the oldest QAIRT 2.N that is known to refuse it. With an older one, it is only a warning."""

    def __str__(self) -> str:
        return f"{self.file}: {self.what}"


def parse(text: str) -> tuple[Json, list[str]]:
    """Read a JSON object. Raises ValueError, with words for the user.

    A placeholder without quotes, such as <TODO>, is read as a string. Those that were met are returned too.
    """
    placeholders: list[str] = []

    def quoted(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        placeholders.append(match[1])
        return json.dumps(match[1])

    def refuse(written: str) -> NoReturn:
        raise ValueError(f"{written[:20]} is not a number that JSON allows")

    try:
        value = json.loads(
            _STRING_OR_PLACEHOLDER.sub(quoted, text),
            parse_constant=refuse,
            parse_int=lambda written: int(written) if len(written) < 300 else refuse(written),
            parse_float=lambda written: float(written) if math.isfinite(float(written)) else refuse(written),
        )
        if any(depth > MOST_DEPTH for depth, _ in walk(value)):
            raise RecursionError
        json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON at line {error.lineno}: {error.msg.removesuffix(' at')}") from error
    except RecursionError as error:
        raise ValueError(f"it is nested more than {MOST_DEPTH} deep") from error
    except UnicodeError as error:
        raise ValueError("it has a \\u escape that is no character") from error
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value, placeholders


def encode(document: Json) -> bytes:
    return f"{json.dumps(document, indent=2, ensure_ascii=False)}\n".encode()


def walk(document: object) -> Iterator[tuple[int, object]]:
    """Every value in a document, with its depth."""
    pending = [(0, document)]
    while pending:
        depth, value = pending.pop()
        yield depth, value
        inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        pending += [(depth + 1, each) for each in inside]


def section(document: object, *keys: str) -> Json:
    """The object under these keys, or an empty one if there is none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


@dataclass(frozen=True)
class _Value:
    """The values that one key takes."""

    name: str
    has_type: Callable[[Any], bool]
    in_range: Callable[[Any], bool] = lambda _: True
    """Older releases let much of this pass."""


@dataclass(frozen=True)
class _Object:
    required: Mapping[str, "_Value | _Object"]
    optional: Mapping[str, "_Value | _Object"] = field(default_factory=dict)
    unchecked: str = ""
    """Other keys that Genie knows, whose values are left to it."""


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _is_whole(value: object) -> bool:
    return isinstance(value, int) and -(2**63) <= value < 2**64


def _is_32_bit(value: object) -> bool:
    return isinstance(value, int) and -(2**31) <= value < 2**31


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _one_of(*names: str) -> _Value:
    return _Value(f"one of {', '.join(names)}", lambda value: isinstance(value, str), lambda value: value in names)


_VERSION = _Value("1", _is_number, lambda value: _is_whole(value) and value == 1)
_TEXT = _Value("text in quotes", lambda value: isinstance(value, str))
_TEXTS = _Value("a list of texts", _is_texts)
_SWITCH = _Value("true or false", lambda value: isinstance(value, bool))
_NUMBER = _Value("a number", _is_number)
_WHOLE = _Value("a whole number of up to 32 bits", _is_number, _is_32_bit)
_COUNT = _Value("a whole number, 0 or more", _is_number, lambda value: _is_whole(value) and value >= 0)
_TOKENS = _Value(
    "a token's number, or a list of them",
    lambda value: _is_number(value) or (isinstance(value, list) and all(map(_is_number, value))),
    lambda value: bool(value) and all(map(_is_32_bit, value)) if isinstance(value, list) else _is_32_bit(value),
)

_SAMPLER = _Object(
    {"version": _VERSION},
    {
        "seed": _WHOLE,
        "temp": _Value("a number, 0 or more", _is_number, lambda value: value >= 0),
        "top-k": _COUNT,
        "top-p": _Value("a number from 0 to 1", _is_number, lambda value: 0 <= value <= 1),
        "greedy": _SWITCH,
    },
    "type callback-name token-penalty",
)
_HTP = _Object(
    {"version": _VERSION, "spill-fill-bufsize": _COUNT, "mmap-budget": _COUNT}
    | {"use-mmap": _SWITCH, "poll": _SWITCH, "cpu-mask": _TEXT},
    {
        "kv-dim": _WHOLE,
        "pos-id-dim": _Value("a whole number", _is_number, _is_whole),
        "rope-theta": _NUMBER,
        "kv-update-method": _TEXT,
    }
    | {"batch-size": _COUNT, "data-alignment-size": _COUNT}
    | dict.fromkeys(("allow-async-init", "enable-graph-switching", "weight-shared-lora"), _SWITCH),
    "shared-engine skip-lora-validation graph-switching-lora-policy",
)
_ROPE_SCALING = _Object(
    {},
    {"rope-type": _one_of("default", "llama3", "longrope", "linear", "proportional", "qwen2vl-mrope", "qwen3vl-mrope")}
    | dict.fromkeys(("factor", "low-freq-factor", "high-freq-factor", "original-max-position-embeddings"), _NUMBER),
    "short-factor long-factor mrope-section",
)
_MODEL = _Object(
    {
        "version": _VERSION,
        "type": _one_of("binary"),
        "binary": _Object({"version": _VERSION, "ctx-bins": _TEXTS}, unchecked="lora"),
    },
    {
        "positional-encoding": _Object(
            {},
            {"type": _one_of("rope", "absolute", "alibi"), "rope-dim": _WHOLE, "rope-theta": _NUMBER}
            | {"rope-scaling": _ROPE_SCALING},
        )
    },
)
_BACKEND = _Object(
    {"version": _VERSION, "type": _one_of(HTP), HTP: _HTP},
    {"extensions": _Value("a file's name", lambda value: isinstance(value, str) or _is_texts(value))},
)
_DIALOG = _Object(
    {
        "version": _VERSION,
        "type": _one_of("basic", "ssd-q1", "lade", "spd", "multistream", "eaglet", "kv-share"),
        "context": _Object(
            {"version": _VERSION, "size": _COUNT, "n-vocab": _COUNT, "bos-token": _WHOLE, "eos-token": _TOKENS},
            dict.fromkeys(("eot-token", "pad-token", "img-token"), _WHOLE) | {"n-embd": _COUNT},
            "draft-n-vocab grammar",
        ),
        "tokenizer": _Object({"version": _VERSION, "path": _TEXT}),
        "engine": _Object(
            {"version": _VERSION, "n-threads": _COUNT, "backend": _BACKEND, "model": _MODEL},
            unchecked="role longcontext cache-groups",
        ),
    },
    {"sampler": _SAMPLER, "max-num-tokens": _COUNT, "stop-sequence": _TEXTS},
    "embedding accumulator-size callback-type debug ssd-q1 lade spd multistream eaglet kv-share",
)
_USUAL_VALUES = {"version": 1, "n-threads": 3, "spill-fill-bufsize": 0, "mmap-budget": 0, "use-mmap": True}
_USUAL_VALUES |= {"poll": True}
"""What AI Hub's export writes for required keys that do not depend on the model."""
_STRICT_SDK = 51


def has_several_engines(config: Json) -> bool:
    """Whether it is for a kind of dialog that runs two models, whose keys Workbench does not know."""
    dialog = section(config, "dialog")
    return dialog.get("type") in ("spd", "eaglet", "kv-share") and isinstance(dialog.get("engine"), list)


def takes_token_limit(config: Json, sdk: Version | None) -> bool:
    """Whether max-num-tokens may be set. Genie refuses a key that it does not know, and 2.40 was seen to know it."""
    return "max-num-tokens" in section(config, "dialog") or (sdk or ()) >= (2, 40)


def backend_of(config: Json) -> str:
    name = section(config, "dialog", "engine", "backend").get("type")
    return name if name in ("QnnGpu", "QnnGenAiTransformer") else HTP


def check_keys(config: Json, file: str) -> Iterator[Fault]:
    """Find the keys and values that Genie refuses. Where the right one is clear, `config` is corrected in place."""
    if has_several_engines(config) or backend_of(config) != HTP:
        return
    yield from _check_object(config, _Object({"dialog": _DIALOG}), file, "")
    htp, model = section(config, "dialog", "engine", "backend", HTP), section(config, "dialog", "engine", "model")
    if "positional-encoding" in model and (twice := [key for key in ("pos-id-dim", "rope-theta") if key in htp]):
        keeps = "rope-dim" in section(model, "positional-encoding")
        for key in twice if keeps else ():
            del htp[key]
        yield Fault(
            file,
            f"positions are set twice: in positional-encoding, and by {' and '.join(twice)}",
            "Keep one of the two.",
            correction="positional-encoding alone is kept" if keeps else None,
        )


def _check_object(value: Json, rule: _Object, file: str, path: str) -> Iterator[Fault]:
    rules = {**rule.required, **rule.optional}
    known = [*rules, *rule.unchecked.split()]
    for key in [key for key in value if key not in known][:MOST_FAULTS]:
        unused = [name for name in known if name not in value]
        plain = {name.lower(): name for name in unused}
        if near := difflib.get_close_matches(key.lower().replace("_", "-")[:80], plain, 1, 0.85):
            value[meant := plain[near[0]]] = value.pop(key)
            what = f"Genie refuses the key {path}{key[:80]}"
            yield Fault(file, what, f"Write {meant}.", correction=f"it is renamed {meant}")
        else:
            what = f"{path}{key[:80]} is no key that Workbench knows, and Genie refuses any that it does not"
            yield Fault(file, what, "Remove it, unless it is for a newer Genie.", severity=Severity.WARNING)
    for key, wanted in rules.items():
        if key not in value:
            if key in rule.required:
                yield _lacking(value, key, file, path)
        elif isinstance(wanted, _Object):
            if isinstance(value[key], dict):
                yield from _check_object(value[key], wanted, file, f"{path}{key}.")
            else:
                yield Fault(file, f"{path}{key} is not an object", "Restore it from the bundle's original config.")
        elif not (typed := wanted.has_type(value[key])) or not wanted.in_range(value[key]):
            what = f"{path}{key} is {json.dumps(value[key])[:60]}, and must be {wanted.name}"
            yield Fault(file, what, "Correct it.", since_sdk=_STRICT_SDK if typed else 0)


def _lacking(value: Json, key: str, file: str, path: str) -> Fault:
    what = f"it lacks {path}{key}, which Genie requires"
    if key not in _USUAL_VALUES:
        return Fault(file, what, "Restore it from the bundle's original config.")
    value[key] = _USUAL_VALUES[key]
    usual = f'"{key}": {json.dumps(value[key])}'
    return Fault(file, what, f"Add {usual}.", correction=f"{usual} is added")
