"""Copying a job's database into a new one, of either kind."""

from pathlib import Path

from archive import schema
from archive.memory import Counters
from archive.postgres.address import Address
from archive.reader import open_reader
from archive.rows import all_rows, put_rows
from archive.views import update_views
from archive.writer import create_job


def copy_database(source: Path, target: Path, server: Address | None) -> None:
    """As it stood at one commit, even if the job is running."""
    with open_reader(source) as reader, create_job(target, server, **reader.job._asdict()) as connection:
        for table in schema.metadata.sorted_tables:
            if table is not schema.job:
                put_rows(connection, table, (row._asdict() for row in all_rows(reader.connection, table)))
        if reader.job.kind == "explore":
            update_views(connection, Counters.of_stored(reader.job.counters))
