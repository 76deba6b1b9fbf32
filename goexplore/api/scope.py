"""What every function that runs a user's code does around it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from goexplore import registry, watchdog
from goexplore.api.folders import Location
from goexplore.envs.generators import globals_preserved
from goexplore.envs.instance import close_all, closing_environments
from goexplore.errors import GoExploreError, describe_users_error
from goexplore.limits import Limits
from goexplore.settings import ExploreSettings


@contextmanager
def using_code(trust: bool, *near: Location, typed: Iterable[object] = ()) -> Iterator[None]:
    """Afterwards its environments are closed, and the global generators are as they were.

    `near` are the jobs and demonstrations in hand, beside which a file that has moved is looked for.
    """
    with registry.trusting(trust, typed, map(Path, near)), globals_preserved(), closing_environments():
        try:
            yield
        except SystemExit as error:
            if described := describe_users_error(error):
                raise GoExploreError(described) from None
            raise
        except watchdog.Hang as hang:
            raise GoExploreError(str(hang)) from None


def watched(workers: int | None, settings: Mapping[str, Any], limits: Limits) -> AbstractContextManager[None]:
    """Against hangs in this process. Whoever asks for no workers may be at a breakpoint, and so gets no timeout.

    It must end before Ray is shut down. Its thread may collect Ray's garbage, which at that moment ends the process.
    """
    timeout = ExploreSettings.parse(
        {name: settings[name] for name in settings.keys() & {"worker_timeout"}}
    ).worker_timeout
    return watchdog.watching(math.inf if workers == 0 else timeout, limits.get("seconds", math.inf), close_all)
