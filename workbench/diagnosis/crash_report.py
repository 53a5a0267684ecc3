"""A DSP crash dump as a short report: where it faulted, the trace, and the likely reason."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from workbench.diagnosis.crash_dump import Dump, Frame
from workbench.findings import Finding

if TYPE_CHECKING:
    from workbench.diagnosis.symbols import Skel

_DEFAULT_STACK = 16 * 1024
_LARGEST_STACK = 8 * 1024 * 1024
_PAGE = 4096
_MORE_STACK = (
    "Move large buffers off the stack, or ask for a larger one before the first call: "
    "remote_session_control(FASTRPC_THREAD_PARAMS) takes up to 8 MiB."
)
_CHECK_POINTERS = "Check the pointers and sizes that this function is given, and that each buffer is still mapped."

# The low byte of the status register, as in QEMU's target/hexagon/cpu_bits.h.
_STACK_LIMIT = 0x27
_DATA_FAULTS = {
    0x20: "a misaligned load",
    0x21: "a misaligned store",
    0x22: "a read of an unreadable page",
    0x23: "a write to a read-only page",
    0x24: "a read of a protected page",
    0x25: "a write to a protected page",
    0x26: "a bad vector load or store",
    0x70: "a read of an unmapped address",
    0x71: "a write to an unmapped address",
}
_OTHER_FAULTS = {
    0x01: "a bus error",
    0x03: "an exception inside an exception",
    0x11: "a jump to a page that is not executable",
    0x12: "a jump to a protected page",
    0x15: "an invalid instruction",
    0x16: "an instruction for a coprocessor that is not enabled",
    0x18: "an instruction for a coprocessor that is not enabled",
    0x1A: "a privileged instruction",
    0x1B: "a privileged instruction",
    0x1D: "a register write conflict",
    0x1E: "a jump to a misaligned address",
    0x60: "a jump to an unmapped address",
    0x61: "a jump to an unmapped address",
}
# The low byte of the dump's error code, as in QuRT's qurt_except.h. Under these two, the next byte is the fault.
_HAS_A_FAULT = (0x01, 0x03)
_EXITS = {
    0x02: "a non-maskable interrupt",
    0x05: "a kernel assertion",
    0x06: "a bad trap",
    0x08: "a call to exit or abort",
    0x0A: "a jump to an unmapped address",
    0x0C: "a fatal exit",
    0x0E: "a floating-point exception",
    0x28: "a DMA error",
}


@dataclass(frozen=True)
class _Reason:
    what: str
    working: tuple[str, ...] = ()
    fix: str = ""


def describe(dump: Dump, general: Finding, skels: Sequence[Skel]) -> Finding:
    """The finding for one crash. `general` is what the catalogue says of any crash."""
    reason = _stack_overflow(dump) or _stated_fault(dump)
    skel = _skel_for(dump, skels)
    trace = [_frame_line(dump, frame, skel) for frame in _frames(dump)]
    advice = [
        reason.fix if reason else "",
        "" if skels else "For source lines, run `workbench diagnose` with `--skel FILE`.",
    ]
    lines = tuple(dump.lines.values())
    return replace(
        general,
        title=f"The DSP crashed{_place(dump, skel)}{f': {reason.what}' if reason else ''}",
        evidence=lines[:1] + tuple(line for line in lines[1:] if line.lower().startswith(("crashed", "fault", "bad"))),
        analysis=(*(reason.working if reason else ()), *_in_shell(dump), *trace, *_skel_trouble(dump, skels)),
        fix=" ".join(filter(None, advice)) or "Start from the first line of the trace.",
        lines=tuple(dump.lines),
        occurrences=dump.count,
    )


def _fault(dump: Dump) -> int | None:
    if code := dump.registers.get("error code"):
        return code >> 8 & 0xFF if code & 0xFF in _HAS_A_FAULT else None
    return dump.registers.get("ssr", 0) & 0xFF or None


def _stack_overflow(dump: Dump) -> _Reason | None:
    sp, fp, bad = (dump.registers.get(name) for name in ("sp", "fp", "bad va"))
    working = []
    beside_stack = bool(sp and bad and 0 <= sp - bad <= _PAGE)
    if sp and bad and beside_stack:
        working.append(f"Bad VA 0x{bad:08X} is SP - {sp - bad}: the fault came as the stack grew.")
    frame = fp - sp if sp and fp else 0
    large = _DEFAULT_STACK <= frame <= _LARGEST_STACK
    if large:
        working.append(
            f"FP - SP = 0x{fp:08X} - 0x{sp:08X} = {frame:,} bytes in one frame; "
            f"a FastRPC thread's whole stack is {_DEFAULT_STACK:,} by default."
        )
    if _fault(dump) == _STACK_LIMIT:
        return _Reason(
            "a stack overflow", ("The processor reports that the stack limit was passed.", *working), _MORE_STACK
        )
    inside_large_frame = large and sp and fp and bad and sp <= bad < fp
    if (beside_stack or inside_large_frame) and _fault(dump) in (None, 0x22, 0x23, 0x24, 0x25, 0x70, 0x71):
        return _Reason("probably a stack overflow", tuple(working), _MORE_STACK)
    return None


def _stated_fault(dump: Dump) -> _Reason | None:
    fault, bad = _fault(dump), dump.registers.get("bad va")
    code = dump.registers.get("error code", 0)
    source = f"Error code 0x{code:X}" if code else f"SSR 0x{dump.registers.get('ssr', 0):X}"
    if (fault in _DATA_FAULTS or (fault is None and "TLBMISS RW" in (dump.reason or ""))) and bad is not None:
        what = _DATA_FAULTS.get(fault or 0, "an access to an unmapped address")
        working = (f"{source} means {what}; the address was 0x{bad:X}.",) if fault else ()
        return _Reason("probably a null pointer" if bad < _PAGE else what, working, _CHECK_POINTERS)
    if stated := (_DATA_FAULTS | _OTHER_FAULTS).get(fault or 0) or _EXITS.get(code & 0xFF):
        fix = "Check that the skel was built for this chip's Hexagon version." if fault == 0x15 else ""
        return _Reason(stated, (f"{source} means {stated}.",), fix)
    return None


def _in_shell(dump: Dump) -> Iterator[str]:
    pc, shell = dump.registers.get("fault pc"), dump.shell
    if pc and shell and 0 <= pc - shell.start < shell.size:
        yield f"The fault itself is at {shell.name}+0x{pc - shell.start:X}, in system code that the skel called."


def _frames(dump: Dump) -> list[Frame]:
    """The trace. Without one, the two registers that hold code addresses stand in for it."""
    addresses = filter(None, map(dump.registers.get, ("fault pc", "lr")))
    shell = range(dump.shell.start, dump.shell.start + dump.shell.size) if dump.shell else range(0)
    return dump.frames or [Frame(address, "", 0, dump.library or "") for address in addresses if address not in shell]


def _offset(dump: Dump, frame: Frame) -> int | None:
    """The frame's offset into the crashed library, if it is in that library."""
    if dump.load_address is None or frame.library != dump.library or frame.address < dump.load_address:
        return None
    return frame.address - dump.load_address


