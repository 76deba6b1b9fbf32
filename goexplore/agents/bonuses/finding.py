"""A bonus by name: built in, from a user's file, or from another package."""

from importlib import import_module

from archive.errors import GoExploreError
from goexplore import names
from goexplore.agents.bonuses.base import Bonus
from goexplore.agents.catalogue import BONUSES


def find_bonus(name: str) -> type[Bonus]:
    if name in BONUSES:
        module, kind = BONUSES[name].home.split(".")
        return getattr(import_module(f"goexplore.agents.bonuses.{module}"), kind)  # type: ignore[no-any-return]
    if names.is_file_reference(name):
        return names.load_reference(name)  # type: ignore[no-any-return]
    home = names.installed("agents")[name]
    try:
        found = home.load()
    except (ImportError, AttributeError) as error:
        raise GoExploreError(f"Cannot load the agent {name} from {home.value}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Bonus)):
        raise GoExploreError(f"The agent {name} must be a subclass of Bonus, and {home.value} is not.")
    return found
