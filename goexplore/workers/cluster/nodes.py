"""A cluster's nodes: how many CPUs they offer, and which of them a job refuses."""

import threading
from collections.abc import Callable
from typing import Any

import ray

from goexplore.workers.cluster import host

ray.cloudpickle.register_pickle_by_value(host)  # so that a node without goexplore can say so
_Host: Any = ray.remote(num_cpus=1, enable_task_events=False)(host.Host)


class Cluster:
    """Several pools may share it, each in its own thread."""

    def __init__(self, most_workers: int) -> None:
        self.most_workers = most_workers
        self.refusals: dict[str, str] = {}  # by node id
        self.has_worked = False  # if some node was fit, it is worth waiting for another
        self._lock = threading.Lock()

    def cpus(self) -> int:
        """On the nodes that are alive and not refused."""
        usable = (node for node in ray.nodes() if node["Alive"] and node["NodeID"] not in self.refusals)
        return sum(int(node["Resources"].get("CPU", 0)) for node in usable)

    def hire(self) -> Any:
        """A `Host`, which Ray starts once a CPU is free."""
        with self._lock:
            elsewhere = {"ray.io/node-id": f"!in({','.join(self.refusals)})"} if self.refusals else {}
        return _Host.options(label_selector=elsewhere).remote()

    def refuse(self, greeting: host.Greeting, say: Callable[[str], None]) -> None:
        with self._lock:
            if greeting.node not in self.refusals:
                self.refusals[greeting.node] = f"Refused the node {greeting.name}: {greeting.fault}"
                say(self.refusals[greeting.node])
