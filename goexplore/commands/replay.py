from typing import Any

import click

import goexplore
from goexplore.commands import options


@click.command("replay")
@click.argument("source", metavar="DIR|DEMO.json", type=options.PATH)
@click.option("-o", "--out", type=options.PATH, required=True, metavar="OUT.mp4|OUT.gif", help="The video.")
@options.cell
@click.option("--top", type=int, metavar="N", help="The N cells that score most, one after another.")
@click.option("--policy", is_flag=True, help="An episode of the policy, with sticky actions.")
@options.latest
@click.option("--stage", type=int, metavar="N", help="Five training episodes from this stage's start point.")
@click.option("--seed", type=int, default=0, help="Which episode of the policy. Default: 0.")
@options.best
@options.trust
def command(**arguments: Any) -> None:
    """Write a video of a trajectory or a policy."""
    click.echo(goexplore.replay(progress=True, **arguments))
