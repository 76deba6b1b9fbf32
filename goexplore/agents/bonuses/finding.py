"""A bonus by name: built in, from a user's file, or from another package."""

from importlib import import_module

from archive.errors import GoExploreError
from goexplore import names
from goexplore.agents.bonuses.base import Bonus
from goexplore.agents.catalogue import BONUSES


def find_bonus(name: str) -> type[Bonus]:
    found = _load(name)
    if not (isinstance(found, type) and issubclass(found, Bonus) and found.visit is not Bonus.visit):
        raise GoExploreError(f"The bonus {name} must be a subclass of Bonus with its own `visit`.")
    return found


def _load(name: str) -> object:
    if name in BONUSES:
        module, kind = BONUSES[name].home.split(".")
        return getattr(import_module(f"goexplore.agents.bonuses.{module}"), kind)
    if names.is_file_reference(name):
        return names.load_reference(name)
    home = names.installed("agents")[name]
    try:
        return home.load()
    except (ImportError, AttributeError) as error:
        raise GoExploreError(f"Cannot load the agent {name} from {home.value}: {error}") from error
