from typing import Any

import click

import goexplore
from goexplore.commands import inspect, options


@click.command("resume")
@options.directory
@options.frames
@options.time
@options.until("score=N, rooms=N or level=N; success=SHARE after `robustify`; mean=N after `train`")
@options.workers
@options.ray
@options.device
@options.trust
def command(**arguments: Any) -> None:
    """Continue a job with its stored settings.

    Without a new limit it goes on to the stored ones.
    """
    inspect.show(goexplore.resume(progress=True, **arguments))
