"""Gives Gymnasium the ids of the small tasks, whichever of the two packages is imported first.

Importing Gymnasium here would make `goexplore --help` three times as slow.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

LARGEST_SIZE = 256
MAZE_LAYOUTS = 9


def _register() -> None:
    from gymnasium.envs.registration import EnvSpec, registry

    def add(name: str, entry_point: str, **options: int | str) -> None:  # `register` would scan all ids for each one
        spec = EnvSpec(f"goexplore/{name}-v0", f"goexplore.envs.{entry_point}", kwargs=options)
        registry[spec.id] = spec

    for size in range(2, LARGEST_SIZE + 1):
        add(f"DeepSea-{size}", "tasks:DeepSea", size=size)
        add(f"Chain-{size}", "tasks:Chain", size=size)
    for layout in range(1, MAZE_LAYOUTS + 1):
        add(f"Maze-{layout}", "tasks:Maze", layout=layout)
        add(f"NoisyMaze-{layout}", "tasks:Maze", layout=layout, noisy=True)
    add("TwoArms", "tasks:TwoArms")
    for name, start in {"Dense": "dense", "Sparse": "sparse", "VerySparse": "very-sparse"}.items():
        add(f"MyWayHome-{name}", "my_way_home:MyWayHome", start=start)


class _LoadThenRegister(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _register()


class _GymnasiumFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "gymnasium" else None
        if spec and spec.origin:
            spec.loader = _LoadThenRegister(name, spec.origin)
        return spec


def register_tasks() -> None:
    if "gymnasium" in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _GymnasiumFinder())
