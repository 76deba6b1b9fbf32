"""A job's database as a schema on a PostgreSQL server. Only `address` can be imported without the extra."""
