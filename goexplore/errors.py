"""The one exception that reaches users, and telling when another came from a user's own code."""

import traceback
from itertools import dropwhile
from pathlib import Path
from sysconfig import get_paths
from types import FrameType

USERS_MODULE = "goexplore_user_"  # how the name of a module that is loaded from a file begins
OWN_PACKAGES = ("goexplore", "robustify", "archive", "cli")
_LIBRARIES = (*(get_paths()[name] for name in ("stdlib", "purelib", "platlib")), "<frozen")


class GoExploreError(Exception):
    """A problem that the user can put right. The message names the cause and, where there is one, the fix."""


EMPTY_QUERY = "The query is empty. Give one SELECT statement."
READ_ONLY = "Queries are read-only. Give one SELECT statement."


def users_traceback(error: BaseException) -> str | None:
    """The exception and its frames, from the first that is a user's. None if there is no such frame."""
    frames = list(traceback.walk_tb(error.__traceback__))
    entered = dropwhile(lambda each: not _is_own(each[0]), frames)
    shown = [each for each in dropwhile(lambda each: not _is_users(each[0]), entered) if not _is_own(each[0])]
    if not shown and not (isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file()):
        return None
    return "".join([*traceback.StackSummary.extract(iter(shown)).format(), *traceback.format_exception_only(error)])


def _is_own(frame: FrameType) -> bool:
    module = frame.f_globals.get("__spec__")
    return module is not None and module.name.partition(".")[0] in OWN_PACKAGES


def _is_users(frame: FrameType) -> bool:
    is_loaded = str(frame.f_globals.get("__name__")).startswith(USERS_MODULE)
    return is_loaded or not (_is_own(frame) or frame.f_code.co_filename.startswith(_LIBRARIES))
