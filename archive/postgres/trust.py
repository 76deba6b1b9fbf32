"""The servers that this user has chosen. A folder may come from anyone, and connecting offers the user's password."""

import hashlib
import os
import shlex
from pathlib import Path

from archive import home
from archive.postgres.address import Address
from goexplore.errors import GoExploreError

_KIND = "servers"
_USUAL_PORT = "5432"

_accepted: set[Address] = set()  # by this process, which may have no home to remember them in


def accept(address: Address) -> None:
    home.remember(_KIND, _name_of(address), dict(address.parameters))
    if not home.recall(_KIND, _name_of(address)):
        _accepted.add(address)


def require_accepted(address: Address, directory: Path) -> None:
    if not (address in _accepted or home.recall(_KIND, _name_of(address)) or _is_in_libpqs_settings(address)):
        raise GoExploreError(
            f"{directory} keeps its job at {address.with_route()}, and opening it would offer your password there.\n"
            f"If you trust that server, say so once: goexplore inspect {shlex.quote(str(directory))} --trust"
        )


def _name_of(address: Address) -> str:
    """Of all its parameters, so that a folder cannot switch off the encryption to a known server."""
    return hashlib.sha256(repr(address.parameters).encode()).hexdigest()[:32]


def _is_in_libpqs_settings(address: Address) -> bool:
    """Whether it is the user's default server, or one that the password file names without a wildcard."""
    given = dict(address.parameters)
    default = os.environ.get("PGHOST", ""), os.environ.get("PGPORT", _USUAL_PORT)
    wanted = given.get("host", default[0]), given.get("port", default[1])
    return "hostaddr" not in given and wanted in [default, *_servers_with_passwords()]


def _servers_with_passwords() -> list[tuple[str, str]]:
    try:
        lines = Path(os.environ.get("PGPASSFILE", "~/.pgpass")).expanduser().read_text("utf-8", "replace").splitlines()
    except (OSError, RuntimeError):
        return []
    entries = [line.split(":") for line in lines if ":" in line and not line.startswith(("#", "*"))]
    return [(host, _USUAL_PORT if port == "*" else port) for host, port, *_ in entries]
