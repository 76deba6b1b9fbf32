from typing import Any

import click

import goexplore
from goexplore.commands import options


@click.command("export")
@options.directory
@click.option("-o", "--out", type=options.PATH, required=True, metavar="DEMO.json|NAME-v0", help="What to write.")
@click.option("--format", type=click.Choice(["json", "minari"]), default="json", show_default=True)
@click.option("--top", type=int, metavar="N", help="Minari: add the N cells that score most.")
@options.cell
@options.best
@options.trust
def command(**arguments: Any) -> None:
    """Write a trajectory as a demonstration, or a Minari dataset."""
    click.echo(goexplore.export(**arguments))
