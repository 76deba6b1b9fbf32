import json
from typing import Any

import click

import goexplore
from goexplore.commands import options
from goexplore.views import summary


@click.command("evaluate")
@options.directory
@click.option("--episodes", default="100", metavar="N", help="Default: 100.")
@click.option("--seed", type=int, default=0, help="The first episode's seed. Default: 0.")
@click.option("--seeds", type=click.Choice(["explored", "new"]), help="Outside Atari. Default: as it was trained.")
@options.latest
@options.workers
@options.as_json
@options.trust
def command(as_json: bool, **arguments: Any) -> None:
    """Score a policy in stock Gymnasium, with sticky actions."""
    result = goexplore.evaluate(progress=True, **arguments)
    click.echo(json.dumps(result) if as_json else summary.of_evaluation(result))
