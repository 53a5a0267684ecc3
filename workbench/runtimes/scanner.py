"""Reading text that arrives in arbitrary pieces, without waiting longer than its meaning needs."""

import codecs
from collections.abc import Callable, Iterable, Iterator

from workbench.device.protocol import Output

_LONGEST_LINE = 64 * 1024


class Scanner:
    def __init__(self, pieces: Iterable[str]) -> None:
        self._pieces = iter(pieces)
        self._held = ""

    def until(self, *markers: str) -> Iterator[str]:
        """Yield the text before the first marker, which stays unread. What may begin one is held back."""
        while True:
            found = [at for marker in markers if (at := self._held.find(marker)) >= 0]
            if safe := min(found) if found else _start_of_partial(self._held, markers):
                yield self.take(safe)
            if found:
                return
            if not self._fill():
                if self._held:
                    yield self.take(len(self._held))
                return

    def peek(self, count: int = 1) -> str:
        """The next characters; fewer only at the end."""
        while len(self._held) < count and self._fill():
            pass
        return self._held[:count]

    def at(self, text: str) -> bool:
        """Whether this text is next. Waits only while it still could be."""
        while len(self._held) < len(text) and text.startswith(self._held) and self._fill():
            pass
        return self._held.startswith(text)

    def take(self, count: int) -> str:
        taken = self.peek(count)
        self._held = self._held[count:]
        return taken

    def skip(self, text: str) -> bool:
        return self.at(text) and bool(self.take(len(text)))

    def lines(self) -> Iterator[str]:
        while self.peek():
            line = ""
            for piece in self.until("\n"):
                line += piece
                if len(line) >= _LONGEST_LINE:
                    break
            self.skip("\n")
            yield line

    def _fill(self) -> bool:
        piece = next(self._pieces, None)
        self._held += piece or ""
        return piece is not None


def _start_of_partial(text: str, markers: tuple[str, ...]) -> int:
    longest = max(map(len, markers), default=0)
    for at in range(max(0, len(text) - longest + 1), len(text)):
        if any(marker.startswith(text[at:]) for marker in markers):
            return at
    return len(text)


def stdout_text(outputs: Iterable[Output], pty: bool, on_stderr: Callable[[str], None]) -> Iterator[str]:
    """Yield a process's stdout as the program wrote it, and pass each line of stderr to `on_stderr`."""
    pieces = _decoded(outputs, on_stderr)
    return _without_carriage_returns(pieces) if pty else pieces


def _decoded(outputs: Iterable[Output], on_stderr: Callable[[str], None]) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    unfinished = b""
    for output in outputs:
        if output.stream == "stdout":
            yield decoder.decode(output.data)
            continue
        *lines, unfinished = (unfinished + output.data).split(b"\n")
        if len(unfinished) >= _LONGEST_LINE:
            lines, unfinished = [*lines, unfinished], b""
        for line in lines:
            on_stderr(line.decode(errors="replace"))
    if unfinished:
        on_stderr(unfinished.decode(errors="replace"))
    # A character that is still incomplete here was cut by the token limit, and is left out.


def _without_carriage_returns(pieces: Iterable[str]) -> Iterator[str]:
    held = ""
    for piece in pieces:
        text = held + piece
        held = "\r" if text.endswith("\r") else ""
        yield text.removesuffix(held).replace("\r\n", "\n")
    yield held


def trimmed(pieces: Iterable[str]) -> Iterator[str]:
    """Yield the same pieces, without the white space at the very end."""
    held = ""
    for piece in pieces:
        if body := piece.rstrip():
            yield held + body
            held = ""
        held += piece[len(body) :]
