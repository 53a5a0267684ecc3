"""Chooses the part of a fix that depends on the setting and the runtime, from assets/advice.toml."""

import tomllib
from collections.abc import Mapping
from functools import cache

from workbench.diagnosis.context import RUNTIMES, Setting
from workbench.storage import asset

_MOST_GUESSES = 3
_NOT_SHOWN = "The log does not show where this ran. The likeliest place is first."


@cache
def topics() -> dict[str, dict[str, str]]:
    """For each cause or topic: the advice for each setting, likeliest first, and for each runtime."""
    return tomllib.loads(asset("advice.toml").read_text("utf-8"))


def advice(topic: str, setting: Setting | None, runtime: str | None) -> list[str]:
    """The sentences that apply. With no setting known, those of the likeliest settings, and they say so."""
    texts = topics().get(topic, {})
    by_setting = _by_setting(texts)
    if setting is Setting.AUTOMOTIVE and setting not in by_setting:
        setting = Setting.SHELL  # A guest is Android, reached through adb.
    if setting:
        chosen = [_sentence(setting.phrase, by_setting[setting])] if setting in by_setting else []
    elif len(by_setting) == 1:
        chosen = [_sentence(f"if this ran {each.phrase}", text) for each, text in by_setting.items()]
    else:
        likeliest = [_sentence(each.phrase, text) for each, text in by_setting.items()][:_MOST_GUESSES]
        chosen = [_NOT_SHOWN, *likeliest] if likeliest else []
    return [_sentence(f"with {runtime}", texts[runtime]), *chosen] if runtime in texts else chosen


def all_advice(topic: str) -> list[str]:
    """The sentences for every setting and runtime."""
    texts = topics().get(topic, {})
    return [_sentence(f"with {key}" if key in RUNTIMES else Setting(key).phrase, text) for key, text in texts.items()]


def _by_setting(texts: Mapping[str, str]) -> dict[Setting, str]:
    return {Setting(key): text for key, text in texts.items() if key not in RUNTIMES}


def _sentence(condition: str, text: str) -> str:
    return f"{condition[0].upper()}{condition[1:]}: {text}"
