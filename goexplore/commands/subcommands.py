"""The commands. Each is a thin wrapper of the public function of its name.

Heavy imports wait until a command runs, so that `--help` is quick.
"""

import json
from pathlib import Path
from typing import Any

import click

import goexplore
from goexplore.commands import options
from goexplore.commands.group import echo, output
from goexplore.commands.group import main as main
from goexplore.views import summary
from goexplore.views.tables import WRITERS, columns_and_rows

_MOST_MISMATCHES_SHOWN = 20


def show(directory: Path) -> None:
    echo(summary.of_job(goexplore.inspect(directory)))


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
@options.new_job
@options.cells
@options.until("success=SHARE or mean=SCORE, in an evaluation on unseen seeds")
@options.success
def solve(**arguments: Any) -> None:
    """Train a policy for a task, whatever its seed.

    It searches the seeds that the policy fails, and learns from what it finds. ENV is as for `run`. The first limit
    reached ends the job. With none, it goes on until Ctrl-C.
    """
    show(goexplore.solve(progress=True, **arguments))


@main.command()
@click.argument("env")
@options.new_job
@options.cells
@options.until("score=N, rooms=N, level=N or FEATURE=VALUE")
@click.option("--from", "start_from", type=options.PATH, metavar="DIR|DEMO.json", help="Start with its trajectories.")
@options.ray
@click.option("--selector", help="frontier or paper. Default: frontier.")
@click.option("--explorer", help="varied, random, an agent, or a policy's folder. Default: varied.")
@click.option(
    "--return",
    "returning",
    type=click.Choice(["restore", "policy"]),
    help="How to get back to a cell. A policy needs no snapshots, and copes with chance. Default: restore.",
)
@options.switch("--robustify", "Then train a policy, in DIR/robustify/.")
@options.count("--robustify-frames", "Train that policy for this many frames.")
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
@options.new_job
@options.agent
@options.obs
@options.best
@click.option("--cells", help="FILE.py:NAME, to track progress by. Default: the run's own, with --trust.")
@options.start_from
@options.until("success=SHARE: the share of an evaluation's episodes that succeed")
@options.success
@options.trust
def robustify(sources: tuple[Path, ...], **arguments: Any) -> None:
    """Train a policy that survives sticky actions (Phase 2).

    The first limit reached ends the training. With none, it goes on until Ctrl-C.
    """
    show(goexplore.robustify(*sources, progress=True, **arguments))


@main.command()
@click.argument("env")
@options.new_job
@options.agent
@options.obs
@options.switch("--no-extrinsic", "Learn from the bonus alone. Scores are still shown.")
@options.start_from
@options.until("mean=N: the mean score of the last 100 episodes")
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
@options.count("--seeds", "A number of seeds from 0, or the seeds, as in 3,4 or 100-104. Default: 5.")
@options.count("--frames", "Stop each job at this many frames, such as 2M.")
@click.option("--time", metavar="TIME", help="Stop each job after this long, such as 10m.")
@click.option("--goal", metavar="SCORE", help="Stop each job at this score, and report how soon it got there.")
@options.count("--evaluation-episodes", "Episodes that score each policy. Default: 20.")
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


@main.command()
@options.directory
@options.cell
@options.as_json
@options.trust
def inspect(as_json: bool, **arguments: Any) -> None:
    """Summarise a job or one cell, even while it runs."""
    facts = goexplore.inspect(**arguments)
    describe = summary.of_job if arguments["cell"] is None else summary.of_cell
    echo(json.dumps(facts, indent=2) if as_json else describe(facts))


@main.command()
@options.directory
@click.argument("sql")
@options.table_format
@options.trust
def query(directory: Path, sql: str, format_: str, trust: bool) -> None:
    """Run read-only SQL on a job's database.

    The views are run, cells, regions, best, progress, demonstrations, curriculum, failures, evaluations, measures,
    layouts and returns.
    """
    from goexplore.api.inspect import streamed_query  # loads SQLAlchemy, which --help must not

    with streamed_query(directory, sql, trust) as (columns, rows):
        WRITERS[format_](columns, rows, output())


