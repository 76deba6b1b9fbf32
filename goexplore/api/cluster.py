"""What a run needs of a cluster. This imports Ray."""

from collections.abc import Callable

from archive.reader import JobRecord
from goexplore.envs.spec import EnvSpec
from goexplore.settings import ExploreSettings
from goexplore.workers.cluster.host import Needs
from goexplore.workers.cluster.imports import imports_of
from goexplore.workers.cluster.parcel import pack
from goexplore.workers.cluster.pool import Cluster, ClusterPool
from goexplore.workers.pool import StartWorkers


def workers_on(cluster: Cluster, job: JobRecord, say: Callable[[str], None]) -> StartWorkers:
    env_spec = EnvSpec.of_job(job)
    settings = ExploreSettings.of_stored(job.settings)
    references = env_spec.id, settings.cells, settings.explorer
    imports = imports_of(references, [env_spec])
    needs = Needs.here([env_spec.rom] if env_spec.rom else [], imports.packages)
    at_once = settings.batch_size * (settings.lag + 1)
    cpus = min(cluster.cpus(), cluster.most_workers)
    if at_once < 2 * cpus:
        say(
            f"This run has {at_once:,} rollouts under way at once, too few to keep {cpus:,} CPUs busy. "
            f"For that, start one with --set batch_size={4 * cpus}."
        )

    def start(build: Callable[[], object], timeout: float) -> ClusterPool:
        parcel = pack(build, references, imports.sources, [env_spec])
        return ClusterPool(cluster, needs, parcel, min(cluster.most_workers, at_once), timeout, say)

    return start
