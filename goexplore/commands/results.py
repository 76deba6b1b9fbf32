"""The commands that read what jobs have made."""

import json
from pathlib import Path
from typing import Any

import click

import goexplore
from goexplore.commands import options
from goexplore.commands.group import echo, main, output, show
from goexplore.views import summary
from goexplore.views.tables import WRITERS

_MOST_MISMATCHES_SHOWN = 20


@main.command()
@options.directory
@options.cell
@options.as_json
@options.trust
def inspect(directory: Path, cell: int | None, as_json: bool, trust: bool) -> None:
    """Summarise a job or one cell, even while it runs."""
    facts = goexplore.inspect(directory, cell=cell, trust=trust)
    describe = summary.of_job if cell is None else summary.of_cell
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
def replay(**arguments: Any) -> None:
    """Write a video of a trajectory or a policy."""
    echo(goexplore.replay(progress=True, **arguments))


@main.command()
@click.argument("directories", metavar="DIR...", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--out", type=options.PATH, required=True, metavar="REPORT.html", help="The page to write.")
@options.trust
def report(directories: tuple[Path, ...], **arguments: Any) -> None:
    """Write a web page that shows what jobs did.

    It is one file, which works offline. The jobs may still be running.
    """
    echo(goexplore.report(*directories, **arguments))


@main.command()
@click.argument("directory", metavar="DIR|DEMO.json", type=options.PATH)
@click.option("--sample", metavar="N", help="Check this many cells, drawn at random. Default: all.")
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
@click.option("-o", "--out", type=options.PATH, required=True, metavar="DEMO.json|NAME-v0", help="What to write.")
@click.option("--format", type=click.Choice(["json", "minari"]), default="json", show_default=True)
@click.option("--top", type=int, metavar="N", help="Minari: add the N cells that score most.")
@options.cell
@options.best
@options.trust
def export(**arguments: Any) -> None:
    """Write a trajectory as a demonstration, or a Minari dataset."""
    echo(goexplore.export(**arguments))


@main.command()
@click.argument("source", metavar="DIR|DEMO.json", type=options.PATH)
@click.option("-o", "--out", type=options.PATH, required=True, metavar="DEMO.json", help="What to write.")
@options.cell
@options.best
@click.option("--frames", metavar="N", help="Search for at most this many. Default: 250 times the trajectory's.")
@options.trust
def shorten(**arguments: Any) -> None:
    """Find a shorter way to the same cell, with no less score."""
    echo(goexplore.shorten(progress=True, **arguments))


@main.command()
@options.directory
@click.option("--out", type=options.PATH, metavar="DIR", required=True, help="The copy's folder.")
@options.db
@options.trust
def copy(directory: Path, out: Path, db: str | None, trust: bool) -> None:
    """Copy a job, into SQLite or PostgreSQL.

    The original stays as it is, and may be running.
    """
    show(goexplore.copy(directory, out, db=db, trust=trust))


@main.command("list")
@click.argument("kind", type=click.Choice(["envs", "cells", "selectors", "explorers", "agents", "settings"]))
@options.as_json
def list_(kind: str, as_json: bool) -> None:
    """Name what is available."""
    from goexplore.api.catalogue import available  # loads the emulator, which --help must not

    WRITERS["json" if as_json else "table"](*available(kind), output())
