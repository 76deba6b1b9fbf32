from typing import Any

import click

import goexplore
from goexplore.commands import inspect, options


@click.command("run")
@click.argument("env")
@options.out
@options.db
@click.option("--cells", help="auto, domain, downscale, observation or FILE.py:NAME. Default: auto.")
@options.frames
@options.time
@options.until("score=N, rooms=N or level=N")
@options.workers
@options.ray
@options.seed
@click.option("--selector", help="frontier or paper. Default: frontier.")
@click.option("--explorer", help="varied, random, or an agent. Default: varied.")
@click.option("--robustify", is_flag=True, help="Then train a policy, in DIR/robustify/.")
@click.option("--robustify-frames", metavar="N", help="Train that policy for this many frames.")
@options.device
@options.config
@options.settings
def command(**arguments: Any) -> None:
    """Explore an environment (Phase 1).

    ENV is an Atari game, a Gymnasium id, MODULE:ID or FILE.py:FACTORY. The first limit reached ends the run.
    With none, it goes on until Ctrl-C.
    """
    inspect.show(goexplore.run(progress=True, **arguments))
