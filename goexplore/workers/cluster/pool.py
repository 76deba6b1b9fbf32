"""A pool of workers on a cluster. It grows as nodes join, and redoes what was on one that dies."""

import heapq
import math
import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import ray

from goexplore.errors import GoExploreError
from goexplore.workers.cluster import host
from goexplore.workers.cluster.host import Greeting, Needs
from goexplore.workers.pool import ATTEMPTS, Task, TaskError

_STAFFING_SECONDS = 2
_POLLING_SECONDS = 0.5
_QUIET_SECONDS = 30  # without a worker, before saying so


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

    def gpu_share(self) -> float:
        """For each worker, so that Ray spreads them over all GPUs."""
        if not (gpus := float(ray.cluster_resources().get("GPU", 0))):
            raise GoExploreError("The cluster has no GPU. Use --device cpu.")
        return math.floor(1e4 / math.ceil(min(self.cpus(), self.most_workers) / gpus)) / 1e4  # Ray's precision

    def hire(self, gpu_share: float) -> Any:
        """A `Host`, which Ray starts once a CPU is free."""
        with self._lock:
            elsewhere = {"ray.io/node-id": f"!in({','.join(self.refusals)})"} if self.refusals else {}
        return _Host.options(label_selector=elsewhere, num_gpus=gpu_share).remote()

    def refuse(self, greeting: host.Greeting, say: Callable[[str], None]) -> None:
        with self._lock:
            if greeting.node not in self.refusals:
                self.refusals[greeting.node] = f"Refused the node {greeting.name}: {greeting.fault}"
                say(self.refusals[greeting.node])


@dataclass(eq=False)
class _Worker:
    host: Any
    is_ready: bool = False
    tasks: dict[Task, None] = field(default_factory=dict)  # those in hand, in order


class ClusterPool:
    """Like `Pool`, with up to `size` workers. Each builds what `parcel.pack` has put in the parcel."""

    def __init__(
        self, cluster: Cluster, needs: Needs, parcel: bytes, size: int, timeout: float, say: Callable[[str], None]
    ) -> None:
        self._cluster, self._size, self._say = cluster, size, say
        self._start = needs, parcel, timeout
        self._workers: list[_Worker] = []
        self._waiting: list[Task] = []
        self._calls: dict[Any, tuple[_Worker, list[Task]]] = {}  # by Ray's reference to the reply
        self._staff_at, self._complain_at = 0.0, time.monotonic() + _QUIET_SECONDS
        self._most_hired = self._lost_in_a_row = self.redone = 0
        self._staff()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            ray.kill(worker.host)

    def submit(self, method: str, *arguments: object) -> Task:
        """Tasks leave when a result is next wanted, several to a message."""
        self._waiting.append(Task.of(method, arguments))
        return self._waiting[-1]

    def result(self, task: Task) -> Any:
        while True:
            if time.monotonic() >= self._staff_at:
                self._staff()
            if self._waiting:
                self._deal()
            if task.done:
                return pickle.loads(task.result)
            self._collect()

    def _staff(self) -> None:
        now, cpus = time.monotonic(), self._cluster.cpus()
        self._staff_at = now + _STAFFING_SECONDS
        if not cpus and self._cluster.refusals and not self._cluster.has_worked:
            raise GoExploreError(f"No node of the cluster can do this job.\n{max(self._cluster.refusals.values())}")
        for _ in range(min(self._size, cpus) - len(self._workers)):
            self._workers.append(worker := _Worker(self._cluster.hire(self._start[0].gpu_share)))
            self._calls[worker.host.start.remote(*self._start)] = worker, []
        self._most_hired = max(self._most_hired, len(self._workers))
        if any(worker.is_ready for worker in self._workers):
            self._complain_at = now + _QUIET_SECONDS
        elif now >= self._complain_at:
            self._complain_at = math.inf
            self._say("Waiting for a free CPU in the cluster.")

    def _deal(self) -> None:
        loads = [(len(worker.tasks), at) for at, worker in enumerate(self._workers) if worker.is_ready]
        if not loads:
            return
        heapq.heapify(loads)
        hands = defaultdict(list)
        for task in self._waiting:
            load, at = loads[0]
            heapq.heapreplace(loads, (load + 1, at))
            hands[self._workers[at]].append(task)
        self._waiting.clear()
        for worker, tasks in hands.items():
            worker.tasks |= dict.fromkeys(tasks)
            self._calls[worker.host.do.remote([task.request for task in tasks])] = worker, tasks

    def _collect(self) -> None:
        """Wait for a reply, then take all that have come. One at a time, they would cost twice as much."""
        calls = list(self._calls)
        if not calls:
            time.sleep(_POLLING_SECONDS)
        elif ray.wait(calls, timeout=_POLLING_SECONDS)[0]:
            answered = ray.wait(calls, num_returns=len(calls), timeout=0)[0]
            for call, reply in zip(answered, _replies(answered), strict=True):
                self._receive(*self._calls.pop(call), reply)

    def _receive(self, worker: _Worker, tasks: list[Task], reply: Any) -> None:
        if worker not in self._workers:
            return
        if isinstance(reply, Exception):
            self._lose(worker, reply)
        elif not worker.is_ready:
            self._greet(worker, reply)
        else:
            results, redone = reply
            self.redone, self._lost_in_a_row = self.redone + redone, 0
            for task in tasks:
                del worker.tasks[task]
            if isinstance(results, str):
                raise TaskError(results)
            for task, result in zip(tasks, results, strict=True):
                task.done, task.result = True, result

    def _greet(self, worker: _Worker, greeting: Greeting) -> None:
        if greeting.fault:
            self._dismiss(worker)
            self._cluster.refuse(greeting, self._say)
        else:
            worker.is_ready = self._cluster.has_worked = True

    def _lose(self, worker: _Worker, error: Exception) -> None:
        """A node takes many workers with it, so only losing all of them several times over ends the job."""
        self._dismiss(worker)
        self._waiting[:0] = worker.tasks
        self.redone += len(worker.tasks)
        self._lost_in_a_row += 1
        if self._lost_in_a_row > ATTEMPTS * self._most_hired:
            self._lost_in_a_row = 0
            raise TaskError(f"the cluster keeps losing its workers. {' '.join(str(error).split()):.400}")

    def _dismiss(self, worker: _Worker) -> None:
        ray.kill(worker.host)
        self._workers.remove(worker)


def _replies(calls: list[Any]) -> list[Any]:
    """That of a call that failed is its exception."""
    try:
        return list(ray.get(calls))
    except ray.exceptions.RayError as error:
        return [error] if len(calls) == 1 else [_replies([call])[0] for call in calls]
