from pathlib import Path

import click

import goexplore
from goexplore.commands import inspect, options


@click.command("copy")
@options.directory
@click.option("--out", type=options.PATH, metavar="DIR", required=True, help="The copy's folder.")
@options.db
def command(directory: Path, out: Path, db: str | None) -> None:
    """Copy a job, into SQLite or PostgreSQL.

    The original stays as it is, and may be running.
    """
    inspect.show(goexplore.copy(directory, out, db=db))