@main.command()
@options.directory
@click.option("--episodes", default="100", metavar="N", help="Default: 100.")
@click.option("--seed", type=int, default=0, help="The first episode's seed. Default: 0.")
@click.option("--seeds", type=click.Choice(["explored", "new"]), help="Outside Atari. Default: as it was trained.")
@click.option("--noise/--no-noise", default=None, help="Sticky actions, or action noise. Default: as it was trained.")
@options.success
@options.latest
@options.workers
@options.as_json
@options.trust
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Score a policy in stock Gymnasium."""
    result = goexplore.evaluate(progress=True, **arguments)
    echo(json.dumps(result) if as_json else summary.of_evaluation(result))


@main.command()
@options.source
@options.output("OUT.mp4|OUT.gif", "The video.")
@options.cell
@click.option("--top", type=int, metavar="N", help="The N cells that score most, one after another.")
@options.switch("--policy", "An episode of the policy, with sticky actions.")
@options.latest
@click.option("--stage", type=int, metavar="N", help="Five training episodes from this stage's start point.")
@click.option("--seed", type=int, default=0, help="Which episode of the policy. Default: 0.")
@options.best
@options.trust
def replay(**arguments: Any) -> None:
    """Write a video of a trajectory or a policy."""
    echo(goexplore.replay(progress=True, **arguments))


@main.command()
@click.argument("directories", metavar="DIR...", nargs=-1, required=True, type=options.PATH)
@options.output("REPORT.html", "The page to write.")
@options.trust
def report(directories: tuple[Path, ...], **arguments: Any) -> None:
    """Write a web page that shows what jobs did.

    It is one file, which works offline. The jobs may still be running.
    """
    echo(goexplore.report(*directories, **arguments))


@main.command()
@click.argument("directory", metavar="DIR|DEMO.json", type=options.PATH)
@options.count("--sample", "Check this many cells, drawn at random. Default: all.")
@options.trust
def verify(**arguments: Any) -> None:
    """Replay cells, or a demonstration; exit 1 on any mismatch."""
    result = goexplore.verify(progress=True, **arguments)
    for mismatch in result["mismatches"][:_MOST_MISMATCHES_SHOWN]:
        echo(mismatch)
    checked = f"{result['cells']:,} cells and the best trajectories" if result["cells"] else "Its actions"
    if result["mismatches"]:
        raise click.ClickException(f"{len(result['mismatches']):,} mismatches among {checked.lower()}.")
    echo(f"{checked} replay exactly.")


@main.command()
@options.directory
@options.output("DEMO.json|NAME-v0", "What to write.")
@click.option("--format", type=click.Choice(["json", "minari"]), default="json", show_default=True)
@click.option("--top", type=int, metavar="N", help="Minari: add the N cells that score most.")
@options.cell
@options.best
@options.trust
def export(**arguments: Any) -> None:
    """Write a trajectory as a demonstration, or a Minari dataset."""
    echo(goexplore.export(**arguments))


@main.command()
@options.source
@options.output("DEMO.json", "What to write.")
@options.cell
@options.best
@options.count("--frames", "Search for at most this many. Default: 250 times the trajectory's.")
@options.trust
def shorten(**arguments: Any) -> None:
    """Find a shorter way to the same cell, with no less score."""
    echo(goexplore.shorten(progress=True, **arguments))


@main.command()
@options.directory
@click.option("--out", type=options.PATH, metavar="DIR", required=True, help="The copy's folder.")
@options.db
@options.trust
def copy(**arguments: Any) -> None:
    """Copy a job, into SQLite or PostgreSQL.

    The original stays as it is, and may be running.
    """
    show(goexplore.copy(**arguments))


@main.command("list")
@click.argument("kind", type=click.Choice(["envs", "cells", "selectors", "explorers", "agents", "settings"]))
@options.as_json
def list_(kind: str, as_json: bool) -> None:
    """Name what is available."""
    from goexplore.api.catalogue import available  # loads the emulator, which --help must not

    WRITERS["json" if as_json else "table"](*available(kind), output())
