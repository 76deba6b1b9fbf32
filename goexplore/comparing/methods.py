"""One of the methods that are compared."""

import re
import shlex
from typing import NamedTuple

from archive.errors import GoExploreError
from goexplore.agents.catalogue import all_agents
from goexplore.comparing.entries import Entry, Values, name_of
from goexplore.configuration import gather
from goexplore.names import suggestion
from goexplore.quantities import parse_count

GO_EXPLORE = "go-explore"


class Method(NamedTuple):
    name: str
    use: str  # an agent, or GO_EXPLORE
    robustify_frames: int | None
    settings: Values

    @property
    def restores(self) -> bool:
        return self.use == GO_EXPLORE


def identify_method(name: str) -> str:
    """What all spellings of a name share, such as `Noisy_DQN` and `noisy-dqn`."""
    lowered = name.strip().lower()
    use = re.sub(r"[_ ]", "-", lowered).replace("goexplore", GO_EXPLORE)
    return use if use in _uses() else lowered


def read_method(entry: Entry) -> Method:
    name = name_of(entry)
    values = _from_words(entry) if isinstance(entry, str) else dict(entry)
    values.pop("name", None)
    typed = str(values.pop("use", name))
    use = identify_method(typed)
    if use not in _uses():
        hint = suggestion(use, _uses()) or f" Use {GO_EXPLORE}, or one from `goexplore list agents`."
        lacks_use = not isinstance(entry, str) and "use" not in entry
        advice = ' Its table needs a key such as use = "ppo".' if lacks_use else hint
        raise GoExploreError(f"Unknown method {typed!r:.60}.{advice}")
    frames = values.pop("robustify_frames", None)
    if frames is not None and use != GO_EXPLORE:
        raise GoExploreError(f"robustify_frames is for {GO_EXPLORE}, and {name!r} is an agent alone.")
    robustify_frames = None if frames is None else parse_count(frames, "robustify_frames")
    return Method(use if name == typed else name, use, robustify_frames, values)


def _uses() -> list[str]:
    return [GO_EXPLORE, *all_agents()]


def _from_words(text: str) -> Values:
    """`go-explore explorer=rnd` -> `{"use": "go-explore", "explorer": "rnd"}`"""
    try:
        use, *pairs = shlex.split(text)
        values = gather(None, dict(pair.split("=", 1) for pair in pairs))
    except ValueError:
        raise GoExploreError(f"A method is written NAME KEY=VALUE ..., not {text!r:.60}.") from None
    for key in values:
        if key.startswith("env."):
            raise GoExploreError(f"{key} needs a type, so give it with --set or in a table, and not in {text!r:.60}.")
        if key in ("name", "use"):
            raise GoExploreError(f"{key} is a key of a method's table, and cannot be given in {text!r:.60}.")
    return values | {"use": use}
