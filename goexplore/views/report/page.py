"""Filling a template, and writing it as one file that needs no network."""

import time
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from goexplore.errors import GoExploreError
from goexplore.files import Output, head_of
from goexplore.units import format_score

_LEAST_SECONDS = 0.01
_OPENING = b'<link rel="icon" href="data:,">'


def _is_page_with(mark: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return _OPENING in head_of(path) and any(line.startswith(b'<p class="note">') and mark in line for line in file)


# By template. Each is known by words that it has had in every release.
_OUTPUTS = {
    "report.html": Output("report", partial(_is_page_with, b">A goexplore report, written ")),
    "comparison.html": Output("comparison's page", partial(_is_page_with, b"settings are in results.json.</p>")),
}


def check_page(path: Path, template: str) -> None:
    """Call it before any slow work."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise GoExploreError(f"The page's name must end in .html, not {path.name!r}.")
    _OUTPUTS[template].check(path)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def render(template: str, **values: Any) -> Markup:
    """A file in `templates/`. Every value is escaped, unless it is itself rendered markup."""
    return Markup(_templates().get_template(template).render(values))


def write_page(path: Path, template: str, **values: Any) -> None:
    """The template extends `base.html`, which needs a `title`."""
    page = render(template, **values)
    with _OUTPUTS[template].replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")  # a folder's name need not be valid Unicode


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["asset"] = _asset
    templates.filters |= {"score": format_score, "commas": "{:,}".format, "counted": counted}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "assets" / name).read_text(encoding="utf-8"))


class Budget(NamedTuple):
    """Bytes are as written in the page. A slower machine fits fewer pictures into the seconds."""

    list_bytes: float = 8e6
    picture_bytes: float = 7e6
    video_bytes: float = 3e6
    seconds: float = 18

    def shared_by(self, jobs: int) -> "Budget":
        return Budget(*(amount / jobs for amount in self))


class Stopwatch:
    def __init__(self, allowed_seconds: float) -> None:
        self._began, self._allowed = time.monotonic(), max(allowed_seconds, _LEAST_SECONDS)

    @property
    def share_used(self) -> float:
        return (time.monotonic() - self._began) / self._allowed

    @property
    def seconds_left(self) -> float:
        return self._allowed * (1 - self.share_used)
