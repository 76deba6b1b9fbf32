"""What a comparison needs of a cluster. This imports Ray."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from goexplore.comparison.plan import Job
from goexplore.envs.games import find_game
from goexplore.envs.spec import Recipe
from goexplore.workers.cluster import parcel
from goexplore.workers.cluster.host import Needs
from goexplore.workers.cluster.pool import Cluster, ClusterPool
from goexplore.workers.pool import StartWorkers


@contextmanager
def single_workers_on(
    cluster: Cluster, jobs: Sequence[Job], directory: Path, device: str | None, say: Callable[[str], None]
) -> Iterator[StartWorkers]:
    """Jobs write their own folders, so a node must see the very same one. A new file in it shows whether it does."""
    recipes = map(Recipe.of, {job.work.env for job in jobs})
    with NamedTemporaryFile(dir=directory, prefix=".shared-") as proof:
        needs = Needs.here([find_game(recipe.id) for recipe in recipes if recipe.is_atari], Path(proof.name))
        needs = needs._replace(gpu_share=cluster.gpu_share() if device == "cuda" else 0)
        yield lambda build, timeout: ClusterPool(cluster, needs, parcel.pack(build, ()), 1, timeout, say)
