"""The writer's connection. It holds the schema's lock, and outlasts a restart of the server.

Every commit leaves a random stamp. After a break, the stored one tells whether the commit in hand arrived,
and whether anyone else has written while the lock was free.
"""

import hashlib
import secrets
import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError, OperationalError

from archive.postgres.address import Address
from archive.postgres.connection import cause, connect
from goexplore.errors import GoExploreError

T = TypeVar("T")

_PATIENCE_SECONDS = 30 * 60
_RETRY_SECONDS = 0.5
_LOCK_ATTEMPTS = 4  # the server takes a moment to notice that a killed writer has gone


class ReconnectingSession:
    def __init__(self, address: Address, schema: str, say: Callable[[str], None]) -> None:
        self._address, self._schema, self._say = address, schema, say
        self._connection = connect(address, schema)
        self._stamp: str | None = None  # of this writer's last commit
        for _ in range(_LOCK_ATTEMPTS):
            if self._try_lock():
                return
            time.sleep(_RETRY_SECONDS)
        self.close()
        raise GoExploreError(f"Another process is writing to schema {schema} of {address}. Stop it first.")

    def close(self) -> None:
        self._connection.close()

    def transact(self, work: Callable[[Connection], T]) -> T:
        stamp, deadline = secrets.token_hex(8), None
        while True:
            try:
                with self._connection.begin():
                    result = work(self._connection)
                    self._connection.execute(text("UPDATE t_commit SET stamp = :stamp"), {"stamp": stamp})
                break
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                self._say(f"Lost the connection to {self._address} ({cause(error)}). Waiting for it.")
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            if self._reconnect(stamp, deadline) == stamp:
                break
        self._stamp = stamp
        return result

    def _reconnect(self, in_hand: str, deadline: float) -> str:
        """Returns the stored stamp, once the lock is held again."""
        while time.monotonic() < deadline:
            self.close()
            time.sleep(_RETRY_SECONDS)
            try:
                self._connection = connect(self._address, self._schema)
                has_lock = self._try_lock()  # if not, the server may yet have to notice that the old connection ended
                with self._connection.begin():
                    stored: str = self._connection.execute(text("SELECT stamp FROM t_commit")).scalar_one()
            except OperationalError:
                continue
            if self._stamp is not None and stored not in (self._stamp, in_hand):
                raise GoExploreError(
                    f"Schema {self._schema} changed while the connection was lost: another process wrote to it, "
                    "or it was restored from a backup. Resume to go on from what it holds."
                )
            if has_lock:
                self._say("Connected again.")
                return stored
        raise GoExploreError(
            f"{self._address} has been out of reach for {_PATIENCE_SECONDS // 60} minutes. "
            "What was saved is intact; resume when it is back."
        )

    def _try_lock(self) -> bool:
        key = int.from_bytes(hashlib.sha256(self._schema.encode()).digest()[:8], signed=True)
        with self._connection.begin():
            return bool(self._connection.scalar(text("SELECT pg_try_advisory_lock(:key)"), {"key": key}))
