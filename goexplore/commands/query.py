import sys
from pathlib import Path

import click

import goexplore
from goexplore.commands import options
from goexplore.views.tables import WRITERS


@click.command("query")
@options.directory
@click.argument("sql")
@click.option("--format", "format_", type=click.Choice(list(WRITERS)), default="table", show_default=True)
def command(directory: Path, sql: str, format_: str) -> None:
    """Run read-only SQL on a job's database.

    The views are run, cells, regions, best, progress, demonstrations, curriculum, failures, evaluations and measures.
    """
    WRITERS[format_](*goexplore.query(directory, sql), sys.stdout)
