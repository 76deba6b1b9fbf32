"""Filling a template, and writing it as one file that needs no network."""

from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from goexplore.files import Output, head_of
from goexplore.units import format_score
from goexplore.views.tables import counted

_OPENING = b'<link rel="icon" href="data:,">'


def _is_page_with(mark: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return _OPENING in head_of(path) and any(line.startswith(b'<p class="note">') and mark in line for line in file)


# Each kind of page is known by words that it has had in every release.
REPORT = Output("report", partial(_is_page_with, b">A goexplore report, written "))
COMPARISON = Output("comparison's page", partial(_is_page_with, b"settings are in results.json.</p>"))

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.globals["asset"] = lambda name: Markup((files(__package__) / "assets" / name).read_text("utf-8"))
_TEMPLATES.filters |= {"score": format_score, "commas": "{:,}".format, "counted": counted}
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, **values: Any) -> Markup:
    """A file in `templates/`. Every value is escaped, unless it is itself rendered markup."""
    return Markup(_TEMPLATES.get_template(template).render(values))
