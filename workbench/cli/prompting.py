"""Reads prompts from a terminal, with editing, recall and several lines. They are not saved anywhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from prompt_toolkit import PromptSession
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output


@contextmanager
def typing_ahead() -> Iterator[None]:
    """Keys that are pressed during an answer wait for the next prompt, and do not show in the middle of the answer."""
    if sys.platform == "win32":  # Its console does this anyway.
        yield
    else:
        import termios

        before, during = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
        during[0] &= ~termios.ICRNL
        during[3] &= ~(termios.ECHO | termios.ICANON)
        termios.tcsetattr(sys.stdin, termios.TCSANOW, during)
        try:
            yield
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def typed_prompts() -> Iterator[str]:
    """Yield each prompt that is not blank, until Ctrl+D. Ctrl+C clears the line, or leaves if it is empty."""
    keys = KeyBindings()

    @keys.add("c-j")
    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    @keys.add("c-c")
    def clear_or_leave(event: KeyPressEvent) -> None:
        if event.current_buffer.text:
            event.current_buffer.reset()
        else:
            event.app.exit(exception=EOFError)

    session: PromptSession[str] = PromptSession(
        [("bold ansiblue", "> ")], key_bindings=keys, prompt_continuation="  ", output=create_output(sys.stderr)
    )
    while True:
        print(file=sys.stderr)
        try:
            typed = session.prompt().strip()
        except EOFError:
            return
        if typed:
            yield typed
