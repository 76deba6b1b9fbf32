"""Selectors choose the cells to return to. The protocol is provisional."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from archive.memory import Archive, Cell
from goexplore import registry
from goexplore.cells.catalogue import domain_of
from goexplore.envs.spec import EnvSpec
from goexplore.search.selectors.frontier import Frontier
from goexplore.search.selectors.paper import Paper
from goexplore.settings import ExploreSettings


class Selector(Protocol):
    """An index over an archive. One built afresh must choose as one that was kept up to date does."""

    def update(self, cells: Iterable[Cell]) -> None:
        """Take note of cells that are new or have changed."""

    def choose(self, rng: np.random.Generator) -> Cell: ...


SELECTORS: dict[str, Callable[[Archive], Selector]] = {"frontier": Frontier, "paper": Paper}


def make_selector(archive: Archive, env_spec: EnvSpec, settings: ExploreSettings) -> Selector:
    game = domain_of(env_spec, settings.cells == "domain")
    if game and settings.method == settings.selector == "paper":
        return Paper(archive, game.beside)
    if settings.selector == "frontier" and env_spec.returns_by_replay and settings.uses("replay_cost"):
        return Frontier(archive, settings.rollout_steps)
    return registry.find("selector", settings.selector, SELECTORS)(archive)
