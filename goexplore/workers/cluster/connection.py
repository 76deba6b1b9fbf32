"""Joining a cluster that is already running."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from goexplore.errors import GoExploreError
from goexplore.workers.pool import MOST_WORKERS, worker_count

if TYPE_CHECKING:
    from goexplore.workers.cluster.pool import Cluster

_CONNECTING_SECONDS = 10


@contextmanager
def joining(address: str | None, workers: int | None) -> Iterator["Cluster | None"]:
    """None without an address. `workers` is the most of the cluster's CPUs to use."""
    if address is None:
        yield None
        return
    most = MOST_WORKERS if workers is None else worker_count(workers)
    if not most:
        raise GoExploreError("--workers 0 runs in this process, so it cannot go with --ray.")
    if find_spec("ray") is None:
        raise GoExploreError("Ray needs the extra `ray`. In goexplore's folder: pip install '.[ray]'")
    _check_reachable(address)
    # Otherwise Ray looks for this machine's address by aiming a socket at a public DNS server. Its node knows it.
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")

    from goexplore.workers.cluster.pool import Cluster

    with _connected(address):
        yield Cluster(most)


def _check_reachable(address: str) -> None:
    """Given `local`, Ray would start a cluster, and given a wrong address it would try for minutes."""
    parts = re.fullmatch(r"(\[[\da-fA-F:]+\]|[\w.-]+):(\d{1,5})", address)
    if not parts or int(parts[2]) >= 2**16:
        raise GoExploreError(f"ray takes the HOST:PORT of a running cluster's head, not {address!r:.80}.")
    try:
        socket.create_connection((parts[1].strip("[]"), int(parts[2])), _CONNECTING_SECONDS).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise GoExploreError(f"No Ray cluster answers at {address}: {cause}. Start one with `ray start`.") from None


@contextmanager
def _connected(address: str) -> Iterator[None]:
    import ray

    if ray.is_initialized():  # by a user's script, which will go on using it
        if (current := ray.get_runtime_context().gcs_address) != address:
            raise GoExploreError(f"This process has joined the Ray cluster at {current}. Give that address.")
        yield
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ray.exceptions.AuthenticationError:
        raise GoExploreError(
            f"The Ray cluster at {address} needs its token. "
            "Set RAY_AUTH_MODE=token, and copy the head's ~/.ray/auth_token to this machine."
        ) from None
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise GoExploreError(
            f"Cannot join the Ray cluster at {address}: {' '.join(str(error).split()):.300}\n"
            f"This machine needs its token, if it has one, and must be one of its nodes: ray start --address {address}"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()
