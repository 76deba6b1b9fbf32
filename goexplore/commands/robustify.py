from pathlib import Path
from typing import Any

import click

import goexplore
from goexplore.commands import inspect, options


@click.command("robustify")
@click.argument("sources", metavar="DIR|DEMO.json...", nargs=-1, required=True, type=options.PATH)
@options.out
@options.db
@options.agent
@options.obs
@options.best
@options.frames
@options.time
@options.until("success=SHARE: the share of an evaluation's episodes that match the demonstration")
@options.workers
@options.seed
@options.device
@options.config
@options.settings
@options.trust
def command(sources: tuple[Path, ...], **arguments: Any) -> None:
    """Train a policy that survives sticky actions (Phase 2).

    The first limit reached ends the training. With none, it goes on until Ctrl-C.
    """
    inspect.show(goexplore.robustify(*sources, progress=True, **arguments))
