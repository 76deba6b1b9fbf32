"""Which attributes a reset renews. Random play cannot show that of one which it never changes, but the code can."""

import dis
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from goexplore.envs.gym import GymSimulator

_REFILLING = ("clear", "fill", "update", "reset")  # methods of containers


def renewed_by_reset(simulator: GymSimulator) -> Callable[[str], bool]:
    """Resets it once, and returns a test of an attribute's name, such as `x` or `player.x`."""
    env, before = simulator.env, dict(vars(simulator.env))
    written = set[str]().union(*map(_overwritten, _code_run_by(simulator.reset)))
    is_remade = simulator.env is not env
    replaced = {name for name, value in vars(simulator.env).items() if value is not before.get(name)}
    return lambda name: is_remade or name.partition(".")[0] in replaced or name.rpartition(".")[2] in written


def _code_run_by(function: Callable[[], None]) -> set[CodeType]:
    codes = set[CodeType]()
    debugger = sys.gettrace()

    def note(frame: FrameType, *_: Any) -> None:
        codes.add(frame.f_code)

    sys.settrace(note)  # which is called once for each call, as it returns no tracer for the lines
    try:
        function()
    finally:
        sys.settrace(debugger)
    return codes


def _overwritten(code: CodeType) -> set[str]:
    """The attributes that it assigns to before it has read them, unlike `self.wins += 1`, and those that it refills."""
    assigned, read, refilled = set[str](), set[str](), set[str]()
    line, on_line = None, set[str]()
    for each in dis.get_instructions(code):
        if each.positions and each.positions.lineno != line:
            line, on_line = each.positions.lineno, set()
        is_read = each.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if each.opname == "STORE_ATTR" and each.argval not in read:
            assigned.add(each.argval)
        elif each.opname in ("STORE_SUBSCR", "STORE_SLICE") or (is_read and each.argval in _REFILLING):
            refilled |= on_line
        elif is_read:
            read.add(each.argval)
            on_line.add(each.argval)
    return assigned | refilled
