"""Counts and durations, as people type and read them."""

import math
import re
from decimal import Decimal

from goexplore.errors import GoExploreError

LARGEST_COUNT = 10**15

_NUMBER = re.compile(r"([-+]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:e[-+]?\d{1,2})?) ?([kmg]b?|b|)")
_THOUSANDS = re.compile(r"[-+]?\d{1,3}(,\d{3})+")
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(d|h|min|m|s|$) ?")
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def parse_number(value: object) -> int | float | None:
    """`2M`, `2m`, `2MB`, `2e6`, `2_000_000` and `2,000,000` are the same. None for what is no number."""
    text = str(value).strip().lower().replace("_", "")
    match = _NUMBER.fullmatch(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
    if not match:
        return None
    number = Decimal(match[1]) * _MULTIPLES[match[2][:1]]
    return int(number) if number == number.to_integral_value() else float(number)


def parse_count(value: object, name: str) -> int:
    count = parse_number(value)
    if not isinstance(count, int) or not 1 <= count <= LARGEST_COUNT:
        raise GoExploreError(f"{name} must be a whole number from 1 to 1e15, such as 500k or 2M, not {value!r}.")
    return count


def parse_duration(value: object, name: str) -> float:
    """Seconds in `90`, `90s`, `10m` or `1h30m`."""
    text = str(value).strip().lower()
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION.findall(text))
    if _DURATION.sub("", text) or not 0 < seconds <= LARGEST_COUNT:
        raise GoExploreError(f"{name} must be a duration such as 90s, 10m or 1h30m, not {value!r}.")
    return seconds


def format_count(count: float) -> str:
    for suffix, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"


def format_duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def format_score(score: float) -> str:
    if score % 1 == 0:
        return f"{score:,.0f}"
    return f"{score:,.1f}" if abs(score) >= 10 else f"{score:.3g}"


def scores_agree(one: float, other: float) -> bool:
    """Real rewards that are added up in another order differ in their last digits."""
    return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-9)


def plain_number(number: float) -> int | float:
    """For JSON, where 400 should not read 400.0."""
    return int(number) if number % 1 == 0 else number
