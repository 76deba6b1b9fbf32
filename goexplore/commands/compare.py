import sys
from typing import Any

import click

import goexplore
from goexplore.commands import options
from goexplore.views.tables import WRITERS


@click.command("compare")
@click.argument("file", metavar="[FILE.toml]", type=options.PATH, required=False)
@click.option(
    "--env", "environments", multiple=True, metavar="ENV", help="A game or a Gymnasium id. Repeat it for more."
)
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="METHOD",
    help="An agent or go-explore, with any settings, as in 'go-explore explorer=rnd'. Repeat it for more.",
)
@click.option("--seeds", metavar="N", help="A number of seeds from 0, or the seeds, as in 3,4 or 100-104. Default: 5.")
@click.option("--frames", metavar="N", help="Stop each job at this many frames, such as 2M.")
@click.option("--time", metavar="TIME", help="Stop each job after this long, such as 10m.")
@click.option("--goal", metavar="SCORE", help="Stop each job at this score, and report how soon it got there.")
@click.option("--evaluation-episodes", metavar="N", help="Episodes that score each policy. Default: 20.")
@options.settings
@click.option("--out", type=options.PATH, metavar="DIR", help="Default: runs/FILE, or runs/comparison.")
@click.option("--workers", type=int, help="Jobs at once. Default: one for each core.")
@options.ray
@options.device
@click.option("--format", "format_", type=click.Choice(list(WRITERS)), default="table", show_default=True)
def command(format_: str, **arguments: Any) -> None:
    """Compare methods over environments and seeds.

    Flags override the file. --set takes train.NAME for agents alone, run.NAME for Go-Explore, and env.NAME.
    The same command again resumes. The exit status is 1 if a job failed.
    """
    from goexplore.comparing.wording import write_text  # slow to import

    results = goexplore.compare(progress=True, **arguments)
    table = results["table"]
    if format_ == "table":
        write_text(table, sys.stdout)
    else:
        WRITERS[format_](list(table[0]), [list(row.values()) for row in table], sys.stdout)
    if failed := sum(job["error"] is not None for job in results["jobs"]):
        raise click.ClickException(
            f"{failed:,} of {len(results['jobs']):,} jobs failed. The same command retries them."
        )
