"""What `goexplore evaluate` says about each of the policies in data/policies."""

import click

import goexplore
from benchmarks import results


@click.command(help=__doc__)
@click.argument("pattern", default="*")
@click.option("--workers", type=int)
def main(pattern: str, workers: int | None) -> None:
    for folder in sorted((results.DATA / "policies").glob(pattern)):
        results.save(f"shipped/{folder.name}", goexplore.evaluate(folder, workers=workers, progress=True))


if __name__ == "__main__":
    main()
