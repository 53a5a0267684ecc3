"""The catalogue's patterns: regular expressions with placeholders, each found by a literal anchor."""

import re

_PATH = r"""[^\s"'`\\,;:=()\[\]<>?]"""
_PLACEHOLDERS = {
    "library": rf"(?<!{_PATH})(?P<library>{_PATH}+\.(?:so(?:\.\d+)*|dll))",
    "skel": rf"(?<!{_PATH})(?P<library>{_PATH}*(?:skel|ggml-htp)[\w.-]*\.so)",
}
_WORD = r"""[^\s"'\\,;()]+"""
# Quotes get lost, curled or escaped on their way into a bug report.
_QUOTE = r"""(?:\\*[\x22'`“”‘’]|&quot;)?"""
_TEXT = r"(?:[\w :,=/<>-]|\\\W)"
_CHOICE = rf"\(\?:(?:{_TEXT}|\|)+\)"
_REPEAT = r"(?:[?*+]|\{[\d,]+\})\??"
_ATOM_AND_REPEAT = re.compile(rf"({_TEXT}+(?!{_REPEAT})|{_CHOICE}|\\.|\[(?:\\.|[^\]])+\]|\{{[a-z]+\}}|.)({_REPEAT})?")
_LITERAL = re.compile(rf'{_TEXT}+|[^.^$"()|]')
_RARE_ENOUGH = 14


def regex(pattern: str) -> re.Pattern[str]:
    """Compile a pattern, with its placeholders and quotes written out."""
    expanded = re.sub(
        r"\{([a-z]+)\}",
        lambda name: _PLACEHOLDERS.get(name[1], f"(?P<{name[1]}>{_WORD})"),
        pattern.replace('"', _QUOTE),
    )
    return re.compile(expanded, re.IGNORECASE)


def anchors(pattern: str) -> list[str]:
    """The longest pieces of plain text of which every match holds one. Lines with none are never tried."""
    atoms = _ATOM_AND_REPEAT.findall(pattern)
    plain = _longest_run(atoms, spell_out_choices=False)
    return plain if len(plain[0]) >= _RARE_ENOUGH else _longest_run(atoms, spell_out_choices=True)


def _longest_run(atoms: list[tuple[str, str]], spell_out_choices: bool) -> list[str]:
    runs, depth = [[""]], 0
    for atom, repeat in atoms:
        depth += (atom == "(") - (atom == ")")
        if atom == "|" and not depth:
            raise ValueError("List top-level alternatives as separate patterns")
        if not depth and not repeat and _LITERAL.fullmatch(atom):
            runs[-1] = [text + atom.replace("\\", "") for text in runs[-1]]
        elif not depth and repeat in ("", "?") and spell_out_choices and atom.startswith("(?:"):
            choices = atom[3:-1].replace("\\", "").split("|") + ([""] if repeat else [])
            runs.append([text + choice for text in runs[-1] for choice in choices])
        else:
            runs.append([""])
    return max(runs, key=lambda run: min(_RARE_ENOUGH * 2, *map(len, run)))
