"""Filling a template, and writing it as one file that needs no network."""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from archive.errors import GoExploreError
from goexplore.files import replacing
from goexplore.quantities import format_count, format_score

HIDDEN = "HIDDEN"  # in place of a password, as pages get sent around

_PASSWORD_IN_URL = re.compile(r'(://[^\s/:@"<>]*:)[^\s/"<>]+@')


def check_page_name(path: Path) -> None:
    """Call it before any slow work. It also keeps a page from replacing one of a run's own files."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise GoExploreError(f"The page's name must end in .html, not {path.name!r}.")
    if path.is_dir():
        raise GoExploreError(f"{path} is a folder. Choose another name for the page.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def render(template: str, **values: Any) -> Markup:
    """A file in `templates/`. Every value is escaped, unless it is itself rendered markup."""
    return Markup(_templates().get_template(template).render(values))


def write_page(path: Path, template: str, **values: Any) -> None:
    """The template extends `base.html`, which needs a `title`."""
    check_page_name(path)
    page = _PASSWORD_IN_URL.sub(rf"\1{HIDDEN}@", render(template, **values))
    with replacing(path) as draft:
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
    templates.filters |= {"count": format_count, "score": format_score, "commas": "{:,}".format, "counted": counted}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "assets" / name).read_text(encoding="utf-8"))
