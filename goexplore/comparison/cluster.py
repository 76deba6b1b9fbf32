"""What a comparison needs of a cluster. This imports Ray."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from goexplore import registry
from goexplore.api.scope import using_code
from goexplore.comparison.plan import PlannedJob
from goexplore.envs.spec import EnvSpec
from goexplore.settings import split_off
from goexplore.workers.cluster import parcel
from goexplore.workers.cluster.host import Needs
from goexplore.workers.cluster.imports import imports_of
from goexplore.workers.cluster.pool import Cluster, ClusterPool
from goexplore.workers.pool import StartWorkers


@contextmanager
def single_workers_on(
    cluster: Cluster, jobs: Sequence[PlannedJob], directory: Path, device: str | None, say: Callable[[str], None]
) -> Iterator[StartWorkers]:
    """Jobs write their own folders, so a node must see the very same one. A new file in it shows whether it does."""
    works = {job.folder.parent: job.work for job in jobs}.values()
    named = {name for work in works for name in (work.env, *split_off("env", work.settings)[0].values())}
    with using_code(True):
        env_specs = [EnvSpec.of(work.env, split_off("env", work.settings)[1]) for work in works]
        imports = imports_of([registry.absolute_reference(str(name)) for name in named], env_specs)
    games = sorted({env_spec.rom for env_spec in env_specs if env_spec.rom})
    ids = [work.env for work in works if not registry.is_file_reference(work.env)]  # A node reads the files itself.
    with NamedTemporaryFile(dir=directory, prefix=".shared-") as proof:
        needs = Needs.here(games, imports.packages, Path(proof.name))
        needs = needs._replace(gpu_share=cluster.gpu_share() if device == "cuda" else 0)
        yield lambda build, timeout: ClusterPool(
            cluster, needs, parcel.pack(build, ids, imports.sources, env_specs), 1, timeout, say
        )
