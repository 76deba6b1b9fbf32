"""Arguments and options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from goexplore.views.tables import WRITERS

_Command = Callable[..., None]
_Option = Callable[[_Command], _Command]


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).startswith(("postgresql://", "postgres://")):  # its password would end up in a folder's name
            self.fail("it takes a path. A database's URL goes after --db.", param, ctx)
        return super().convert(value, param, ctx)


PATH = _Path(path_type=Path)


def _pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"it takes KEY=VALUE, not {text!r}.")
    return {key: _value(key, value.strip()) for key, _, value in (text.partition("=") for text in texts)}


def _value(key: str, text: str) -> Any:
    """Settings know their own types. An environment's arguments are JSON, or else text."""
    if not key.strip().lower().startswith("env."):
        return text
    try:
        return json.loads({"true": "true", "false": "false", "none": "null"}.get(text.lower(), text))
    except (ValueError, RecursionError):
        return text


def switch(name: str, description: str) -> _Option:
    return click.option(name, is_flag=True, help=description)


def count(name: str, description: str) -> _Option:
    """It stays text, which may have a unit."""
    return click.option(name, metavar="N", help=description)


def output(metavar: str, description: str) -> _Option:
    return click.option("-o", "--out", type=PATH, required=True, metavar=metavar, help=description)


def until(goals: str) -> _Option:
    return click.option("--until", multiple=True, metavar="GOAL", help=f"Stop at {goals}.")


directory = click.argument("directory", metavar="DIR", type=PATH)
source = click.argument("source", metavar="DIR|DEMO.json", type=PATH)
db = click.option("--db", metavar="URL", help="Keep the job in this PostgreSQL database. Default: SQLite, in DIR.")
cells = click.option("--cells", help="auto, domain, downscale, ram, observation, state or FILE.py:NAME. Default: auto.")
frames = count("--frames", "Stop at this many frames in all, such as 2M.")
time = click.option("--time", metavar="TIME", help="Stop after this long, such as 10m.")
workers = click.option(
    "--workers", type=int, help="Worker processes. 0 keeps all in this one. Default: one for each core."
)
ray = click.option("--ray", metavar="ADDRESS", help="Use the CPUs of the Ray cluster at this HOST:PORT.")
config = click.option("--config", type=PATH, metavar="FILE.toml", help="Read settings from this file.")
settings = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", callback=_pairs, help="Change one setting."
)
cell = click.option("--cell", type=int, metavar="ID", help="Use this cell.")
best = click.option(
    "--best",
    type=click.Choice(["auto", "score", "finished"]),
    default="auto",
    help="The highest score of all, or of finished episodes. auto: finished if nothing scores above zero.",
)
agent = click.option("--agent", help="One from `goexplore list agents`. Default: ppo.")
obs = click.option("--obs", type=click.Choice(["ram", "pixels"]), help="What it sees of a game. Default: ram.")
start_from = click.option("--start-from", type=PATH, metavar="DIR", help="Fine-tune this job's policy.")
device = click.option("--device", help="Where to train: auto, cpu, cuda or mps. Default: auto.")
latest = switch("--latest", "Use the latest policy, not the best evaluated one.")
trust = switch("--trust", "Use the Python code and the server that the job names.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
table_format = click.option("--format", "format_", type=click.Choice(list(WRITERS)), default="table", show_default=True)
success = click.option(
    "--success", metavar="SCORE", help="The least score of a success. Default: what the environment says, or inferred."
)


def new_job(command: _Command) -> _Command:
    """Those of every command that starts a job."""
    out = click.option("--out", type=PATH, metavar="DIR", help="The job's folder. Default: a new one in runs/.")
    seed = click.option("--seed", type=int, help="Decides every random choice. Default: 0.")
    for option in reversed([out, db, frames, time, workers, seed, device, config, settings]):
        command = option(command)
    return command
