"""Finds a bundle's chat template. Genie applies none, and a model that gets a bare question rambles."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from workbench import storage, text
from workbench.artifacts.cache import remembered
from workbench.artifacts.source import Source
from workbench.runtimes.chat_template import ChatTemplate
from workbench.runtimes.events import Message

MOST_TOKENIZER_BYTES = 100_000_000
_MOST_SPECIAL_TOKENS = 4096


class Affixes(msgspec.Struct, frozen=True, kw_only=True):
    """A chat template as AI Hub writes it into metadata.json: the text before and after each role's turn."""

    global_prefix: str = ""
    system_prefix: str = ""
    system_suffix: str = ""
    user_prefix: str = ""
    user_suffix: str = ""
    assistant_prefix: str = ""
    assistant_suffix: str = ""
    default_system_prompt: str = ""

    def apply(self, messages: Sequence[Message]) -> str:
        around = {
            "system": (self.system_prefix, self.system_suffix),
            "assistant": (self.assistant_prefix, self.assistant_suffix),
        }
        if self.default_system_prompt and self.system_prefix and messages[0].role != "system":
            messages = [Message("system", self.default_system_prompt), *messages]
        turns = (each.content.join(around.get(each.role, (self.user_prefix, self.user_suffix))) for each in messages)
        return "".join([self.global_prefix, *turns, self.assistant_prefix])


@dataclass(frozen=True)
class Template:
    apply: Callable[[Sequence[Message]], str]
    origin: str
    """Where it was found, for people."""


@dataclass(frozen=True)
class Vocabulary:
    size: int
    special: tuple[str, ...]
    is_plain_utf8: bool


def _family(start: str, prefix: str, suffix: str, assistant: str = "assistant") -> Affixes:
    return Affixes(
        global_prefix=start,
        system_prefix=prefix.format("system"),
        user_prefix=prefix.format("user"),
        assistant_prefix=prefix.format(assistant),
        system_suffix=suffix,
        user_suffix=suffix,
        assistant_suffix=suffix,
    )


_FAMILIES = {
    "<|start_header_id|>": _family("<|begin_of_text|>", "<|start_header_id|>{}<|end_header_id|>\n\n", "<|eot_id|>"),
    "<|im_start|>": _family("", "<|im_start|>{}\n", "<|im_end|>\n"),
    "<|start_of_role|>": _family("", "<|start_of_role|>{}<|end_of_role|>", "<|end_of_text|>\n"),
    "<start_of_turn>": _family("<bos>", "<start_of_turn>{}\n", "<end_of_turn>\n", assistant="model"),
    "<|end|>": _family("", "<|{}|>\n", "<|end|>\n"),
    "[INST]": Affixes(global_prefix="<s>", user_prefix="[INST] ", user_suffix="[/INST]", assistant_suffix="</s>"),
}
"""Each family's template, by a special token that tells the family."""


class _GenieMetadata(msgspec.Struct):
    chat_template: Affixes


class _Metadata(msgspec.Struct):
    genie: _GenieMetadata


class _Token(msgspec.Struct):
    content: str
    id: int = 0


class _NamedTemplate(msgspec.Struct):
    name: str
    template: str


class _TokenizerConfig(msgspec.Struct):
    chat_template: str | list[_NamedTemplate] | None = None
    bos_token: str | _Token | None = None
    eos_token: str | _Token | None = None


class _TokenizerModel(msgspec.Struct):
    vocab: dict[str, int] | list[Any]


class _Tokenizer(msgspec.Struct):
    model: _TokenizerModel
    added_tokens: list[_Token] = []


def find_template(read: Callable[[str], str], special_tokens: frozenset[str]) -> Template | None:
    """The best template that a bundle offers. `read` gives the text of one of its files, or nothing."""
    with suppress(msgspec.DecodeError, RecursionError):
        affixes = msgspec.json.decode(read("metadata.json"), type=_Metadata).genie.chat_template
        if affixes.user_prefix:
            return Template(affixes.apply, "metadata.json")
    config = _TokenizerConfig()
    with suppress(msgspec.DecodeError, RecursionError):
        config = msgspec.json.decode(read("tokenizer_config.json"), type=_TokenizerConfig)
    jinja = config.chat_template
    if isinstance(jinja, list):
        jinja = next((each.template for each in jinja if each.name == "default"), None)
    origin = "tokenizer_config.json" if jinja else "chat_template.jinja"
    if jinja := jinja or read(origin):
        bos, eos = (each.content if isinstance(each, _Token) else each for each in (config.bos_token, config.eos_token))
        return Template(ChatTemplate(jinja, bos or "", eos or "").apply, origin)
    family = next((affixes for token, affixes in _FAMILIES.items() if token in special_tokens), None)
    return Template(family.apply, "a guess at the model's family, by its tokenizer") if family else None


def read_vocabulary(file: Source) -> Vocabulary:
    """What the checks need from a tokenizer.json. Raises ValueError if it is none, or OSError."""

    def read() -> Vocabulary:
        if file.size > MOST_TOKENIZER_BYTES:
            raise ValueError(f"it is over {text.size(MOST_TOKENIZER_BYTES)}")
        saved = file.head(file.size)
        is_plain = saved.lstrip().startswith(b"{") and b"\0" not in saved[:4]
        try:
            tokenizer = msgspec.json.decode(saved if is_plain else storage.decode(saved, "strict"), type=_Tokenizer)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(str(error)) from error
        vocab, added = tokenizer.model.vocab, tokenizer.added_tokens
        numbers = [*(vocab.values() if isinstance(vocab, dict) else [len(vocab) - 1]), *(each.id for each in added)]
        special = tuple(each.content for each in added[:_MOST_SPECIAL_TOKENS])
        return Vocabulary(max(numbers, default=-1) + 1, special, is_plain)

    return remembered("vocabulary", [file], Vocabulary, read)
