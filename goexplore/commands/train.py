from typing import Any

import click

import goexplore
from goexplore.commands import inspect, options


@click.command("train")
@click.argument("env")
@options.out
@options.db
@options.agent
@options.obs
@click.option("--no-extrinsic", is_flag=True, help="Learn from the bonus alone. Scores are still shown.")
@click.option("--start-from", type=options.PATH, metavar="DIR", help="Fine-tune this job's policy.")
@options.frames
@options.time
@options.until("mean=N: the mean score of the last 100 episodes")
@options.workers
@options.seed
@options.device
@options.config
@options.settings
def command(no_extrinsic: bool, settings: dict[str, Any], **arguments: Any) -> None:
    """Train an agent alone, as a baseline.

    It has no archive, and plays every episode from reset. ENV is as for `run`.
    """
    settings |= {"extrinsic": False} if no_extrinsic else {}
    inspect.show(goexplore.train(settings=settings, progress=True, **arguments))
