"""Atari games: their names, and stock Gymnasium's environments for them."""

import re
from functools import cache
from typing import Any

import gymnasium
from ale_py import ALEInterface, LoggerMode, roms

from goexplore.errors import GoExploreError
from goexplore.registry import suggestion

FLAVOURS = ("mode", "difficulty")  # the only arguments that a game takes: the console's own switches

# ALE has no single-player mode for these, and ends the whole process when it loads one.
MULTIPLAYER_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})


def games() -> list[str]:
    return sorted(set(roms.get_all_rom_ids()) - MULTIPLAYER_ONLY)


def env_id(game: str) -> str:
    return f"ALE/{game.title().replace('_', '')}-v5"


@cache
def find_game(name: str) -> str:
    """The ROM that `montezuma_revenge`, `MontezumaRevenge` or `ALE/MontezumaRevenge-v5` names."""
    bare = re.sub(r"^ale/|-v5$", "", name.strip().lower())
    spellings = {rom.replace("_", ""): rom for rom in roms.get_all_rom_ids()}
    game = spellings.get(re.sub(r"'s\b|[\W_]", "", bare))
    if game in MULTIPLAYER_ONLY:
        raise GoExploreError(f"{game} needs two players, and ale-py cannot run it alone. Choose another game.")
    if game is None:
        raise GoExploreError(f"Unknown game {name!r}.{suggestion(bare, games())} `goexplore list envs` names them all.")
    return game


def action_count(env: str) -> int:
    return len(_emulator(env).getMinimalActionSet())


def screen_shape(env: str) -> tuple[int, ...]:
    return tuple(_emulator(env).getScreenDims())


@cache
def _emulator(env: str) -> Any:
    """One that is only asked about its game, as loading a ROM is slow."""
    return make_stock(env).unwrapped.ale


def make_stock(env: str, **options: Any) -> Any:
    """Gymnasium's own environment for a game, without ALE's banner."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    return gymnasium.make(env_id(find_game(env)), **options)


def check_flavour(env: str, kwargs: dict[str, Any]) -> None:
    if others := kwargs.keys() - FLAVOURS:
        raise GoExploreError(
            f"Atari games are played as stock v5 has them, so env.{min(others)} cannot be set. "
            "They take only env.mode and env.difficulty."
        )
    for name, value in kwargs.items():
        offered = _emulator(env).getAvailableModes() if name == "mode" else _emulator(env).getAvailableDifficulties()
        if type(value) is not int or value not in offered:
            raise GoExploreError(f"{env} has no {name} {value!r:.40}. Choose from {', '.join(map(str, offered))}.")


def v5_of(name: str) -> str | None:
    """The present id of the game in an older one, such as `PongNoFrameskip-v4`."""
    try:
        return env_id(find_game(re.sub(r"(?i)(-ram)?(deterministic|noframeskip)?-v\d$", "", name.rpartition(":")[2])))
    except GoExploreError:
        return None
