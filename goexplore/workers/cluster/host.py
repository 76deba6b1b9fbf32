"""What runs on a node: an actor that checks the node, and then keeps one local worker.

So a task that fails, hangs or kills its process is dealt with as on one machine, and an actor's death is never
the task's doing. This module travels by value, and imports nothing at its top that a node might lack.
"""

import os
import socket
from collections.abc import Collection
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

_PACKAGES = ("goexplore", "ale-py", "gymnasium", "numpy")  # another version of any may play another game


class Needs(NamedTuple):
    """What a node must have, to do the work as this machine would."""

    versions: dict[str, str]
    games: Collection[str]
    shared_file: str | None  # only if tasks use this machine's files
    working_folder: str
    gpu_share: float  # of one, for each worker


def versions_of(packages: Collection[str]) -> dict[str, str]:
    """On this machine, with those that every job needs."""
    return {package: _version(package) for package in (*_PACKAGES, *sorted(packages))}


class Greeting(NamedTuple):
    node: str
    name: str
    fault: str | None


class Host:
    def start(self, needs: Needs, parcel: bytes, timeout: float) -> Greeting:
        import ray

        node = ray.get_runtime_context().get_node_id()
        name = f"{socket.gethostname()} ({ray.util.get_node_ip_address()}, id {node[:8]})"
        return Greeting(node, name, _unmet(needs) or self._start_worker(needs, parcel, timeout))

    def do(self, requests: list[bytes]) -> tuple[list[bytes | str], int]:
        """Each task's outcome, and how many were redone. Those after one that keeps failing share its cause."""
        from goexplore.workers.pool import Task

        self._pool.redone = 0
        tasks = list(map(Task, requests))
        for task in tasks:
            self._pool.assign(task)
        outcomes: list[bytes | str] = []
        for task in tasks:
            has_failed = outcomes and isinstance(outcomes[-1], str)
            outcomes.append(outcomes[-1] if has_failed else self._pool.wait_for(task))
        return outcomes, self._pool.redone

    def _start_worker(self, needs: Needs, parcel: bytes, timeout: float) -> str | None:
        from goexplore.workers.cluster.parcel import unpack
        from goexplore.workers.pool import Pool

        if needs.shared_file:
            os.chdir(needs.working_folder)
        if not needs.gpu_share:  # Ray shows every GPU to an actor that has asked for none, and all would take the first
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._pool = Pool(partial(unpack, parcel), 1, timeout)
        outcome = self._pool.wait_for(self._pool.submit("__repr__"))  # so it builds now, and no batch waits for that
        return f"its worker cannot start: {outcome}" if isinstance(outcome, str) else None


def _unmet(needs: Needs) -> str | None:
    for package, wanted in needs.versions.items():
        if (found := _version(package)) != wanted:
            return f"its {package} is {found}, and this machine's is {wanted}."
    for path in (needs.shared_file, needs.working_folder) if needs.shared_file else ():
        if not Path(path).exists():
            return f"it does not see {path}. Work in a folder that all nodes share."
    for game in needs.games:
        from ale_py import roms

        try:
            roms.get_rom_path(game)  # which compares the file with the hash that this version of ale-py expects
        except OSError:
            return f"its ROM of {game} is missing, or is not the one that ale-py ships."
    return None


def _version(package: str) -> str:
    try:
        return metadata.version(package).partition("+")[0]  # what follows names a build, such as for a GPU
    except metadata.PackageNotFoundError:
        return "not installed"
