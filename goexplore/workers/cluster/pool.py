"""A pool of workers on a cluster. It grows as nodes join, and redoes what was on one that dies."""

import heapq
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import ray

from goexplore.envs.spec import EnvSpec
from goexplore.errors import Cause, GoExploreError
from goexplore.workers.cluster import host
from goexplore.workers.cluster.host import Greeting, Needs, versions_of
from goexplore.workers.cluster.parcel import Parcel
from goexplore.workers.pool import ATTEMPTS, StartWorkers, Task, TaskError, Workers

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

    def workers_for(
        self,
        references: Collection[str],
        env_specs: Collection[EnvSpec],
        size: int,
        say: Callable[[str], None],
        shared_file: Path | None = None,
        uses_gpu: bool = False,
    ) -> StartWorkers:
        """Pools whose workers have these environments, and the code that the references name.

        With a `shared_file`, a node must see that file, and reads a user's files itself.
        """
        parcel = Parcel(references, env_specs)
        needs = Needs(
            versions_of(parcel.packages),
            {each.rom for each in env_specs if each.rom},
            str(shared_file.absolute()) if shared_file else None,
            str(Path.cwd()),
            self._gpu_share() if uses_gpu else 0,
        )
        return lambda build, timeout: ClusterPool(
            self, needs, parcel.pack(build, shared_file is not None), size, timeout, say
        )

    def _gpu_share(self) -> float:
        """For each worker, so that Ray spreads them over all GPUs."""
        if not (gpus := float(ray.cluster_resources().get("GPU", 0))):
            raise GoExploreError("The cluster has no GPU. Use --device cpu.")
        return math.floor(1e4 / math.ceil(min(self.cpus(), self.most_workers) / gpus)) / 1e4  # Ray's precision

    def hire(self, gpu_share: float) -> Any:
        """A `Host`, which Ray starts once a CPU is free."""
        with self._lock:
            elsewhere = {"ray.io/node-id": f"!in({','.join(self.refusals)})"} if self.refusals else {}
        return _Host.options(label_selector=elsewhere, num_gpus=gpu_share).remote()

    def refuse(self, greeting: Greeting, say: Callable[[str], None]) -> None:
        with self._lock:
            if greeting.node not in self.refusals:
                self.refusals[greeting.node] = f"Refused the node {greeting.name}: {greeting.fault}"
                say(self.refusals[greeting.node])


class ClusterPool(Workers):
    """It has up to `size` workers. Each builds what `Parcel.pack` has put in the parcel."""

    def __init__(
        self, cluster: Cluster, needs: Needs, parcel: bytes, size: int, timeout: float, say: Callable[[str], None]
    ) -> None:
        self.size = size
        self._cluster = cluster
        self._say = say
        self._start = needs, parcel, timeout
        self._hosts: list[Any] = []
        self._loads: dict[Any, int] = {}  # the tasks in hand, for each host that has started
        self._waiting: list[Task] = []
        self._calls: dict[Any, tuple[Any, list[Task]]] = {}  # each one's host and tasks, by Ray's reference to it
        self._complain_at = time.monotonic() + _QUIET_SECONDS
        self._most_hired = self._lost_in_a_row = 0
        self._staff()

    def __exit__(self, *exception: object) -> None:
        for actor in self._hosts:
            ray.kill(actor)

    def assign(self, task: Task) -> None:
        """Tasks leave when a result is next wanted, several to a message."""
        self._waiting.append(task)

    def wait_for(self, task: Task) -> bytes | Cause:
        while True:
            if time.monotonic() >= self._staff_at:
                self._staff()
            if self._waiting and self._loads:
                self._deal()
            if task.done:
                return task.outcome
            self._collect()

    def _staff(self) -> None:
        now = time.monotonic()
        cpus = self._cluster.cpus()
        self._staff_at: float = now + _STAFFING_SECONDS
        if not cpus and self._cluster.refusals and not self._cluster.has_worked:
            raise GoExploreError(f"No node of the cluster can do this job.\n{max(self._cluster.refusals.values())}")
        while len(self._hosts) < min(self.size, cpus):
            actor = self._cluster.hire(self._start[0].gpu_share)
            self._hosts.append(actor)
            self._calls[actor.start.remote(*self._start)] = actor, []
        self._most_hired = max(self._most_hired, len(self._hosts))
        if self._loads:
            self._complain_at = now + _QUIET_SECONDS
        elif now >= self._complain_at:
            self._complain_at = math.inf
            self._say("Waiting for a free CPU in the cluster.")

    def _deal(self) -> None:
        """Each task goes to the host that then has the fewest."""
        heap = sorted((load, id(actor), actor) for actor, load in self._loads.items())
        hands = defaultdict(list)
        for task in self._waiting:
            load, number, actor = heap[0]
            heapq.heapreplace(heap, (load + 1, number, actor))
            hands[actor].append(task)
        self._waiting.clear()
        for actor, tasks in hands.items():
            self._loads[actor] += len(tasks)
            self._calls[actor.do.remote([task.request for task in tasks])] = actor, tasks

    def _collect(self) -> None:
        """Wait for a reply, then take all that have come. One at a time, they would cost twice as much."""
        calls = list(self._calls)
        if not calls:
            time.sleep(_POLLING_SECONDS)
        elif ray.wait(calls, timeout=_POLLING_SECONDS)[0]:
            answered = ray.wait(calls, num_returns=len(calls), timeout=0)[0]
            for call, reply in zip(answered, _replies(answered), strict=True):
                self._receive(*self._calls.pop(call), reply)

    def _receive(self, actor: Any, tasks: list[Task], reply: Any) -> None:
        if isinstance(reply, Exception):
            self._waiting[:0] = tasks
            self.redone += len(tasks)
            if actor in self._hosts:
                self._lose(actor, reply)
        elif tasks:  # otherwise it is a greeting
            outcomes, redone = reply
            self.redone += redone
            self._lost_in_a_row = 0
            if actor in self._loads:
                self._loads[actor] -= len(tasks)
            for task, outcome in zip(tasks, outcomes, strict=True):
                task.outcome = outcome
                task.done = True
        elif reply.fault:
            self._dismiss(actor)
            self._cluster.refuse(reply, self._say)
        else:
            self._loads[actor] = 0
            self._cluster.has_worked = True

    def _lose(self, actor: Any, error: Exception) -> None:
        """A node takes many workers with it, so only losing all of them several times over ends the job."""
        self._dismiss(actor)
        self._lost_in_a_row += 1
        if self._lost_in_a_row > ATTEMPTS * self._most_hired:
            self._lost_in_a_row = 0
            raise TaskError(Cause(f"the cluster keeps losing its workers. {' '.join(str(error).split()):.400}"))

    def _dismiss(self, actor: Any) -> None:
        ray.kill(actor)
        self._hosts.remove(actor)
        self._loads.pop(actor, None)


def _replies(calls: list[Any]) -> list[Any]:
    """That of a call that failed is its exception."""
    try:
        return list(ray.get(calls))
    except ray.exceptions.RayError as error:
        return [error] if len(calls) == 1 else [_replies([call])[0] for call in calls]
