"""The one exception that reaches users, and telling when another came from a user's own code."""

import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import dropwhile
from pathlib import Path
from sysconfig import get_paths
from types import FrameType
from typing import Any

USERS_MODULE = "goexplore_user_"  # how the name of a module that is loaded from a file begins
OWN_PACKAGES = ("goexplore", "robustify", "archive", "cli")
CALLS_ENVIRONMENTS = ("goexplore.envs.gym", "goexplore.envs.factory", "goexplore.envs.instance")  # modules

_LIBRARIES = (*(get_paths()[name] for name in ("stdlib", "purelib", "platlib")), "<frozen")
_MOST_FRAMES = 8
_FRAMES_OF_A_LIBRARY = 2

Place = tuple[FrameType, int]  # a frame of a traceback, and its line


class GoExploreError(Exception):
    """A problem that the user can put right. The message names the cause and, where there is one, the fix."""


EMPTY_QUERY = "The query is empty. Give one SELECT statement."
READ_ONLY = "Queries are read-only. Give one SELECT statement."


class Remark(str):
    """Word of how the work is going. It is passed on as notices are, but is no warning."""


class Cause(str):
    """Why a task failed, as a worker tells it."""

    actions: list[Any] | None = None  # as on the exception
    crash: Any = None  # the same: a demonstration of the exception, if the worker has reproduced it


@contextmanager
def after_actions(earlier: Callable[[], Iterable[Any]]) -> Iterator[None]:
    """An exception gets the `actions` that led to it. Each block that it leaves puts its own in front.

    They stay None for a worker that died or hung, as playing them again would do the same to this process.
    """
    try:
        yield
    except Exception as error:
        if (later := vars(error).get("actions", ())) is not None:
            vars(error)["actions"] = [*earlier(), *later]
        raise


def describe_users_error(error: BaseException) -> str | None:
    """The exception and its frames, if it came from a user's code or from an installed environment."""
    frames = _frames(error)
    who = "Your code"
    shown = [each for each in dropwhile(lambda each: not _is_users(each[0]), frames) if not _is_own(each[0])]
    if not shown and not (isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file()):
        who = "The environment"
        shown = _frames_of_environment(frames)
        if not shown:
            return None
    if isinstance(error, SystemExit):
        frame, line = shown[-1]
        place = f"{frame.f_code.co_filename}, line {line}"
        return f"{who} called sys.exit({error.code!r:.60}), at {place}. End an episode by returning terminated=True."
    if len(shown) > _MOST_FRAMES:
        shown = shown[: _MOST_FRAMES // 2] + shown[-_MOST_FRAMES // 2 :]
    lines = [*traceback.StackSummary.extract(iter(shown)).format(), *traceback.format_exception_only(error)]
    return f"{who} raised an exception.\n{''.join(lines).rstrip()}"


def _frames_of_environment(frames: list[Place]) -> list[Place]:
    """The innermost ones, if our last frame was a call into an environment."""
    for at, (frame, _) in reversed(list(enumerate(frames))):
        if _is_own(frame):
            return frames[at + 1 :][-_FRAMES_OF_A_LIBRARY:] if module_of(frame) in CALLS_ENVIRONMENTS else []
    return []


def refuse_own_name(module: str, folder: Path) -> None:
    """Refuse a user's module that has the name of one of our packages, as Python has one module of each name."""
    ours = Path(__file__).resolve().parents[1]
    for path in (folder / f"{module}.py", folder / module / "__init__.py"):
        if module in OWN_PACKAGES and path.is_file() and folder.resolve() != ours:
            raise GoExploreError(f"{path} has the name of goexplore's own module `{module}`. Rename it.")


def users_frames(error: BaseException) -> list[Place]:
    return [each for each in _frames(error) if _is_users(each[0])]


def module_of(frame: FrameType) -> str:
    return getattr(frame.f_globals.get("__spec__"), "name", "")


def is_users_file(path: str) -> bool:
    return not path.startswith(_LIBRARIES) and not _is_installed(Path(path))


@cache
def _is_installed(file: Path) -> bool:
    """In any other folder of packages on the path, such as one that a .pth file adds or `pip --target` fills."""
    for folder in (Path(entry) for entry in sys.path if entry and file.is_relative_to(entry)):
        top = file.relative_to(folder).parts[0]
        records = (record.read_text("utf-8", "replace") for record in folder.glob("*.dist-info/RECORD"))
        if any(re.search(rf"^{re.escape(top)}[/,]", record, re.MULTILINE) for record in records):
            return True
    return False


def _frames(error: BaseException) -> list[Place]:
    """Those of the program that called goexplore are left out."""
    return list(dropwhile(lambda each: not _is_own(each[0]), traceback.walk_tb(error.__traceback__)))


def _is_own(frame: FrameType) -> bool:
    return module_of(frame).partition(".")[0] in OWN_PACKAGES


def _is_users(frame: FrameType) -> bool:
    is_loaded = str(frame.f_globals.get("__name__")).startswith(USERS_MODULE)
    return is_loaded or (not _is_own(frame) and is_users_file(frame.f_code.co_filename))