def _function(dump: Dump, frame: Frame, skel: Skel | None) -> str:
    offset = _offset(dump, frame)
    if _is_named(frame):
        return f"{frame.symbol}+0x{frame.offset:X}"
    found = skel.function_at(offset) if skel and offset is not None else None
    return f"{found[0]}+0x{found[1]:X}" if found else ""


def _is_named(frame: Frame) -> bool:
    return frame.symbol.strip("?") not in ("", "(null)")


def _place(dump: Dump, skel: Skel | None) -> str:
    frames = _frames(dump)
    frame = next((frame for frame in frames if frame.library == dump.library), frames[0] if frames else None)
    function = _function(dump, frame, skel).partition("+")[0] if frame else ""
    library = dump.library or (frame.library if frame else "")
    if function and library:
        return f" in {function} ({library})"
    return f" in {function or library}" if function or library else ""


def _frame_line(dump: Dump, frame: Frame, skel: Skel | None) -> str:
    offset = _offset(dump, frame)
    where = f"{frame.library}+0x{offset:X}" if offset is not None else f"{frame.library} 0x{frame.address:08X}".strip()
    # A return address is past its call, and may belong to the next line.
    is_return = frame.address != dump.registers.get("fault pc")
    line = skel.source_line(offset - is_return) if skel and offset is not None else None
    return "  ".join(filter(None, [f"at {_function(dump, frame, skel) or '?'}", where, line]))


def _skel_for(dump: Dump, skels: Sequence[Skel]) -> Skel | None:
    return next((skel for skel in skels if _is_the_build(dump, skel)), None)


def _is_the_build(dump: Dump, skel: Skel) -> bool:
    """Whether the skel has the trace's symbols where the trace has them. Another build would give wrong lines."""
    starts = [
        (skel.address_of(frame.symbol), offset - frame.offset)
        for frame in dump.frames
        if _is_named(frame) and (offset := _offset(dump, frame)) is not None
    ]
    known = [found == expected for found, expected in starts if found is not None]
    return all(known) and (bool(known) or skel.name == dump.library)


def _skel_trouble(dump: Dump, skels: Sequence[Skel]) -> Iterator[str]:
    skel = _skel_for(dump, skels)
    if skels and dump.load_address is None:
        yield "No source lines: the log lacks the library's load address."
    elif skels and not skel:
        given = ", ".join(skel.name for skel in skels)
        yield f"No source lines: {given} is not the build of {dump.library} that crashed."
    elif skel and not skel.has_lines:
        yield f"No source lines: {skel.name} has no debug data. Build it with -g, and do not strip it."
