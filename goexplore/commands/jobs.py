"""The commands that start and continue jobs."""

import json
from pathlib import Path
from typing import Any

import click

import goexplore
from goexplore.commands import options
from goexplore.commands.group import echo, main, output, show
from goexplore.views import summary
from goexplore.views.tables import WRITERS, columns_and_rows


@main.command()
@click.argument("env")
@options.cells
@options.config
@options.settings
@options.as_json
def check(as_json: bool, **arguments: Any) -> None:
    """Say what a job would meet in an environment.

    ENV is as for `run`. The exit status is 1 if `run` would refuse it.
    """
    found = goexplore.check(progress=True, **arguments)
    if text := json.dumps(found, indent=2) if as_json else summary.of_check(found):
        echo(text)
    if found["problem"]:
        raise click.ClickException(found["problem"])


@main.command()
@click.argument("env")
@options.out
@options.db
@options.cells
@options.frames
@options.time
@options.until("success=SHARE or mean=SCORE, in an evaluation on unseen seeds")
@options.success
@options.workers
@options.seed
@options.device
@options.config
@options.settings
def solve(**arguments: Any) -> None:
    """Train a policy for a task, whatever its seed.

    It searches the seeds that the policy fails, and learns from what it finds. ENV is as for `run`. The first limit
    reached ends the job. With none, it goes on until Ctrl-C.
    """
    show(goexplore.solve(progress=True, **arguments))


@main.command()
@click.argument("env")
@options.out
@options.db
@options.cells
@options.frames
@options.time
@options.until("score=N, rooms=N, level=N or FEATURE=VALUE")
@click.option("--from", "start_from", type=options.PATH, metavar="DIR|DEMO.json", help="Start with its trajectories.")
@options.workers
@options.ray
@options.seed
@click.option("--selector", help="frontier or paper. Default: frontier.")
@click.option("--explorer", help="varied, random, an agent, or a policy's folder. Default: varied.")
@click.option(
    "--return",
    "returning",
    type=click.Choice(["restore", "policy"]),
    help="How to get back to a cell. A policy needs no snapshots, and copes with chance. Default: restore.",
)
@click.option("--robustify", is_flag=True, help="Then train a policy, in DIR/robustify/.")
@click.option("--robustify-frames", metavar="N", help="Train that policy for this many frames.")
@options.device
@options.config
@options.settings
def run(**arguments: Any) -> None:
    """Explore an environment (Phase 1).

    ENV is an Atari game, a Gymnasium id, MODULE:ID or FILE.py:FACTORY. The first limit reached ends the run.
    With none, it goes on until Ctrl-C.
    """
    show(goexplore.run(progress=True, **arguments))


@main.command()
@options.directory
@click.option(
    "--phase", type=click.Choice(["explore", "robustify"]), help="Of a run that has both. Default: the later."
)
@options.frames
@options.time
@options.until(
    "score=N, rooms=N, level=N or FEATURE=VALUE; success=SHARE after `solve` or `robustify`; mean=N after `train`"
)
@options.success
@options.workers
@options.ray
@options.device
@options.trust
def resume(**arguments: Any) -> None:
    """Continue a job with its stored settings.

    Without a new limit it goes on to the stored ones.
    """
    show(goexplore.resume(progress=True, **arguments))


@main.command()
@click.argument("sources", metavar="DIR|DEMO.json...", nargs=-1, required=True, type=options.PATH)
@options.out
@options.db
@options.agent
@options.obs
@options.best
@click.option("--cells", help="FILE.py:NAME, to track progress by. Default: the run's own, with --trust.")
@options.start_from
@options.frames
@options.time
@options.until("success=SHARE: the share of an evaluation's episodes that succeed")
@options.success
@options.workers
@options.seed
@options.device
@options.config
@options.settings
@options.trust
def robustify(sources: tuple[Path, ...], **arguments: Any) -> None:
    """Train a policy that survives sticky actions (Phase 2).

    The first limit reached ends the training. With none, it goes on until Ctrl-C.
    """
    show(goexplore.robustify(*sources, progress=True, **arguments))


@main.command()
@click.argument("env")
@options.out
@options.db
@options.agent
@options.obs
@click.option("--no-extrinsic", is_flag=True, help="Learn from the bonus alone. Scores are still shown.")
@options.start_from
@options.frames
@options.time
@options.until("mean=N: the mean score of the last 100 episodes")
@options.workers
@options.seed
@options.device
@options.config
@options.settings
def train(no_extrinsic: bool, settings: dict[str, Any], **arguments: Any) -> None:
    """Train an agent alone, as a baseline.

    It has no archive, and plays every episode from reset. ENV is as for `run`. Outside Atari it has no
    workers unless --workers is given.
    """
    settings |= {"extrinsic": False} if no_extrinsic else {}
    show(goexplore.train(settings=settings, progress=True, **arguments))


@main.command()
@click.argument("file", metavar="[FILE.toml]", type=options.PATH, required=False)
@click.option(
    "--env", "environments", multiple=True, metavar="ENV", help="A game or a Gymnasium id. Repeat it for more."
)
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="METHOD",
    help="An agent, solve or go-explore, with any settings, as in 'go-explore explorer=rnd'. Repeat it for more.",
)
@click.option("--seeds", metavar="N", help="A number of seeds from 0, or the seeds, as in 3,4 or 100-104. Default: 5.")
@click.option("--frames", metavar="N", help="Stop each job at this many frames, such as 2M.")
@click.option("--time", metavar="TIME", help="Stop each job after this long, such as 10m.")
@click.option("--goal", metavar="SCORE", help="Stop each job at this score, and report how soon it got there.")
@click.option("--evaluation-episodes", metavar="N", help="Episodes that score each policy. Default: 20.")
@options.settings
@click.option("--out", type=options.PATH, metavar="DIR", help="Default: runs/FILE, or runs/comparison.")
@click.option("--workers", type=int, help="Jobs at once, or 0 to use this process. Default: one for each core.")
@options.ray
@options.device
@options.table_format
def compare(format_: str, **arguments: Any) -> None:
    """Compare methods over environments and seeds.

    Flags override the file. --set takes train.NAME for agents alone, run.NAME for Go-Explore, and env.NAME.
    The same command again resumes. The exit status is 1 if a job failed.
    """
    from goexplore.comparison.table import write_text  # slow to import

    results = goexplore.compare(progress=True, **arguments)
    table = results["table"]
    if format_ == "table":
        write_text(table, output())
    else:
        WRITERS[format_](*columns_and_rows(table), output())
    if failed := sum(job["error"] is not None for job in results["jobs"]):
        raise click.ClickException(
            f"{failed:,} of {len(results['jobs']):,} jobs failed. The same command retries them."
        )
