from pathlib import Path
from typing import Any

import click

import goexplore
from goexplore.commands import options


@click.command("report")
@click.argument("directories", metavar="DIR...", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--out", type=options.PATH, required=True, metavar="REPORT.html", help="The page to write.")
@options.trust
def command(directories: tuple[Path, ...], **arguments: Any) -> None:
    """Write a web page that shows what jobs did.

    It is one file, which works offline. The jobs may still be running.
    """
    click.echo(goexplore.report(*directories, **arguments))
