"""What the views of releases 1 and 2 show wrongly, put right for a reader, which may not migrate the database."""

import json
from typing import Any

from sqlalchemy import Connection, select

from archive import schema, views
from archive.credentials import conceal_stored
from archive.memory import Counters, has_false_score


def correct_views(connection: Connection, counters: dict[str, Any]) -> None:
    """Temporary views take the place of those that show secret arguments, or scores that failed their replay."""
    corrected = {}
    if has_false_score(counters.get("replays", {})):
        corrected = views.definitions(connection, Counters.of_stored(counters))
    stored = connection.scalar(select(schema.job.c.settings))
    if (settings := conceal_stored(stored)) != stored:
        run = "main.run" if connection.dialect.name == "sqlite" else "run"
        shown = f"CAST({views.literal(connection, json.dumps(settings))} AS text)"
        corrected["run"] = f"SELECT kind, env, created, frames, seconds, {shown} AS settings, versions FROM {run}"
    for name, query in corrected.items():
        connection.exec_driver_sql(f"CREATE TEMPORARY VIEW {name} AS {query}")
