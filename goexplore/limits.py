"""When a job stops: at a frame count, a time or a goal, whichever comes first."""

from collections.abc import Iterable, Mapping

from goexplore.errors import GoExploreError
from goexplore.units import parse_count, parse_duration, parse_number

GOALS = {"explore": ("score", "rooms", "level"), "robustify": ("success",), "train": ("mean",)}  # by kind of job

# Limits and a job's standing share their keys: "frames", "seconds" and the goals.
Limits = dict[str, float]
Standing = Mapping[str, float | None]
Until = str | Iterable[str] | None


def parse_limits(
    frames: int | str | None, time: float | str | None, until: Until = None, goals: tuple[str, ...] = ()
) -> Limits:
    limits: Limits = {}
    if frames is not None:
        limits["frames"] = parse_count(frames, "frames")
    if time is not None:
        limits["seconds"] = parse_duration(time, "time")
    for goal in [until] if isinstance(until, str) else until or []:
        name, _, value = (part.strip().lower() for part in goal.partition("="))
        if name not in goals or not value:
            forms = " or ".join(f"{known}=N" for known in goals)
            raise GoExploreError(f"until takes {forms} here, not {goal!r}.")
        limits[name] = _parse_goal(name, value)
    return limits


def _parse_goal(name: str, text: str) -> float:
    number = parse_number(text)
    if name == "success":
        if number is None or not 0 < number <= 1:
            raise GoExploreError(f"success must be above 0 and at most 1, such as 0.9, not {text!r}.")
        return float(number)
    return float(number) if name in ("score", "mean") and number is not None else parse_count(text, name)


def reached(limits: Limits, standing: Standing) -> list[str]:
    return [name for name, limit in limits.items() if (now := standing.get(name)) is not None and now >= limit]


def extend(stored: Limits, given: Limits, standing: Standing) -> Limits:
    """Limits for a resumed job. New ones replace those of their kind and those already reached."""
    if not given:
        return stored
    met = reached(stored, standing)
    limits = {name: limit for name, limit in stored.items() if name not in met} | given
    if "seconds" in given:  # a time counts from now
        limits["seconds"] += standing["seconds"] or 0
    return limits
