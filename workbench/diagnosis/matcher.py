"""Which rule, if any, a log line meets. One Hyperscan pass over the bytes finds the few lines worth reading."""

import html
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import hyperscan

from workbench.diagnosis import patterns, placement
from workbench.diagnosis.catalogue import Cause, Role, Rule, downstream, rules
from workbench.logs.formats import RUN_TAG, parse
from workbench.text import sanitize

# With no literal this short, Hyperscan strides over bytes, which on English text halves its speed.
_NEVER_IN_UTF8 = b"\xff\xfe\xfd"
_MARKDOWN = "> `*"
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[_\[\]<>*])")
_NAMES_A_RUNTIME = re.compile(
    r"qnn|htp|ggml|gguf|llama|\bllm|whisper|powerserve|genie|snpe|hexagon|[ac]dsprpc|executorch|torch|onnx"
    r"|tflite|tensorflow|litert|\bmnn|libmnn|ncnn|\bmlc|tvm|mediapipe|sherpa|paddle|libmace|opencl|libomp"
    r"|c\+\+_shared|/data/local/tmp|termux",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Match:
    cause: Cause | None
    role: Role
    rule: Rule
    pattern: str
    fields: Mapping[str, str]

    @cached_property
    def subject(self) -> str | None:
        """The file that the line is about. Lines about different files are different failures."""
        return self.fields.get("library")


@dataclass(frozen=True, eq=False)
class _Pattern:
    cause: Cause | None
    role: Role
    rule: Rule
    source: str
    position: int

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return patterns.regex(self.source)

    @cached_property
    def rank(self) -> tuple[int, int, int]:
        depth = len(downstream(self.cause.id)) if self.cause else 0
        return list(Role).index(self.role), -depth, self.position

    def excused(self, text: str, line: str) -> bool:
        """`line` is as it was logged, since Android Studio's columns are told apart by their padding."""
        if self.rule.unless and re.search(self.rule.unless, text, re.IGNORECASE):
            return True
        return self.rule.everyday and _from_a_bystander(sanitize(line).lstrip(_MARKDOWN))


class _Anchors:
    """Finds many literals at once, in any letter case."""

    def __init__(self, literals: list[str]) -> None:
        self._database = hyperscan.Database()
        self._database.compile(
            [*map(str.encode, literals), _NEVER_IN_UTF8], flags=hyperscan.HS_FLAG_CASELESS, literal=True
        )
        self._scratch_lock = threading.Lock()

    def find(self, data: bytes) -> list[tuple[int, int]]:
        """Each literal's index and where it ends, in order of position."""
        found: list[tuple[int, int]] = []
        with self._scratch_lock:
            self._database.scan(data, lambda index, _start, end, _flags, _context: found.append((index, end)))
        return found


class Matcher:
    def __init__(self) -> None:
        listed = [(cause, role, rule, source) for cause, role, rule in rules() for source in rule.match]
        by_anchor: dict[str, list[_Pattern]] = {text.lower(): [] for text in placement.LITERALS}
        for position, entry in enumerate(listed):
            pattern = _Pattern(*entry, position)
            for text in patterns.anchors(pattern.source):
                by_anchor.setdefault(patterns.without_common_ending(text.lower()), []).append(pattern)
        self._patterns = list(by_anchor.values())
        self._anchors = _Anchors(list(by_anchor))

    def candidates(self, chunk: bytes) -> list[int]:
        """Offsets that lie in the lines which may meet a rule."""
        return [end - 1 for _, end in self._anchors.find(chunk)]

    def match(self, line: str) -> Match | None:
        """Of the rules that match, the strongest role wins, then the deepest cause, then the first listed."""
        text = tidy(line)
        if f" {RUN_TAG} : " in text and (record := parse(text)).tag == RUN_TAG:
            text = line = record.message
        possible = {pattern for index, _ in self._anchors.find(text.encode()) for pattern in self._patterns[index]}
        for pattern in sorted(possible, key=lambda pattern: pattern.rank):
            if (found := pattern.regex.search(text)) and not pattern.excused(text, line):
                return Match(pattern.cause, pattern.role, pattern.rule, pattern.source, _fields(found))
        return None


def _fields(found: re.Match[str]) -> dict[str, str]:
    fields = {name: value for name, value in found.groupdict().items() if value}
    if "library" in fields:
        fields["library"] = fields["library"].rpartition("/")[2]
    return fields


def _from_a_bystander(line: str) -> bool:
    """Logged by something that neither runs models nor died of it."""
    record = parse(line)
    died = record.level == "F" or record.tag == "AndroidRuntime"
    return bool(record.tag) and not died and not _NAMES_A_RUNTIME.search(line)


def tidy(line: str) -> str:
    """Without colour codes, padding, a line ending, or the Markdown and HTML that quote it."""
    line = _MARKDOWN_ESCAPE.sub("", html.unescape(line))
    return " ".join((line if line.isprintable() else sanitize(line)).split()).lstrip(_MARKDOWN).rstrip("`*")


@cache
def matcher() -> Matcher:
    return Matcher()
