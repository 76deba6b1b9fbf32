"""The one exception that reaches users."""


class GoExploreError(Exception):
    """A problem that the user can put right. The message names the cause and, where there is one, the fix."""


EMPTY_QUERY = "The query is empty. Give one SELECT statement."
READ_ONLY = "Queries are read-only. Give one SELECT statement."
