"""When a job stops: at a frame count, a time or a goal, whichever comes first."""

import json
import math
import operator
import re
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from goexplore.errors import GoExploreError
from goexplore.units import parse_count, parse_duration, parse_number

SEARCH_GOALS = ("score", "rooms", "level")  # A search also takes goals on features.

_SIGNS = {"=": operator.eq, ">=": operator.ge, "<=": operator.le}
_TRUTH = {"true": 1, "false": 0}

# Limits and a job's standing share their keys: "frames", "seconds" and the goals. A goal on a feature is a key such
# as "bug=1", which stands at 1 once it is met.
Limits = dict[str, float]
Standing = Mapping[str, float | None]
Until = str | Iterable[str] | None

NO_LIMITS: Limits = {}


class Allowance(NamedTuple):
    """What a piece of work may use, so that its job keeps to its limits."""

    frames: float = math.inf
    deadline: float = math.inf  # by `time.time`, which a job's processes share

    def is_spent(self, frames: int = 0) -> bool:
        return frames >= self.frames or time.time() >= self.deadline

    def less(self, frames: float) -> "Allowance":
        return self._replace(frames=self.frames - frames)

    def at_most(self, frames: float) -> "Allowance":
        return self._replace(frames=min(self.frames, frames))

    def shared_by(self, workers: int) -> "Allowance":
        return self._replace(frames=self.frames / workers)


UNLIMITED = Allowance()

# A job ends within a tenth of its limit. These are the shares by which a rollout and an evaluation may pass it.
ROLLOUT_OVERRUN = 0.03
EVALUATION_OVERRUN = 0.08


def parse_score(value: float | str | None, name: str) -> float | None:
    if value is None:
        return None
    number = parse_number(value)
    if number is None:
        raise GoExploreError(f"{name} must be a score, such as 200 or -0.5, not {value!r:.60}.")
    return float(number)


def parse_limits(
    frames: float | str | None, time: float | str | None, until: Until = None, goals: tuple[str, ...] = ()
) -> Limits:
    limits: Limits = {}
    if frames is not None:
        limits["frames"] = parse_count(frames, "frames")
    if time is not None:
        limits["seconds"] = parse_duration(time, "time")
    takes_features = goals == SEARCH_GOALS
    for goal in goals_in(until):
        name, sign, value = split_goal(goal)
        usual_name = name.lower()
        if usual_name in goals and value and sign != "<=":
            limits[usual_name] = _parse_goal(usual_name, value.lower())
        elif takes_features and name and value and usual_name not in goals:
            if sign != "=" and parse_number(value) is None:
                raise GoExploreError(f"{sign} compares numbers, and {value!r} is none.")
            limits[f"{name}{sign}{value}"] = 1
        else:
            forms = " or ".join([f"{known}=N" for known in goals] + ["FEATURE=VALUE"] * takes_features)
            raise GoExploreError(f"until takes {forms} here, not {goal!r}.")
    return limits


def goals_in(until: Until) -> list[str]:
    return [until] if isinstance(until, str) else list(until or [])


def split_goal(goal: str) -> tuple[str, str, str]:
    """`" keys >= 2"` -> `("keys", ">=", "2")`"""
    name, sign, value = [*re.split(r"([<>]?=)=?", goal, maxsplit=1), "", ""][:3]
    return name.strip(), sign, value.strip()


def feature_goals(limits: Limits) -> list[str]:
    return [name for name in limits if "=" in name]


def meets(goals: Iterable[str], features: str | None) -> bool:
    """Whether a cell with these features meets any of the goals."""
    return any(_meets(goal, features) for goal in goals)


@lru_cache(maxsize=50_000)
def _meets(goal: str, features: str | None) -> bool:
    name, sign, text = split_goal(goal)
    value = json.loads(features or "{}").get(name)
    wanted = _TRUTH.get(text.lower(), parse_number(text))
    if isinstance(value, str) or value is None or wanted is None:
        return sign == "=" and value == text
    return bool(_SIGNS[sign](value, wanted))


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
