"""Where a server is, from the URL that a user gives or a folder's pointer, and whether the user has chosen it.

A folder may come from anyone, and connecting offers the user's password.
"""

import hashlib
import json
import os
import re
import shlex
import tomllib
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self
from urllib.parse import quote

from archive import home
from archive.layout import POINTER_NAME
from goexplore.errors import GoExploreError

_SECRET = ("password", "sslpassword")
# A folder may come from anyone, and some of libpq's other parameters write files or change how it logs in.
_STORED = {"host", "hostaddr", "port", "dbname", "user", "service", "target_session_attrs", "connect_timeout"}
_STORED |= {"sslmode", "sslrootcert", "sslcert", "sslkey", "channel_binding", "gssencmode", "application_name"}
_LARGEST_POINTER = 5000
_USUAL_PORT = "5432"
_KIND = "servers"  # in the user's home
_FORM = "postgresql://USER@HOST:PORT/DATABASE"

# Those that came in a URL. They last as long as this process.
_secrets: dict["Address", dict[str, str]] = {}
_accepted: set["Address"] = set()  # by this process, which may have no home to remember them in


@dataclass(frozen=True)
class Address:
    """It holds no password, so it may be stored and shown."""

    parameters: tuple[tuple[str, str], ...]  # libpq's

    @classmethod
    def of_url(cls, url: str) -> Self:
        """No message quotes the URL: where it is malformed, any part of it may be the password."""
        if not url.startswith(("postgresql://", "postgres://")):
            raise GoExploreError(f"db takes a URL such as {_FORM}. Without it, a job is kept in SQLite.")
        _require_extra()
        given = _parse(url)
        if given is None or any("@" in given.get(name, "") for name in ("host", "port", "dbname")):
            raise GoExploreError(f"The database URL is not of the form {_FORM}. Percent-encode any @ / ? & % in it.")
        secrets = {name: given.pop(name) for name in _SECRET if name in given}
        address = cls._of(given, "The database URL")
        if secrets:
            _secrets[address] = secrets
        return address

    @classmethod
    def _of(cls, parameters: dict[str, str], source: str) -> Self:
        if others := parameters.keys() - _STORED:
            raise GoExploreError(f"{source} cannot set {min(others)!r}. Use libpq's environment variable for it.")
        if not re.fullmatch(r"[\d,]*", parameters.get("port", "")):
            raise GoExploreError(f"{source} has a port that is not a number.")
        return cls(tuple(sorted(parameters.items())))

    def __str__(self) -> str:
        parts = {name: quote(value, safe=",") for name, value in self.parameters}
        user = f"{parts['user']}@" if "user" in parts else ""
        port = f":{parts['port']}" if "port" in parts else ""
        return f"postgresql://{user}{parts.get('host', '')}{port}/{parts.get('dbname', '')}"

    def for_connecting(self) -> dict[str, str]:
        return dict(self.parameters) | _secrets.get(self, {})

    def accept(self) -> None:
        home.remember(_KIND, self._name, dict(self.parameters))
        if not home.recall(_KIND, self._name):
            _accepted.add(self)

    def require_accepted(self, directory: Path) -> None:
        """The user's default server also counts, and so does one that the password file names without a wildcard."""
        given = dict(self.parameters)
        route = given.get("hostaddr")  # which decides where a connection goes, whatever the host is called
        default = os.environ.get("PGHOST", ""), os.environ.get("PGPORT", _USUAL_PORT)
        wanted = given.get("host", default[0]), given.get("port", default[1])
        if self in _accepted or home.recall(_KIND, self._name):
            return
        if route is None and wanted in [default, *_servers_with_passwords()]:
            return
        place = f"{self}?hostaddr={quote(route, safe=',:')}" if route else self
        raise GoExploreError(
            f"{directory} keeps its job at {place}, and opening it would offer your password there.\n"
            f"If you trust that server, say so once: goexplore inspect {shlex.quote(str(directory))} --trust"
        )

    @property
    def _name(self) -> str:
        """Of all its parameters, so that a folder cannot switch off the encryption to a known server."""
        return hashlib.sha256(repr(self.parameters).encode()).hexdigest()[:32]


def pointer_text(address: Address, schema: str) -> str:
    pairs = (*address.parameters, ("schema", schema))
    return "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in pairs)


def read_pointer(directory: Path) -> tuple[Address, str]:
    """The server, and the schema's name."""
    path = directory / POINTER_NAME
    if path.stat().st_size > _LARGEST_POINTER:
        raise GoExploreError(f"{path} is larger than the limit of {_LARGEST_POINTER:,} bytes.")
    try:
        stored = {name: str(value) for name, value in tomllib.loads(path.read_text("utf-8")).items()}
    except (ValueError, RecursionError) as error:
        raise GoExploreError(f"{path} is not valid TOML: {error}.") from None
    schema = stored.pop("schema", "")
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", schema):
        raise GoExploreError(f"{path} must name a schema, in lower-case letters, digits and underscores.")
    _require_extra()
    return Address._of(stored, str(path)), schema


def _parse(url: str) -> dict[str, str] | None:
    from psycopg import Error, conninfo

    try:
        return {name: str(value) for name, value in conninfo.conninfo_to_dict(url).items()}
    except (Error, UnicodeError):
        return None


def _require_extra() -> None:
    if find_spec("psycopg") is None:
        raise GoExploreError("PostgreSQL needs the extra `postgres`. In goexplore's folder: pip install '.[postgres]'")


def _servers_with_passwords() -> list[tuple[str, str]]:
    try:
        lines = Path(os.environ.get("PGPASSFILE", "~/.pgpass")).expanduser().read_text("utf-8", "replace").splitlines()
    except (OSError, RuntimeError):
        return []
    entries = [line.split(":") for line in lines if ":" in line and not line.startswith(("#", "*"))]
    return [(host, _USUAL_PORT if port == "*" else port) for host, port, *_ in entries]
